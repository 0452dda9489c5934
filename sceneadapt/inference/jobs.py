"""Predicting into a table, in parts that a kill does not lose."""

import itertools
import json
import os
import zlib
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from sceneadapt import progress
from sceneadapt.data.scenes import Scene
from sceneadapt.errors import RemoteError, require_extra
from sceneadapt.inference.predictor import PART, Predictor
from sceneadapt.spec.inputs import Reading
from sceneadapt.spec.predictions import Predictions
from sceneadapt.storage import remote
from sceneadapt.storage.network import waiters
from sceneadapt.storage.outputs import write_csv, write_parquet
from sceneadapt.storage.parts import job_parts

Line = Sequence[Any] | str  # An image's row, or why it has none.
_OUTAGE = 100  # Files in a row, after which the server or the credentials are at fault.
_CLOCK_SLACK = 2  # Seconds, for a server's clock and its rounding.


def lines_of(parts: Iterable[Predictions], top: int) -> Iterator[Line]:
    """Yield a line for each image, and stop if a server seems to be down."""
    unavailable = 0
    for part in parts:
        for index, row in enumerate(part.rows(top)):
            line = part.failures.get(index, row)
            unavailable = unavailable + 1 if _may_pass(line) else 0
            if unavailable == _OUTAGE:
                raise RemoteError(f"{line} The {_OUTAGE - 1} files before it failed too.")
            yield line


def predict_into(
    out: Path,
    predictor: Predictor,
    scenes: Iterable[Scene],
    options: Mapping[str, Any],
    top: int,
    overwrite: bool,
    watch: Callable[[list[Line]], object],
) -> tuple[int, list[str]]:
    """Write a CSV or Parquet file, and return its number of rows and why other images have none.

    `options` are those of `Predictor.stream`. With no row at all, an earlier file is left alone.
    """
    if is_parquet := out.suffix.casefold() == ".parquet":
        require_extra("pyarrow", "parquet")
    failures: list[str] = []
    sizes: deque[int] = deque()
    count, total = 0, len(scenes) if isinstance(scenes, Sequence) else None

    def compute(parts: Iterator[list[Scene]]) -> Iterator[tuple[bytes, bool]]:
        def flat() -> Iterator[Scene]:
            for part in parts:
                sizes.append(len(part))
                yield from part

        missing = flat() if total is None else list(flat())
        lines = lines_of(predictor.stream(missing, **options), top)
        for first in lines:
            own = [first, *itertools.islice(lines, sizes.popleft() - 1)]
            yield json.dumps(own).encode(), not any(map(_may_pass, own))

    def rows(results: Iterable[bytes], advance: Callable[[int], None]) -> Iterator[Sequence[Any]]:
        nonlocal count
        for lines in map(json.loads, results):
            watch(lines)
            failures.extend(line for line in lines if isinstance(line, str))
            count += len(own := [line for line in lines if not isinstance(line, str)])
            yield from own
            advance(len(lines))

    columns = Predictions.column_types(top, len(predictor.classes))
    job = predictor.identity(options) | {"reading": Reading.of(options).model_dump(), "--top": top}
    with job_parts(out, job, overwrite) as kept, progress.bar("Predicting", total) as advance:
        found = rows(kept.resumed(_in_parts(scenes), _describe, compute, _is_stale), advance)
        if first := list(itertools.islice(found, 1)):
            if is_parquet:
                write_parquet(out, columns, itertools.chain(first, found))
            else:
                write_csv(out, itertools.chain([list(columns)], first, found))
    return count, failures


def _may_pass(line: Line) -> bool:
    return isinstance(line, str) and any(mark in line for mark in remote.PASSING)


def _in_parts(scenes: Iterable[Scene]) -> Iterator[list[Scene]]:
    """Yield parts that end at certain paths, so that a file more or less changes only its own."""
    part: list[Scene] = []
    for scene in scenes:
        part.append(scene)
        ends = len(part) >= PART / 4 and not zlib.crc32(ascii(scene.path).encode()) % (PART // 2)
        if ends or len(part) == 2 * PART:
            yield part
            part = []
    if part:
        yield part


def stamp(path: str) -> tuple[int, ...]:
    """Return what changes when a local file does."""
    with suppress(OSError, ValueError):
        facts = os.stat(path)
        return facts.st_size, facts.st_mtime_ns
    return ()


def _describe(part: Sequence[Scene]) -> object:
    if any(scene.content is not None for scene in part):
        return os.urandom(16)  # Images in memory cannot be known again.
    return [(scene.files, () if scene.url else list(map(stamp, scene.files))) for scene in part]


def _is_stale(part: Sequence[Scene], begun: float) -> bool:
    files = [file for scene in part if scene.url for file in scene.files]
    times = [waiters().submit(remote.last_changed, file) for file in files]
    return any(one.exception() or one.result() > begun - _CLOCK_SLACK for one in times)
