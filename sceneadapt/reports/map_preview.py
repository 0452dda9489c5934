"""A picture of a scene map, with its legend."""

import math
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from matplotlib.colors import ListedColormap
from matplotlib.patches import Patch

from sceneadapt.data.rasters import open_raster
from sceneadapt.geo.scene_map import AreaRow, class_colours
from sceneadapt.reports.drawing import drawing, shortened

_MOST_CELLS, _MOST_NAMED, _A_COLUMN = 1000, 60, 30


def draw_map(path: Path, scene_map: Path, classes: int, areas: Sequence[AreaRow]) -> None:
    """Write a PNG of the map's class band. Cells without data are left blank."""
    with open_raster(scene_map) as raster:
        step = math.ceil(max(raster.shape) / _MOST_CELLS)
        shape = tuple(math.ceil(side / step) for side in raster.shape)
        values = np.ma.masked_equal(raster.read(1, out_shape=shape), raster.nodata)
    colours = class_colours(classes)
    with drawing(10, 7) as figure:
        axes = figure.subplots()
        axes.imshow(
            values, ListedColormap(colours), vmin=-0.5, vmax=classes - 0.5, interpolation="nearest"
        )
        axes.set_axis_off()
        if named := areas[:_MOST_NAMED]:
            figure.legend(
                [Patch(color=colours[value]) for value, *_ in named],
                [f"{share:.1%}  {shortened(name)}" for _, name, _, share, _ in named],
                loc="outside right center",
                ncols=math.ceil(len(named) / _A_COLUMN),
                frameon=False,
            )
        figure.savefig(path, dpi=100)
