"""The finished parts of a long job, kept so that the same command carries on after a kill."""

import hashlib
import json
import os
import shutil
import time
import zlib
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, TypeVar

from sceneadapt import __version__, progress
from sceneadapt.errors import OutputError, listed
from sceneadapt.storage.destinations import is_stand_in

Part = TypeVar("Part")

_JOB, _LOCK = "job.json", "lock"


class Parts:
    """A folder with a file for each finished part, named by all that decides that part."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        folder.mkdir(parents=True, exist_ok=True)

    def resumed(
        self,
        parts: Iterable[Part],
        describe: Callable[[Part], object],
        compute: Callable[[Iterator[Part]], Iterable[tuple[bytes, bool]]],
        is_stale: Callable[[Part, float], bool] = lambda *_: False,
    ) -> Iterator[bytes]:
        """Yield each part's result in order, from an earlier run or else newly made.

        Args:
            parts: The job. They are taken only as they are needed.
            describe: Gives a value whose `repr` differs whenever a part's result would.
            compute: Given the missing parts, yields each one's result and whether to keep it.
            is_stale: Given a part and when its result was begun, says whether to make it again.
        """
        waiting: deque[tuple[Path, float | None]] = deque()  # With when each missing one began.

        def missing() -> Iterator[Part]:
            for part in parts:
                path = (
                    self._folder / hashlib.sha256(ascii(describe(part)).encode()).hexdigest()[:32]
                )
                kept = _read(path) is not None and not is_stale(part, path.stat().st_mtime)
                waiting.append((path, None if kept else time.time()))
                if not kept:
                    yield part

        def kept_ones() -> Iterator[bytes]:
            while waiting and waiting[0][1] is None:
                yield waiting.popleft()[0].read_bytes()[4:]

        for result, keep in compute(missing()):
            yield from kept_ones()
            path, begun = waiting.popleft()
            if keep and begun:
                _write(path, result, begun)
            yield result
        yield from kept_ones()


def _write(path: Path, data: bytes, begun: float) -> None:
    with path.open("wb") as file:
        file.writelines([zlib.crc32(data).to_bytes(4), data])
    os.utime(path, (begun, begun))


def _read(path: Path) -> memoryview | None:
    """Return a part, unless it is missing, or a kill or a power cut has spoiled it."""
    with suppress(FileNotFoundError):
        data = memoryview(path.read_bytes())
        if len(data) > 4 and zlib.crc32(data[4:]).to_bytes(4) == data[:4]:
            return data[4:]
    return None


@contextmanager
def job_parts(out: Path, job: Mapping[str, Any], overwrite: bool) -> Iterator[Parts]:
    """Take up the job that writes `out`, or start it, and remove its parts once it succeeds.

    `job` holds all that decides every part. With `overwrite`, another job's parts are dropped.
    """
    from filelock import FileLock, Timeout

    folder = out.with_name(f".{out.name[:200]}.parts")
    job = json.loads(json.dumps({**job, "sceneadapt": __version__}))
    folder.mkdir(parents=True, exist_ok=True)
    try:
        lock = FileLock(folder / _LOCK).acquire(blocking=False)
    except Timeout:
        raise OutputError(f"Another process is writing {out.name}. Wait for it.") from None

    def finished() -> list[Path]:
        return [path for path in folder.iterdir() if path.name not in (_JOB, _LOCK)]

    with lock:
        earlier = json.loads(bytes(_read(folder / _JOB) or b"{}"))
        changes = [key for key in job if earlier.get(key) != job[key]]
        if changes and earlier and finished() and not overwrite:
            raise OutputError(
                f"{folder} holds an unfinished job that differs in its {listed(changes)}. Put that "
                "back, choose another --out, or pass --overwrite to start again."
            )
        if changes:
            for path in finished():
                path.unlink()
            _write(folder / _JOB, json.dumps(job).encode(), time.time())
        elif count := len(finished()):
            progress.remark(f"Resuming, with {count:,} parts finished")
        try:
            yield Parts(folder)
        except BaseException as error:
            if not finished():
                shutil.rmtree(folder)
            elif not isinstance(error, Exception):
                progress.remark("Stopped. The same command carries on from here.")
            raise
        if not is_stand_in(out):
            shutil.rmtree(folder)
