"""Files at URLs: HTTP through urllib3, and object stores through fsspec."""

import io
import os
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from email.utils import parsedate_to_datetime
from pathlib import Path
from typing import Any, BinaryIO
from urllib.parse import quote, unquote, urlsplit

from sceneadapt.errors import RemoteError, SceneAdaptError, require_extra
from sceneadapt.storage.network import BUSY_STATUSES, Busy, connections, retried, waiters

# These mark failures that another run may not meet.
UNAVAILABLE, REFUSED = PASSING = "is not available just now", "was refused"
_GDAL_PREFIXES = {"s3://": "/vsis3/", "gs://": "/vsigs/"}
_STORES = {"s3": "s3fs", "gs": "gcsfs"}
_REMOTE = re.compile(r"(?:https?|s3|gs)://|/vsi\w+[/?]", re.IGNORECASE)
_SILENCE = 30  # Seconds after which a request is given up.


def is_remote(path: object) -> bool:
    """Return whether a path is a URL or one of GDAL's `/vsi` paths."""
    return isinstance(path, str) and bool(_REMOTE.match(path))


def as_url(path: str) -> str:
    """Return the URL that a remote path stands for, or nothing if only GDAL can read it."""
    for scheme, prefix in (*_GDAL_PREFIXES.items(), ("", "/vsicurl/")):
        if path.startswith(prefix):
            return scheme + path.removeprefix(prefix)
    return "" if path.startswith("/") else path


def for_gdal(path: str) -> str:
    """Return the path at which GDAL finds a file, from any folder."""
    if not is_remote(path) or path.startswith("/"):
        return path if is_remote(path) else os.path.abspath(path)
    prefix = _GDAL_PREFIXES.get(path[:5].casefold())
    return prefix + path[5:] if prefix else f"/vsicurl/{path}"


def gdal_endpoint() -> dict[str, str]:
    """Return settings that send GDAL to the S3 server that the AWS libraries are told to use."""
    address = os.environ.get("AWS_ENDPOINT_URL_S3") or os.environ.get("AWS_ENDPOINT_URL")
    if not address or "AWS_S3_ENDPOINT" in os.environ:
        return {}
    parts = urlsplit(address)
    secure = "YES" if parts.scheme == "https" else "NO"
    return {"AWS_S3_ENDPOINT": parts.netloc, "AWS_HTTPS": secure, "AWS_VIRTUAL_HOSTING": "FALSE"}


def without_query(path: str) -> str:
    """Return a path that ends in its file's name."""
    return path.partition("?")[0] if _is_http(as_url(path)) else path


def below(folder: str, name: str) -> str:
    """Return the path of a file in a remote folder. A query, such as a token, goes with it."""
    start = without_query(folder)
    name = quote(name, "/%") if _is_http(as_url(folder)) else name
    parts = start.rstrip("/").split("/")
    for part in name.split("/"):
        parts = parts[:-1] if part == ".." else parts if part == "." else [*parts, part]
    return "/".join(parts) + folder[len(start) :]


def is_store(path: str) -> bool:
    """Return whether a path is in an object store, which can be listed and written to."""
    return is_remote(path) and as_url(path).partition("://")[0].casefold() in _STORES


def fetch(path: str, most: int) -> bytes:
    """Return a remote file of at most this many bytes."""
    download(path, file := io.BytesIO(), most)
    return file.getvalue()


def download(path: str, file: BinaryIO, most: int) -> None:
    """Copy a remote file of at most this many bytes into an open one."""

    def attempt() -> None:
        file.seek(0)
        file.truncate()
        with _opened(path) as source:
            while block := source.read(2**22):
                if file.tell() + len(block) > most:
                    raise RemoteError(f"{path} is over the limit of {most >> 20:,} MB.")
                file.write(block)

    with _blaming(path):
        retried(attempt)


def last_changed(path: str) -> float:
    """Return when a remote file was written, in seconds since 1970, or 0 if that is not told."""

    def attempt() -> float:
        if is_store(path):
            return _store(path).modified(as_url(path)).timestamp()
        with _opened(path, Range="bytes=0-0") as response:  # A signed URL refuses a HEAD.
            date = response.headers.get("Last-Modified")
            if response.status == 206:
                response.drain_conn()
        return parsedate_to_datetime(date).timestamp() if date else 0

    with _blaming(path):
        return retried(attempt) if as_url(path) else 0


def has_any_beside(path: str, ends: Sequence[str]) -> bool:
    """Return whether a remote file's name, with or without its suffix, is another's with an end."""
    start = without_query(path)
    names = [
        f"{stem}{end}{path[len(start) :]}"
        for stem in {start, os.path.splitext(start)[0]}
        for end in ends
    ]
    return not all(one.exception() for one in [waiters().submit(last_changed, n) for n in names])


def exists(url: str) -> bool:
    """Return whether an object store has a file or a folder."""
    with _blaming(url):
        return bool(_store(url).exists(as_url(url)))


def list_store(url: str) -> tuple[list[str], list[str]]:
    """Return the folders and the files in a store's folder. Anything else has neither."""
    with _blaming(url):
        store, own = _store(url), as_url(url)
        entries = store.ls(own, detail=True) if store.isdir(own) else []
    paths = [(below(url, one["name"].rstrip("/").rpartition("/")[2]), one) for one in entries]
    folders = [path for path, one in paths if one["type"] == "directory"]
    return folders, [p for p, one in paths if one["type"] == "file" and one["name"][-1] != "/"]


def match_store(pattern: str) -> list[str]:
    """Return the files of an object store that a pattern matches."""
    with _blaming(pattern):
        store = _store(pattern)
        return [store.unstrip_protocol(name) for name in sorted(store.glob(as_url(pattern)))]


def upload(file: Path, url: str) -> None:
    """Put a file in an object store, where it appears whole or not at all."""
    with _blaming(url):
        _store(url).put_file(str(file), as_url(url))


def cache_folder(*names: str) -> Path:
    """Return a place for local copies of remote things."""
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "sceneadapt", *names)


def _is_http(url: str) -> bool:
    return url[:8].casefold().startswith(("http://", "https://"))


def _store(path: str) -> Any:
    """Return fsspec's file system, which finds its own credentials and repeats what may pass."""
    scheme = as_url(path).partition("://")[0].casefold()
    if scheme not in _STORES:
        raise RemoteError(f"{path} can only be read as a raster. Give an https, s3 or gs URL.")
    require_extra(_STORES[scheme], "cloud")
    unsigned = os.environ.get("AWS_NO_SIGN_REQUEST", "").casefold() in ("yes", "true", "on", "1")
    options = {"anon": True} if unsigned and scheme == "s3" else {}
    return require_extra("fsspec", "cloud").filesystem(scheme, use_listings_cache=False, **options)


@contextmanager
def _opened(path: str, **headers: str) -> Iterator[Any]:
    if not _is_http(url := as_url(path)):
        yield io.BytesIO(_store(path).cat_file(url))
        return
    import urllib3

    if "@" in (host := urlsplit(url).netloc):
        headers |= urllib3.make_headers(basic_auth=unquote(host.rpartition("@")[0]))
    try:
        only_redirects = urllib3.Retry(None, 0, 0, 5, 0, 0, respect_retry_after_header=False)
        with connections(url).request(
            "GET",
            url,
            headers=headers,
            timeout=_SILENCE,
            retries=only_redirects,
            preload_content=False,
        ) as response:
            if response.status >= 400:
                response.drain_conn()
                kinds = {404: FileNotFoundError, **dict.fromkeys(BUSY_STATUSES, Busy)}
                raise kinds.get(response.status, PermissionError)(f"HTTP {response.status}")
            yield response
    except urllib3.exceptions.LocationParseError:
        raise RemoteError(f"{path} is no URL. In a password, write / as %2F.") from None
    except urllib3.exceptions.HTTPError as error:
        raise Busy(type(getattr(error, "reason", None) or error).__name__) from None


@contextmanager
def _blaming(path: str) -> Iterator[None]:
    """Name the file in any failure, and drop the cause: its text may hold credentials."""
    try:
        yield
    except SceneAdaptError:
        raise
    except FileNotFoundError:
        raise RemoteError(f"{path} does not exist. Check the URL.") from None
    except Exception as error:  # The stores raise their own clients' errors as well.
        said = str(error) if _is_http(as_url(path)) else type(error).__name__
        if isinstance(error, PermissionError) or "Credentials" in said:
            raise RemoteError(f"{path} {REFUSED} ({said}). Check the credentials.") from None
        raise RemoteError(f"{path} {UNAVAILABLE} ({said}). Try again later.") from None
