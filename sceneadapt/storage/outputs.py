"""Writing results so that a failure leaves nothing half written and nothing lost."""

import csv
import itertools
import os
import re
import shutil
import tempfile
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TextIO

from sceneadapt.errors import NoRoomError, OutputError, require_extra
from sceneadapt.frameworks import NO_ROOM
from sceneadapt.spec.inputs import PathLike

_PARTIAL, _LOCK = ".partial-", ".sceneadapt-lock"
_ROW_GROUP = 50_000
_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")


def require_free(target: Path, overwrite: bool, inputs: Iterable[PathLike] = ()) -> None:
    """Refuse, before any long work, a file that could not or should not be written.

    `inputs` are all the files that the job reads. They are looked at only if `target` exists.
    """
    if target.is_dir():
        raise OutputError(f"{target} is a folder. Give the name of a file to write.")
    if target.exists():
        if not target.is_file():
            raise OutputError(f"{target} is a device or a pipe. Give the name of a file to write.")
        if not overwrite:
            raise OutputError(f"{target} already exists. Choose another name, or pass --overwrite.")
        if any(os.path.exists(one) and target.samefile(one) for one in inputs):
            raise OutputError(f"{target} is one of the inputs. Choose another name.")
    require_writable(target.parent)


def require_empty(folder: Path) -> None:
    """Refuse a folder that holds anything but a killed command's drafts, or cannot be made."""
    require_writable(folder)
    if folder.exists() and any(not path.name.startswith(_PARTIAL) for path in folder.iterdir()):
        raise OutputError(f"{folder} already exists and is not empty. Choose a new --out.")


def require_writable(folder: Path) -> None:
    """Refuse a folder that cannot be made or written to."""
    if re.match(r"\w\w+:/|/vsi", folder.as_posix()):
        raise OutputError("Only `predict`, `map` and `train` write to a URL. Give a local path.")
    existing = next(path for path in (folder, *folder.absolute().parents) if path.exists())
    if not existing.is_dir() or not os.access(existing, os.W_OK):
        raise OutputError(f"Cannot write in {existing}: it is not a writable folder.")


@contextmanager
def scratch_beside(target: Path) -> Iterator[Path]:
    """Yield an unused path on `target`'s file system, and remove whatever is left at it.

    What killed commands left in the same folder is removed first.
    """
    from filelock import FileLock

    target = target.resolve()
    target.parent.mkdir(parents=True, exist_ok=True)
    for lock in target.parent.glob(f"{_PARTIAL}*/{_LOCK}"):
        # The system frees a lock however its process ends. A new one may not be held yet.
        with suppress(OSError):
            if time.time() - lock.stat().st_mtime > 1:
                with FileLock(lock, blocking=False):
                    shutil.rmtree(lock.parent)
    scratch = Path(tempfile.mkdtemp(prefix=_PARTIAL, dir=target.parent))
    try:
        with FileLock(scratch / _LOCK):
            yield scratch / target.name
    except OSError as error:
        if error.errno not in NO_ROOM:
            raise
        raise NoRoomError(
            f"Cannot write in {target.parent}: {error.strerror}. Make room, and try again."
        ) from error
    finally:
        shutil.rmtree(scratch, ignore_errors=True)


@contextmanager
def staged(target: Path) -> Iterator[Path]:
    """Yield a path for a file or folder that becomes `target` once the block has succeeded."""
    target = target.resolve()
    if not target.is_dir():
        with scratch_beside(target) as draft:
            yield draft
            draft.replace(target)
        return
    # An existing folder stays: it may be a mount point, or the one that the user's shell is in.
    with scratch_beside(target / "draft") as draft:
        yield draft
        for made in draft.iterdir():
            made.replace(target / made.name)


def flush_to_disk(path: Path) -> None:
    """Wait until a file, or every file in a folder, would survive a power cut."""
    for file in filter(Path.is_file, (path, *path.rglob("*"))):
        with file.open("ab") as opened:
            os.fsync(opened.fileno())


def write_rows(file: TextIO, rows: Iterable[Sequence[object]]) -> None:
    """Write CSV rows, marking with an apostrophe any text that a spreadsheet would run."""
    csv.writer(file, lineterminator="\n").writerows([_inert(cell) for cell in row] for row in rows)


def write_csv(path: Path, rows: Iterable[Sequence[object]]) -> None:
    """Write a UTF-8 CSV file whole or not at all."""
    with (
        staged(path) as draft,
        draft.open("w", encoding="utf-8", errors="backslashreplace", newline="") as file,
    ):
        write_rows(file, rows)


def write_parquet(path: Path, columns: Mapping[str, str], rows: Iterable[Sequence[object]]) -> None:
    """Write a Parquet file whole or not at all. `columns` gives each one's Arrow type by name."""
    arrow, parquet = (require_extra(name, "parquet") for name in ("pyarrow", "pyarrow.parquet"))
    schema = arrow.schema(columns.items())
    with (
        staged(path) as draft,
        draft.open("wb") as file,
        parquet.ParquetWriter(file, schema) as out,
    ):
        rows = iter(rows)
        while group := list(itertools.islice(rows, _ROW_GROUP)):
            cells = [[_encodable(cell) for cell in column] for column in zip(*group, strict=True)]
            out.write_table(arrow.table(cells, schema=schema))


def _encodable(cell: object) -> object:
    return cell.encode(errors="backslashreplace").decode() if isinstance(cell, str) else cell


def _inert(cell: object) -> object:
    return f"'{cell}" if isinstance(cell, str) and cell.startswith(_FORMULA_STARTS) else cell


def unmarked(cell: str) -> str:
    """Return a cell as it was before `write_rows` marked it as text."""
    return cell[1:] if cell.startswith("'") and cell[1:].startswith(_FORMULA_STARTS) else cell
