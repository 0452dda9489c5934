"""Classifying a raster a window at a time."""

import itertools
import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from sceneadapt import progress
from sceneadapt.data.decoded import Decoded
from sceneadapt.data.mismatch import SAMPLE, require_like_training
from sceneadapt.data.nodata import is_empty
from sceneadapt.data.rasters import RasterReader
from sceneadapt.data.reader import conform, resize
from sceneadapt.geo import windows
from sceneadapt.geo.grid import Grid, summed
from sceneadapt.inference.classifier import Classifier
from sceneadapt.inference.predictor import chunk_size, remark_unknown
from sceneadapt.parallel import chunked, in_parallel
from sceneadapt.spec.inputs import Reading

_SAMPLED_ROWS = 64  # Of a tile, since whole ones would decode much of a striped file.


@dataclass(frozen=True)
class CellRow:
    """A row of cells: int `[columns]` classes and exits, -1 without data, and their confidences.

    An unknown cell's class is one past the model's last.
    """

    classes: np.ndarray
    confidences: np.ndarray
    exits: np.ndarray


def classify(
    source: RasterReader, grid: Grid, classifier: Classifier, reading: Reading
) -> Iterator[CellRow]:
    """Yield each row of cells. A cell that is mostly without data stays so, and is not run."""
    spec, (down, across) = classifier.spec, grid
    reading.require_fit(spec.input)
    source.survey_edges()
    require_like_training(_sample(source, grid), spec.input, reading)
    cell_bytes = down.tile * across.stride * source.raster.count * source.dtype.itemsize
    longest = max(1, min(chunk_size(spec.input), windows.WINDOW_BYTES // cell_bytes))
    runs = list(
        chunked(range(across.cells), math.ceil(across.cells / math.ceil(across.cells / longest)))
    )
    spans = [slice(across.tile_of(run[0]).start, across.tile_of(run[-1]).stop) for run in runs]

    def answer(job: tuple[int, list[int], Decoded]) -> tuple[np.ndarray, np.ndarray]:
        row, run, window = job
        left, kept, tiles = across.tile_of(run[0]).start, [], []
        for place, column in enumerate(run):
            tile = window.crop(slice(None), across.tile_of(column, left))
            values, gaps = conform(tile, spec.input, reading)
            cell = (
                down.cell(row, down.tile_of(row).start),
                across.cell(column, across.tile_of(column).start),
            )
            if gaps is None or not is_empty(gaps[cell]):
                kept.append(place)
                tiles.append(resize(values, spec.input.size))
        votes = np.zeros((len(run), len(spec.classes) + 1), np.float32)  # The last is for unknown.
        exits = np.full(len(run), -1)
        if kept:
            exits[kept], votes[kept, :-1], _, votes[kept, -1] = classifier.run(np.stack(tiles))
        return votes, exits

    # One thread reads, so that GDAL's cache decodes each block of the file once.
    jobs = (
        (row, run, window)
        for row in range(down.cells)
        for run, window in zip(
            runs, windows.read_row(source, down.tile_of(row), spans), strict=True
        )
    )
    tile_rows = (
        [np.concatenate(column) for column in zip(*parts, strict=True)]
        for parts in chunked(in_parallel(answer, jobs), len(runs))
    )
    for_sums, for_exits = itertools.tee(tile_rows)
    unknown = mapped = 0
    with progress.bar("Mapping", down.cells * across.cells) as advance:
        sums = summed((votes for votes, _ in for_sums), grid)
        for total, (_, exits) in zip(sums, for_exits, strict=True):
            mean = total / np.maximum(total[:, :-1].sum(axis=1, keepdims=True), 1e-9)
            classes = np.where(mean[:, -1] > 0.5, len(spec.classes), mean[:, :-1].argmax(axis=1))
            classes[exits < 0] = -1
            unknown += int((classes == len(spec.classes)).sum())
            mapped += int((classes >= 0).sum())
            yield CellRow(classes, mean[:, :-1].max(axis=1), exits)
            advance(across.cells)
    remark_unknown(unknown, mapped, classifier.policy.unknown_percent, "cells")


def _sample(source: RasterReader, grid: Grid) -> Iterator[Decoded]:
    """Yield the tops of tiles from all over the raster."""
    cells = grid.down.cells * grid.across.cells
    for cell in sorted(np.random.default_rng(0).choice(cells, min(SAMPLE, cells), replace=False)):
        row, column = divmod(int(cell), grid.across.cells)
        rows = grid.down.tile_of(row)
        yield source.read(
            slice(rows.start, min(rows.stop, rows.start + _SAMPLED_ROWS)),
            grid.across.tile_of(column),
        )
