"""A map and the imagery under it, small enough to draw."""

import math
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from sceneadapt.data.rasters import open_raster
from sceneadapt.data.windows import Imagery
from sceneadapt.geo.grid import Grid
from sceneadapt.geo.legend import Legend
from sceneadapt.reports.pictures import natural
from sceneadapt.spec.inputs import Reading

# Sides that keep a page under 10 MB even if the imagery and the map are both noise.
_MOST_PIXELS, _MOST_CELLS = 2200, 1024
_MOST_VALUES = 40_000_000  # Read for the picture, over all bands.


@dataclass(frozen=True)
class MapView:
    """Both layers, each stretched over the same `size` of the source's pixels.

    Attributes:
        picture: Uint8 RGB of the imagery.
        places: Int `[rows, columns]`, from `Legend.places`.
        confidences: Those cells', in percent.
        thinning: One cell in this many along a side is shown.
        size: The width and the height of the picture in the source's pixels.
        cells_size: Those of the cells, which may reach past the raster's edge.
        to_ground: `[2, 2]`, from columns and rows to east and south.
        in_metres: Whether those are metres. Otherwise they are pixels.
    """

    picture: np.ndarray
    places: np.ndarray
    confidences: np.ndarray
    thinning: int
    size: tuple[int, int]
    cells_size: tuple[int, int]
    to_ground: np.ndarray
    in_metres: bool


def view_map(
    scene_map: Path, imagery: Imagery, grid: Grid, legend: Legend, reading: Reading
) -> MapView:
    """Read a finished map and its imagery."""
    (down, across), source = grid, imagery.reader.raster
    with open_raster(scene_map) as raster:
        thinning = math.ceil(max(raster.shape) / _MOST_CELLS)
        shape = 2, *(math.ceil(side / thinning) for side in raster.shape)
        classes, confidences = raster.read((1, 2), out_shape=shape)
    width, height = (axis.pixels.stop - axis.first for axis in (across, down))
    most = min(_MOST_PIXELS, math.sqrt(_MOST_VALUES / source.count))
    decoded = imagery.read(down.pixels, across.pixels, math.ceil(max(width, height) / most))
    size = imagery.place and imagery.place.pixel_size(
        down.first + height / 2, across.first + width / 2
    )
    to_ground = np.eye(2)
    if size:
        to_ground = np.reshape(source.transform, (3, 3))[:2, :2] * [[1], [-1]]
        to_ground = to_ground / np.linalg.norm(to_ground, axis=0) * (size[1], size[0])
    return MapView(
        natural(decoded, reading.bands),
        legend.places(classes),
        confidences,
        thinning,
        (width, height),
        (across.cells * across.stride, down.cells * down.stride),
        to_ground,
        bool(size),
    )
