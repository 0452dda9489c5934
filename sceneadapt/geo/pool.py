"""A raster as a pool of tiles to label."""

import math
import os
from collections.abc import Sequence

from sceneadapt.data.rasters import open_raster, place_of
from sceneadapt.data.scenes import Scene
from sceneadapt.data.windows import Imagery, Window
from sceneadapt.errors import DataError, ImageError
from sceneadapt.geo.grid import Axis, choose_tile
from sceneadapt.spec.inputs import InputSpec

MOST_TILES = 50_000  # Of a larger raster, tiles are taken at even steps.
_LARGE = 2  # A raster of this many scenes a side is no scene.


def is_large_raster(scene: Scene, input_spec: InputSpec) -> bool:
    """Return whether a file is imagery to cut into tiles, rather than one scene."""
    try:
        with open_raster(scene.files[0]) as raster:
            place, (height, width) = place_of(raster), raster.shape
    except (ImageError, IndexError):
        return False
    if not (footprint := place and place.footprint(height, width)):
        return False
    if input_spec.ground_metres:
        return footprint.side >= _LARGE * input_spec.ground_metres
    return math.sqrt(height * width) >= _LARGE * (input_spec.source_side or input_spec.size)


def list_tiles(
    imagery: Imagery, input_spec: InputSpec, tile: int | str | None, any_scale: bool
) -> Sequence[Scene]:
    """Return the imagery's tiles, side by side, in the order in which they are read fastest."""
    if not (imagery.place and imagery.place.is_on_earth):
        raise DataError(f"{imagery.name} has no longitude and latitude to name its tiles by.")
    sides = choose_tile(imagery.reader, input_spec, tile, any_scale)
    down, across = (Axis(a, b, b) for a, b in zip(imagery.reader.raster.shape, sides, strict=True))
    step = math.ceil(math.sqrt(down.cells * across.cells / MOST_TILES))
    rows, columns = (
        [axis.tile_of(i) for i in range(0, axis.cells, step)] for axis in (down, across)
    )
    name = os.path.basename(imagery.name.rstrip(os.sep))
    scenes = (
        Scene(
            f"{name}@{row.start},{column.start}",
            window=Window(
                imagery, row.start, column.start, row.stop - row.start, column.stop - column.start
            ),
        )
        for row in rows
        for column in columns
    )
    return sorted(scenes, key=lambda scene: scene.reading_order)
