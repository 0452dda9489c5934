"""Classifying a raster a window at a time."""

import itertools
import math
from collections.abc import Iterator
from dataclasses import dataclass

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
from sceneadapt.inference.predictor import chunk_size, remark_unknown
from sceneadapt.parallel import chunked, in_parallel
from sceneadapt.spec.inputs import InputSpec, Reading

_SAMPLED_ROWS = 64  # Of a tile, since whole ones would decode much of a striped file.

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


def classify(
    imagery: Imagery,
    grid: Grid,
    region: shapely.Geometry | None,
    classifier: Classifier,
    reading: Reading,
) -> Iterator[CellRow]:
    """Yield each row of cells. One is not run if it is mostly without data, or off `region`."""
    spec, (down, across) = classifier.spec, grid
    reading.require_fit(spec.input)
    require_like_training(_sample(imagery, grid), spec.input, reading)

    def answer(job: Job) -> tuple[int, list[int], np.ndarray, np.ndarray]:
        kept, tiles = _cut_tiles(job, grid, spec.input, reading)
        votes = np.ones((len(kept), len(spec.classes) + 2), np.float32)
        exits = np.zeros(0, int)
        if kept:
            exits, votes[:, :-2], _, votes[:, -2] = classifier.run(np.stack(tiles))
        return job[0], kept, votes, exits

    def tile_rows() -> Iterator[tuple[np.ndarray, np.ndarray]]:
        answers = in_parallel(answer, _jobs(imagery, grid, region, chunk_size(spec.input)))
        for _, parts in itertools.groupby(answers, lambda part: part[0]):
            votes = np.zeros((across.cells, len(spec.classes) + 2), np.float32)
            exits = np.full(across.cells, -1)
            for _, kept, own_votes, own_exits in parts:
                votes[kept], exits[kept] = own_votes, own_exits
            yield votes, exits

    for_sums, for_exits = itertools.tee(tile_rows())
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


def _jobs(
    imagery: Imagery, grid: Grid, region: shapely.Geometry | None, most: int
) -> Iterator[Job]:
    """Yield at least one job for each row, of up to `most` cells that lie near one another."""
    (down, across), source = grid, imagery.reader
    cell_bytes = down.tile * across.stride * source.raster.count * source.dtype.itemsize
    longest = max(1, min(most, strips.WINDOW_BYTES // cell_bytes))
    length = math.ceil(across.cells / math.ceil(across.cells / longest))
    x, y = _centres(across), _centres(down)
    for row in range(down.cells):
        wanted = shapely.intersects_xy(region, x, y[row]) if region else np.ones(len(x), bool)
        runs = [[c for c in run if wanted[c]] for run in chunked(range(across.cells), length)]
        runs = [run for run in runs if run]
        spans = [slice(across.tile_of(run[0]).start, across.tile_of(run[-1]).stop) for run in runs]
        for run, window in zip(
            runs, strips.read_row(imagery, down.tile_of(row), spans), strict=True
        ):
            yield row, run, window
        if not runs:
            yield row, [], None


def _centres(axis: Axis) -> np.ndarray:
    return axis.first + axis.stride * np.arange(axis.cells) + axis.sides / 2


def _cut_tiles(
    job: Job, grid: Grid, input_spec: InputSpec, reading: Reading
) -> tuple[list[int], list[np.ndarray]]:
    """Return those of a job's columns whose cells have data, and their tiles for the model."""
    (row, run, window), (down, across), kept, tiles = job, grid, [], []
    for column in run if window else ():
        assert window
        tile = window.crop(slice(None), across.tile_of(column, across.tile_of(run[0]).start))
        values, gaps = conform(tile, input_spec, reading)
        if gaps is None or not is_empty(
            gaps[
                down.cell(row, down.tile_of(row).start),
                across.cell(column, across.tile_of(column).start),
            ]
        ):
            kept.append(column)
            tiles.append(resize(values, input_spec.size))
    return kept, tiles


def _sample(imagery: Imagery, grid: Grid) -> Iterator[Decoded]:
    """Yield the tops of tiles from all over the map."""
    cells = grid.down.cells * grid.across.cells
    for cell in sorted(np.random.default_rng(0).choice(cells, min(SAMPLE, cells), replace=False)):
        row, column = divmod(int(cell), grid.across.cells)
        rows = grid.down.tile_of(row)
        yield imagery.read(
            slice(rows.start, min(rows.stop, rows.start + _SAMPLED_ROWS)),
            grid.across.tile_of(column),
        )
