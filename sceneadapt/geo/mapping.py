"""Classifying a raster a window at a time."""

import itertools
import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from rasterio.enums import MaskFlags
from rasterio.io import DatasetReader
from rasterio.windows import Window

from sceneadapt.core import progress
from sceneadapt.core.pixels import Pixels, Reading
from sceneadapt.core.workers import chunked, in_parallel
from sceneadapt.data.decoded import Decoded
from sceneadapt.data.images import conform, resize
from sceneadapt.data.rasters import pixel_metres, read_raster
from sceneadapt.errors import SettingError
from sceneadapt.geo.grid import Grid, averaged
from sceneadapt.inference.predictor import Predictor, chunk_size

WINDOW_BYTES = 16 * 2**20
MAX_TILE_VALUES = 50_000_000
MAX_OVERLAP = 32  # Tiles a side that may cover one cell.
_FEWEST_PIXELS = 16


@dataclass(frozen=True)
class CellRow:
    """A row of cells: int `[columns]` classes and exits, -1 without data, and their confidences."""

    classes: np.ndarray
    confidences: np.ndarray
    exits: np.ndarray


def choose_grid(
    raster: DatasetReader, pixels: Pixels, tile: int | None, stride: int | None
) -> Grid:
    """Return the grid. By default a tile covers the ground that a training image did, or failing
    that has as many pixels, and tiles do not overlap."""
    if tile is None:
        tile = pixels.source_side or pixels.size
        metres = pixel_metres(raster)
        if metres and not pixels.ground_metres:
            progress.remark(
                f"A tile of {tile} px covers {tile * metres:,.0f} m here. The training images were "
                "not georeferenced: if they covered other ground, match that with --tile."
            )
        if metres and pixels.ground_metres:
            tile = round(pixels.ground_metres / metres)
            if tile < _FEWEST_PIXELS:
                raise SettingError(
                    f"{raster.name} has pixels of {metres:.3g} m, so the "
                    f"{pixels.ground_metres:.3g} m that a training image covered is only {tile} "
                    "px. Use finer imagery, or choose --tile."
                )
    if (
        tile < 1
        or min(tile, raster.height) * min(tile, raster.width) * raster.count > MAX_TILE_VALUES
    ):
        raise SettingError(
            f"A tile of {tile} px cannot be used. Give --tile from 1 to "
            f"{int((MAX_TILE_VALUES / raster.count) ** 0.5)}."
        )
    stride = tile if stride is None else stride
    if not tile / MAX_OVERLAP <= stride <= tile:
        raise SettingError(
            f"--stride is {stride}, but must be from {math.ceil(tile / MAX_OVERLAP)} to the tile's "
            f"{tile} px."
        )
    return Grid(raster.height, raster.width, tile, stride)


def classify(
    raster: DatasetReader, grid: Grid, predictor: Predictor, reading: Reading
) -> Iterator[CellRow]:
    """Yield each row of cells. A cell that is mostly without data stays so, and is not run."""
    spec = predictor.spec
    reading.require_fit(spec.pixels)
    rows, columns = grid.shape
    tile_bytes = (
        grid.tile * grid.stride * raster.count * max(np.dtype(raster.dtypes[0]).itemsize, 2)
    )
    run_length = max(1, min(chunk_size(spec.pixels), WINDOW_BYTES // tile_bytes))
    runs = list(chunked(range(columns), math.ceil(columns / math.ceil(columns / run_length))))

    # In one or two bands, zero may well be a measurement, such as sea level.
    unmarked = raster.count >= 3 and raster.mask_flag_enums[0] == [MaskFlags.all_valid]

    def windows() -> Iterator[tuple[int, list[int], Decoded]]:
        # One thread reads, so that GDAL's cache decodes each block of the file once.
        for row, run in itertools.product(range(rows), runs):
            down = grid.tile_of(row, 0)
            across = slice(grid.tile_of(run[0], 1).start, grid.tile_of(run[-1], 1).stop)
            yield row, run, read_raster(raster, Window.from_slices(down, across))

    def answer(job: tuple[int, list[int], Decoded]) -> tuple[np.ndarray, np.ndarray]:
        row, run, window = job
        values, empty = conform(window, spec.pixels, reading)
        if unmarked:
            empty = _collar(window.values) if empty is None else empty | _collar(window.values)
        top, left = grid.tile_of(row, 0).start, grid.tile_of(run[0], 1).start
        kept = [
            place
            for place, column in enumerate(run)
            if empty is None
            or empty[_moved(grid.cell(row, 0), top), _moved(grid.cell(column, 1), left)].mean()
            <= 0.5
        ]
        probabilities = np.zeros((len(run), len(spec.classes)), np.float32)
        exits = np.full(len(run), -1)
        if kept:
            tiles = [values[:, _moved(grid.tile_of(run[place], 1), left)] for place in kept]
            batch = np.stack([resize(tile, spec.pixels.size) for tile in tiles])
            probabilities[kept], exits[kept] = predictor.run(batch)
        return probabilities, exits

    tile_rows = (
        [np.concatenate(column) for column in zip(*parts, strict=True)]
        for parts in chunked(in_parallel(answer, windows()), len(runs))
    )
    for_means, for_exits = itertools.tee(tile_rows)
    with progress.bar("Mapping", rows * columns) as advance:
        means = averaged((probabilities for probabilities, _ in for_means), grid.overlaps)
        for mean, (_, exits) in zip(means, for_exits, strict=True):
            yield CellRow(np.where(exits < 0, -1, mean.argmax(axis=1)), mean.max(axis=1), exits)
            advance(columns)


def _collar(values: np.ndarray) -> np.ndarray:
    """Return the pixels that are zero in every band.

    Warping and mosaicking leave such a border, and often no nodata tag to say so.
    """
    black = values[..., 0] == 0
    black[black] = ~values[black].any(axis=-1)
    return black


def _moved(pixels: slice, origin: int) -> slice:
    return slice(pixels.start - origin, pixels.stop - origin)
