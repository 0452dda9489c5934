"""Results that go to an object store: they are made on this machine, and then uploaded."""

import hashlib
import shutil
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from sceneadapt.errors import OutputError
from sceneadapt.spec.inputs import PathLike
from sceneadapt.storage import remote
from sceneadapt.storage.model_folder import CARD

_STAND_INS = "outputs"


@contextmanager
def delivered(
    out: PathLike, overwrite: bool, files: Sequence[str] = (), inputs: Iterable[PathLike] = ()
) -> Iterator[Path]:
    """Yield `out`, or for a URL a local stand-in that is uploaded with all that is made beside it.

    The same URL always has the same stand-in, so a job that is stopped finds its parts again.

    Args:
        out: The result.
        overwrite: Replace what is at the URL.
        files: The names of the files that the job writes there. With none, `out` is a folder.
        inputs: What it reads.
    """
    if not (isinstance(out, str) and remote.is_remote(out)):
        yield Path(out)
        return
    if not remote.is_store(out):
        raise OutputError(f"Cannot write to {out}. Give a local path, or an s3 or gs URL.")
    folder, _, name = (url := remote.as_url(out).rstrip("/")).rpartition("/")
    if url.count("/") < 3 or not remote.exists("/".join(url.split("/")[:3])):
        raise OutputError(f"Cannot write to {out}. Give a name in a bucket that exists.")
    if files and (out.endswith("/") or any(remote.list_store(url))):
        raise OutputError(f"{out} is a folder. Give the name of a file to write.")
    read = {remote.as_url(str(one)) for one in inputs if remote.is_remote(one)}
    for target in (f"{folder}/{one}" for one in files or [name]):
        if target in read:
            raise OutputError(f"{target} is one of the inputs. Choose another name.")
        if not overwrite and remote.exists(target):
            raise OutputError(f"{target} already exists. Choose another name, or pass --overwrite.")
    stand_in = remote.cache_folder(_STAND_INS, hashlib.sha256(url.encode()).hexdigest()[:32])
    stand_in.mkdir(parents=True, exist_ok=True)
    for left in filter(Path.is_file, list(stand_in.iterdir())):  # By an upload that failed.
        left.unlink()
    yield stand_in / name
    made = [path.relative_to(stand_in) for path in stand_in.rglob("*") if path.is_file()]
    made = [path for path in made if not any(part.startswith(".") for part in path.parts)]
    # What marks the result as finished goes last.
    for path in sorted(made, key=lambda path: path.name in (name, CARD)):
        remote.upload(stand_in / path, remote.below(folder, path.as_posix()))
    shutil.rmtree(stand_in)


def is_stand_in(path: Path) -> bool:
    """Return whether a result is still to be uploaded, so that its job is not over."""
    return path.is_relative_to(remote.cache_folder(_STAND_INS))
