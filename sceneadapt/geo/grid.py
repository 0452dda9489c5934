"""Where a raster's cells and tiles lie."""

import itertools
import math
import re
from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from sceneadapt.data.ground import scale_mismatch
from sceneadapt.data.rasters import RasterReader, place_of
from sceneadapt.errors import SettingError, warn
from sceneadapt.spec.inputs import InputSpec

MAX_TILE_VALUES = 50_000_000
MAX_CELLS = 100_000_000
MAX_OVERLAP = 32  # Tiles a side that may cover one cell.
_SQUARE_ENOUGH = 0.02


@dataclass(frozen=True)
class Axis:
    """Cells of `stride` pixels along one side of a raster, each with a tile centred on it.

    A tile that would cross the raster's edge is moved inside, so it holds only real pixels.
    """

    length: int
    tile: int
    stride: int

    @property
    def cells(self) -> int:
        """How many cells there are."""
        return math.ceil(self.length / self.stride)

    def cell(self, index: int, origin: int = 0) -> slice:
        """Return a cell's pixels, counted from `origin`."""
        return slice(
            index * self.stride - origin, min((index + 1) * self.stride, self.length) - origin
        )

    def tile_of(self, index: int, origin: int = 0) -> slice:
        """Return the pixels of a cell's tile, counted from `origin`."""
        start = max(
            0, min(index * self.stride - (self.tile - self.stride) // 2, self.length - self.tile)
        )
        return slice(start - origin, min(start + self.tile, self.length) - origin)

    @property
    def overlaps(self) -> np.ndarray:
        """The share of a cell's side that each tile around it covers, its own in the middle."""
        reach = math.ceil((self.tile - self.stride) / 2 / self.stride)
        distances = abs(np.arange(-reach, reach + 1))
        return np.minimum((self.tile / self.stride + 1) / 2 - distances, 1).astype(np.float32)


class Grid(NamedTuple):
    """A raster's rows and columns of cells."""

    down: Axis
    across: Axis


def choose_grid(
    source: RasterReader,
    input_spec: InputSpec,
    tile: int | str | None,
    stride: int | str | None,
    any_scale: bool,
) -> Grid:
    """Return the grid for the options of those names.

    Tiles are square on the ground if they are in metres or the CRS is geographic.
    By default a tile covers the ground that a training image did, or failing that has as many
    pixels, and tiles do not overlap.
    """
    height, width = source.raster.shape
    place = place_of(source.raster)
    size = place.pixel_size(height / 2, width / 2) if place else None
    down, across = size[:2] if size else (0.0, 0.0)
    if tile is None and size and input_spec.ground_metres:
        tile = f"{input_spec.ground_metres}m"
    elif tile is None:
        tile = input_spec.source_side or input_spec.size
        if size:
            warn(
                f"A tile of {tile} px covers {tile * down:,.0f} m here. The model does not know "
                "what ground its training images covered: if it was another, give it as --tile."
            )
    exact = _in_pixels("--tile", tile, down, source.name)
    if size and not any_scale and (problem := scale_mismatch(exact * down, exact, input_spec)):
        fits = f"--tile {input_spec.ground_metres:.0f}m"
        raise SettingError(
            f"A tile of {source.name} {problem}. Use {fits} on imagery as fine as the model's, or "
            "pass --any-scale to map it all the same."
        )
    rows = (
        round(exact),
        round(exact if stride is None else _in_pixels("--stride", stride, down, source.name)),
    )
    on_ground = size and (source.raster.crs.is_geographic or "m" in str(tile).casefold())
    stretch = down / across if on_ground and abs(down / across - 1) > _SQUARE_ENOUGH else 1
    grid = Grid(Axis(height, *rows), Axis(width, *(max(1, round(one * stretch)) for one in rows)))
    _require_usable(grid, source.raster.count)
    return grid


def _in_pixels(option: str, length: int | str, pixel_metres: float, name: str) -> float:
    found = re.fullmatch(
        r"(\d{1,9}) ?(?:px)?|(\d{1,9}(?:\.\d*)?) ?(k?)m", str(length).strip().casefold()
    )
    if not found:
        raise SettingError(
            f"{option} is {length!r}. Give pixels such as 256, or metres such as 77m."
        )
    if found[1]:
        return int(found[1])
    if not pixel_metres:
        raise SettingError(f"{name} is not placed on the ground, so give {option} in pixels.")
    return float(found[2]) * (1000 if found[3] else 1) / pixel_metres


def _require_usable(grid: Grid, bands: int) -> None:
    tile, stride = grid.down.tile, grid.down.stride
    if (
        tile < 1
        or bands * math.prod(min(axis.tile, axis.length) for axis in grid) > MAX_TILE_VALUES
    ):
        raise SettingError(
            f"A tile of {tile} px cannot be used. Give --tile from 1 to "
            f"{int((MAX_TILE_VALUES / bands) ** 0.5)} px."
        )
    if not tile / MAX_OVERLAP <= stride <= tile:
        raise SettingError(
            f"--stride is {stride} px, but must be from {math.ceil(tile / MAX_OVERLAP)} to the "
            f"tile's {tile} px."
        )
    if (cells := grid.down.cells * grid.across.cells) > MAX_CELLS:
        raise SettingError(
            f"The map would have {cells:,} cells, over the limit of {MAX_CELLS:,}. Raise --stride, "
            "or map the raster in parts."
        )


def summed(rows: Iterable[np.ndarray], grid: Grid) -> Iterator[np.ndarray]:
    """Yield each row of cells' sum of tiles, each weighted by how much of the cell it covers.

    Args:
        rows: Each row of tiles' values, `[columns, values]`. Only a few are held at a time.
        grid: Where they lie.
    """
    overlaps = grid.down.overlaps
    reach = len(overlaps) // 2
    near: deque[np.ndarray | float] = deque([0.0] * reach, maxlen=len(overlaps))
    across: Iterable[np.ndarray | float] = (_along(row, grid.across.overlaps) for row in rows)
    for row in itertools.chain(across, list(near)):
        near.append(row)
        if len(near) == len(overlaps):
            yield np.asarray(sum(weight * one for weight, one in zip(overlaps, near, strict=True)))


def _along(row: np.ndarray, overlaps: np.ndarray) -> np.ndarray:
    reach = len(overlaps) // 2
    padded = np.pad(row, ((reach, reach), (0, 0)))
    return sliding_window_view(padded, len(overlaps), axis=0) @ overlaps
