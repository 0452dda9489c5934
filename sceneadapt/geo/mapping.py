"""Classifying a raster a window at a time."""

import itertools
import math
import zlib
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import shapely

from sceneadapt import progress
from sceneadapt.data.decoded import Decoded
from sceneadapt.data.mismatch import SAMPLE, require_like_training
from sceneadapt.data.nodata import is_empty
from sceneadapt.data.reader import conform, resize
from sceneadapt.data.windows import Imagery
from sceneadapt.geo import strips
from sceneadapt.geo.grid import Axis, Grid, summed
from sceneadapt.inference.classifier import Classifier
from sceneadapt.inference.jobs import stamp
from sceneadapt.inference.predictor import PART, chunk_size, remark_unknown
from sceneadapt.parallel import chunked, in_parallel
from sceneadapt.spec.inputs import InputSpec, Reading
from sceneadapt.storage import remote
from sceneadapt.storage.parts import Parts

_SAMPLED_ROWS = 64  # Of a tile, since whole ones would decode much of a striped file.
_PART_PIXELS = (
    2048  # The least height of a part, since two parts decode the blocks that they share.
)

Job = tuple[int, list[int], Decoded | None]  # A row, some of its columns, and their tiles' pixels.


@dataclass(frozen=True)
class CellRow:
    """A row of cells.

    Attributes:
        probabilities: Float `[columns, classes]`.
        unknown: Bool `[columns]`.
        exits: Int `[columns]`, or -1 where a cell is not mapped.
    """

    probabilities: np.ndarray
    unknown: np.ndarray
    exits: np.ndarray


@dataclass(frozen=True)
class Mapper:
    """The cells to classify, and how to read them. It pickles, for a cluster's workers.

    A cell is not run if it is mostly without data, or off `region`.
    """

    imagery: Imagery
    grid: Grid
    region: shapely.Geometry | None
    reading: Reading

    def identity(self) -> dict[str, Any]:
        """Return what decides the map besides the model, as JSON values."""
        stamps = [
            (
                zlib.crc32(ascii(path).encode()),
                remote.last_changed(path) if remote.is_remote(path) else stamp(path),
            )
            for path in self.imagery.files
            if not path.startswith("/vsimem/")
        ]
        return {
            "imagery": zlib.crc32(repr(stamps).encode()),
            "cells": repr(self.grid),
            "--aoi": self.region and zlib.crc32(self.region.wkb),
            "reading": self.reading.model_dump(),
        }

    def step(self, input_spec: InputSpec) -> int:
        """Return the step at which pixels are read for a model."""
        return self.imagery.step_for(min(axis.tile for axis in self.grid) / input_spec.size)

    def parts(self) -> Iterator[range]:
        """Yield the rows that are run, kept and given to a worker together."""
        down, across = self.grid
        rows = math.ceil(
            max(PART / across.cells, min(_PART_PIXELS / down.stride, 8 * PART / across.cells))
        )
        return (range(top, min(top + rows, down.cells)) for top in range(0, down.cells, rows))

    def run(self, classifier: Classifier, parts: Iterable[range]) -> Iterator[bytes]:
        """Yield what `_unpacked` reads, for each part."""
        spec, across = classifier.spec, self.grid.across
        step = self.step(spec.input)

        def answer(work: tuple[range, Job]) -> tuple[range, int, list[int], np.ndarray]:
            part, job = work
            kept, tiles = _cut_tiles(job, self.grid, step, spec.input, self.reading)
            votes = np.ones((len(kept), len(spec.classes) + 3), np.float32)
            if kept:
                votes[:, -1], votes[:, :-3], _, votes[:, -3] = classifier.run(np.stack(tiles))
            return part, job[0] - part.start, kept, votes

        most = chunk_size(spec.input)
        jobs = ((part, job) for part in parts for job in self._jobs(part, most, step))
        for part, answers in itertools.groupby(in_parallel(answer, jobs), lambda one: one[0]):
            votes = np.zeros((len(part), across.cells, len(spec.classes) + 3), np.float32)
            for _, row, kept, own in answers:
                votes[row, kept] = own
            yield zlib.compress(votes.tobytes(), 1)

    def run_part(self, classifier: Classifier, part: range) -> bytes:
        """Do as `run` does, for one part."""
        return b"".join(self.run(classifier, [part]))

    def _jobs(self, rows: range, most: int, step: int) -> Iterator[Job]:
        """Yield at least one job for each row, of up to `most` cells that lie near one another."""
        (down, across), source, region = self.grid, self.imagery.reader, self.region
        cell_bytes = down.tile * across.stride * source.raster.count * source.dtype.itemsize
        longest = max(1, min(most, strips.WINDOW_BYTES * step**2 // cell_bytes))
        length = math.ceil(across.cells / math.ceil(across.cells / longest))
        x, y = _centres(across), _centres(down)
        for row in rows:
            wanted = shapely.intersects_xy(region, x, y[row]) if region else np.ones(len(x), bool)
            runs = [[c for c in run if wanted[c]] for run in chunked(range(across.cells), length)]
            runs = [run for run in runs if run]
            spans = [slice(across.tile_of(r[0]).start, across.tile_of(r[-1]).stop) for r in runs]
            windows = strips.read_row(self.imagery, down.tile_of(row), spans, step)
            for run, window in zip(runs, windows, strict=True):
                yield row, run, window
            if not runs:
                yield row, [], None


def _unpacked(part: bytes, columns: int, classes: int) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Yield each row's votes and its exits.

    A tile's votes are its probabilities, whether it is unknown, and 1 if it was run at all.
    """
    for row in np.frombuffer(zlib.decompress(part), np.float32).reshape(-1, columns, classes + 3):
        yield row[:, :-1], np.where(row[:, -2], row[:, -1], -1).astype(int)


def classify(
    mapper: Mapper, classifier: Classifier, kept: Parts, cluster: str | None
) -> Iterator[CellRow]:
    """Yield each row of cells, running only the parts that are not `kept` already."""
    spec, grid = classifier.spec, mapper.grid
    mapper.reading.require_fit(spec.input)
    step = mapper.step(spec.input)
    require_like_training(_sample(mapper.imagery, grid, step), spec.input, mapper.reading)

    def compute(parts: Iterator[range]) -> Iterator[tuple[bytes, bool]]:
        if cluster:
            from sceneadapt.inference.cluster import on_cluster

            results = on_cluster(cluster, classifier, mapper.run_part, parts)
        else:
            results = mapper.run(classifier, parts)
        return ((result, True) for result in results)

    (down, across), parts = grid, kept.resumed(mapper.parts(), repr, compute)
    rows = (row for part in parts for row in _unpacked(part, across.cells, len(spec.classes)))
    for_sums, for_exits = itertools.tee(rows)
    sums: Iterator[np.ndarray] = (votes for votes, _ in for_sums)
    if not spec.input.centred:  # Otherwise a cell's own tile is the only one that speaks of it.
        sums = summed(sums, grid)
    unknown = mapped = 0
    with progress.bar("Mapping", down.cells * across.cells) as advance:
        for total, (_, exits) in zip(sums, for_exits, strict=True):
            mean = total[:, :-1] / np.maximum(total[:, -1:], 1e-9)
            row = CellRow(mean[:, :-1], (mean[:, -1] > 0.5) & (exits >= 0), exits)
            unknown, mapped = unknown + int(row.unknown.sum()), mapped + int((exits >= 0).sum())
            yield row
            advance(across.cells)
    remark_unknown(unknown, mapped, classifier.policy.unknown_percent, "cells")


def _centres(axis: Axis) -> np.ndarray:
    return axis.first + axis.stride * np.arange(axis.cells) + axis.sides / 2


def _cut_tiles(
    job: Job, grid: Grid, step: int, input_spec: InputSpec, reading: Reading
) -> tuple[list[int], list[np.ndarray]]:
    """Return those of a job's columns whose cells have data, and their tiles for the model."""
    (row, run, window), (down, across), kept, tiles = job, grid, [], []

    def thinned(pixels: slice) -> slice:
        return slice(pixels.start // step, math.ceil(pixels.stop / step))

    for column in run if window else ():
        assert window
        own = thinned(across.tile_of(column, across.tile_of(run[0]).start))
        values, gaps = conform(window.crop(slice(None), own), input_spec, reading)
        cell = (
            down.cell(row, down.tile_of(row).start),
            across.cell(column, across.tile_of(column).start),
        )
        if gaps is None or not is_empty(gaps[tuple(map(thinned, cell))]):
            kept.append(column)
            tiles.append(resize(values, input_spec.size))
    return kept, tiles


def _sample(imagery: Imagery, grid: Grid, step: int) -> Iterator[Decoded]:
    """Yield the tops of tiles from all over the map."""
    cells = grid.down.cells * grid.across.cells
    for cell in sorted(np.random.default_rng(0).choice(cells, min(SAMPLE, cells), replace=False)):
        row, column = divmod(int(cell), grid.across.cells)
        rows = grid.down.tile_of(row)
        yield imagery.read(
            slice(rows.start, min(rows.stop, rows.start + _SAMPLED_ROWS)),
            grid.across.tile_of(column),
            step,
        )
