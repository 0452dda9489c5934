"""A picture of a scene map, with its legend."""

import math
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from matplotlib.colors import ListedColormap
from matplotlib.patches import Patch
from matplotlib.transforms import Affine2D

from sceneadapt.data.rasters import open_raster, place_of
from sceneadapt.geo.legend import Legend
from sceneadapt.geo.scene_map import AreaRow
from sceneadapt.reports.drawing import drawing, shortened

_MOST_CELLS, _MOST_NAMED, _A_COLUMN = 1000, 60, 30


def draw_map(path: Path, scene_map: Path, legend: Legend, areas: Sequence[AreaRow]) -> None:
    """Write a PNG of the class band, north up. Cells without data are left blank."""
    with open_raster(scene_map) as raster:
        step = math.ceil(max(raster.shape) / _MOST_CELLS)
        shape = tuple(math.ceil(side / step) for side in raster.shape)
        places = legend.places(raster.read(1, out_shape=shape))
        values = np.ma.masked_equal(places, len(legend.values))
        a, b, _, d, e, _ = raster.transform[:6]
        place, (height, width) = place_of(raster), raster.shape
        if not place and e > 0:  # A plain picture's rows run downwards.
            e = -e
        size = place and raster.crs.is_geographic and place.pixel_size(height / 2, width / 2)
        # A degree of longitude is shorter than one of latitude.
        aspect = size[0] / size[1] * math.hypot(a, d) / math.hypot(b, e) if size else 1
    on_ground = Affine2D.from_values(a, d, b, e, 0, 0)
    corners = on_ground.transform([(0, 0), (width, 0), (0, height), (width, height)])
    colours = legend.colours
    with drawing(10, 7) as figure:
        axes = figure.subplots()
        axes.imshow(
            values,
            ListedColormap(colours),
            vmin=-0.5,
            vmax=len(colours) - 0.5,
            interpolation="nearest",
            extent=(0, width, height, 0),
            transform=on_ground + axes.transData,
        )
        (left, bottom), (right, top) = corners.min(axis=0), corners.max(axis=0)
        axes.set(xlim=(left, right), ylim=(bottom, top), aspect=aspect)
        axes.set_axis_off()
        if named := areas[:_MOST_NAMED]:
            figure.legend(
                [Patch(color=colours[legend.places(value)]) for value, *_ in named],
                [f"{share:.1%}  {shortened(name)}" for _, name, _, share, _ in named],
                loc="outside right center",
                ncols=math.ceil(len(named) / _A_COLUMN),
                frameon=False,
            )
        figure.savefig(path, dpi=100)
