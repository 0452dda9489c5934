"""Where a raster's cells and tiles lie."""

import itertools
import math
import re
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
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
_ENOUGH_CELLS = 256  # Along a map's longer side.


@dataclass(frozen=True)
class Axis:
    """Cells of `stride` pixels along one side of a raster, each with a tile centred on it.

    A tile that would cross the raster's edge is moved inside, so it holds only real pixels. The
    cells lie between `first` and `last`, which are counted in pixels.
    """

    length: int
    tile: int
    stride: int
    first: int = 0
    last: int | None = None

    @property
    def cells(self) -> int:
        """How many cells there are."""
        return math.ceil(((self.last or self.length) - self.first) / self.stride)

    @property
    def pixels(self) -> slice:
        """The pixels of all of them."""
        return slice(self.first, self.cell(self.cells - 1).stop)

    @property
    def sides(self) -> np.ndarray:
        """Each cell's side. One at the edge counts only what lies inside the raster."""
        return np.minimum(
            self.stride, self.length - self.first - self.stride * np.arange(self.cells)
        )

    def cell(self, index: int, origin: int = 0) -> slice:
        """Return a cell's pixels, counted from `origin`."""
        start = self.first + index * self.stride
        return slice(start - origin, min(start + self.stride, self.length) - origin)

    def tile_of(self, index: int, origin: int = 0) -> slice:
        """Return the pixels of a cell's tile, counted from `origin`."""
        start = self.first + index * self.stride - (self.tile - self.stride) // 2
        start = max(0, min(start, self.length - self.tile))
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


def choose_tile(
    source: RasterReader, input_spec: InputSpec, tile: int | str | None, any_scale: bool
) -> tuple[int, int]:
    """Return a tile's height and width in pixels, for the options of those names.

    It is square on the ground if it is in metres or the CRS is geographic. By default it covers the
    ground that a training image did, or failing that has as many pixels.
    """
    height, width = source.raster.shape
    size = _pixel_size(source)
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
            "pass --any-scale to use it all the same."
        )
    on_ground = size and (source.raster.crs.is_geographic or "m" in str(tile).casefold())
    stretch = down / across if on_ground and abs(down / across - 1) > _SQUARE_ENOUGH else 1
    rows, columns, bands = round(exact), max(1, round(round(exact) * stretch)), source.raster.count
    if rows < 1 or bands * min(rows, height) * min(columns, width) > MAX_TILE_VALUES:
        raise SettingError(
            f"A tile of {rows} px cannot be used. Give --tile from 1 to "
            f"{int((MAX_TILE_VALUES / bands) ** 0.5)} px."
        )
    return rows, columns


def choose_grid(
    source: RasterReader,
    tile: tuple[int, int],
    stride: int | str | None,
    bounds: Sequence[float] | None,
) -> Grid:
    """Return the cells of a map. `bounds` are an area's left, top, right and bottom in pixels.

    By default a cell is a tile's side, or a half or a quarter of it where that would leave the map
    too coarse to show a river. So only a small map costs more than its tiles would side by side.
    """
    (height, width), (rows, columns) = source.raster.shape, tile
    left, top, right, bottom = bounds or (0, 0, width, height)
    if stride is None:
        tiles = max((bottom - top) / rows, (right - left) / columns)
        step = max(1, round(rows / next((n for n in (1, 2) if n * tiles >= _ENOUGH_CELLS), 4)))
    else:
        step = round(_in_pixels("--stride", stride, (_pixel_size(source) or [0])[0], source.name))
    if not rows / MAX_OVERLAP <= step <= rows:
        raise SettingError(
            f"--stride is {step} px, but must be from {math.ceil(rows / MAX_OVERLAP)} to the "
            f"tile's {rows} px."
        )
    across = min(columns, max(1, round(step * columns / rows)))
    grid = Grid(
        Axis(height, rows, step, int(top // step * step), math.ceil(bottom)),
        Axis(width, columns, across, int(left // across * across), math.ceil(right)),
    )
    if (cells := grid.down.cells * grid.across.cells) > MAX_CELLS:
        raise SettingError(
            f"The map would have {cells:,} cells, over the limit of {MAX_CELLS:,}. Raise --stride, "
            "or map the raster in parts with --aoi."
        )
    return grid


def _pixel_size(source: RasterReader) -> tuple[float, float, float] | None:
    place, (height, width) = place_of(source.raster), source.raster.shape
    return place.pixel_size(height / 2, width / 2) if place else None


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
