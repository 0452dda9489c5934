"""Results that go to an object store: they are made on this machine, and then uploaded."""

import hashlib
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from sceneadapt.errors import OutputError
from sceneadapt.spec.inputs import PathLike
from sceneadapt.storage import remote
from sceneadapt.storage.model_folder import CARD


@contextmanager
def delivered(out: PathLike, overwrite: bool) -> Iterator[Path]:
    """Yield `out`, or for a URL a local stand-in that is uploaded with all that is made beside it.

    The same URL always has the same stand-in, so a job that is stopped finds its parts again.
    """
    if not (isinstance(out, str) and remote.is_remote(out)):
        yield Path(out)
        return
    if not remote.is_store(out):
        raise OutputError(f"Cannot write to {out}. Give a local path, or an s3 or gs URL.")
    folder, _, name = out.rstrip("/").rpartition("/")
    if remote.exists(out) and not overwrite:
        raise OutputError(f"{out} already exists. Choose another name, or pass --overwrite.")
    stand_in = remote.cache_folder("outputs", hashlib.sha256(out.encode()).hexdigest()[:32])
    stand_in.mkdir(parents=True, exist_ok=True)
    yield stand_in / name
    made = [path.relative_to(stand_in) for path in stand_in.rglob("*") if path.is_file()]
    made = [path for path in made if not any(part.startswith(".") for part in path.parts)]
    # What marks the result as finished goes last.
    for path in sorted(made, key=lambda path: path.name in (name, CARD)):
        remote.upload(stand_in / path, remote.below(folder, path.as_posix()))
    shutil.rmtree(stand_in)
