"""A map and the imagery under it, small enough to draw."""

import functools
import math
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from sceneadapt.data.rasters import open_raster
from sceneadapt.geo.map_bands import Layer, MapBands
from sceneadapt.geo.mapping import Mapper
from sceneadapt.reports.pictures import natural

# Sides that keep a page under 10 MB even if the imagery and the map are both noise.
_MOST_PIXELS, _MOST_CELLS = 2200, 1024
_MOST_VALUES = 40_000_000  # Read for the picture, over all bands.


@dataclass(frozen=True)
class MapView:
    """The imagery and the cells, each stretched over the same `size` of the source's pixels.

    Attributes:
        picture: Uint8 RGB of the imagery.
        layers: Of `[rows, columns]` cells: at least one, and the fullest first.
        overlaid: Whether a cell may show in several of them.
        thinning: One cell in this many along a side is shown.
        size: The width and the height of the picture in the source's pixels.
        cells_size: Those of the cells, which may reach past the raster's edge.
        to_ground: `[2, 2]`, from columns and rows to east and south.
        in_metres: Whether those are metres. Otherwise they are pixels.
    """

    picture: np.ndarray
    layers: list[Layer]
    overlaid: bool
    thinning: int
    size: tuple[int, int]
    cells_size: tuple[int, int]
    to_ground: np.ndarray
    in_metres: bool


def view_map(scene_map: Path, mapper: Mapper, bands: MapBands) -> MapView:
    """Read a finished map and its imagery."""
    imagery, (down, across) = mapper.imagery, mapper.grid
    source = imagery.reader.raster
    with open_raster(scene_map) as raster:
        thinning = math.ceil(max(raster.shape) / _MOST_CELLS * max(1, raster.count / 3) ** 0.5)
        shape = tuple(math.ceil(side / thinning) for side in raster.shape)
        layers = list(bands.layers(functools.partial(raster.read, out_shape=shape)))
    counts = [np.count_nonzero(places < len(bands.legend.names)) for places, _ in layers]
    fullest = np.argsort(np.negative(counts), kind="stable")[: max(1, np.count_nonzero(counts))]
    width, height = (axis.pixels.stop - axis.first for axis in (across, down))
    most = min(_MOST_PIXELS, math.sqrt(_MOST_VALUES / source.count))
    step = max(math.ceil(max(width, height) / most), mapper.step(bands.spec.input))
    decoded = imagery.read(down.pixels, across.pixels, step)
    size = imagery.place and imagery.place.pixel_size(
        down.first + height / 2, across.first + width / 2
    )
    to_ground = np.eye(2)
    if size:
        to_ground = np.reshape(source.transform, (3, 3))[:2, :2] * [[1], [-1]]
        to_ground = to_ground / np.linalg.norm(to_ground, axis=0) * (size[1], size[0])
    return MapView(
        natural(decoded, mapper.reading.bands),
        [layers[i] for i in fullest],
        len(layers) > 1,
        thinning,
        (width, height),
        (across.cells * across.stride, down.cells * down.stride),
        to_ground,
        bool(size),
    )
