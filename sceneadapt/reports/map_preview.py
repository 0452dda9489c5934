"""A picture of a scene map beside its imagery, with a legend."""

import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.colors import to_rgba_array
from matplotlib.patches import Patch
from matplotlib.transforms import Affine2D

from sceneadapt.geo.areas import AreaRow
from sceneadapt.geo.legend import Legend
from sceneadapt.reports.drawing import drawing, shortened
from sceneadapt.reports.map_view import MapView
from sceneadapt.reports.pictures import shrunk

_MOST_NAMED, _A_COLUMN = 60, 30
_OPACITY, _MOST_LAYERS, _A_ROW = 0.7, 11, 4


def draw_map(path: Path, view: MapView, legend: Legend, areas: Sequence[AreaRow]) -> None:
    """Write a PNG of the imagery, and of each layer of classes over it, north up."""
    on_ground = Affine2D.from_values(*view.to_ground.T.ravel(), 0, 0)  # type: ignore[call-arg]
    corners = on_ground.transform(np.array([(0, 0), (1, 0), (0, 1), (1, 1)]) * view.size)
    (left, top), (right, bottom) = corners.min(axis=0), corners.max(axis=0)
    colours = np.vstack([to_rgba_array(legend.colours, _OPACITY), np.zeros(4)])
    picture, layers = (shrunk(view.picture, 1000), view.size), view.layers[:_MOST_LAYERS]
    panels = [[picture], *([picture, (colours[places], view.cells_size)] for places, _ in layers)]
    shape, named = float(np.clip((bottom - top) / (right - left), 0.3, 2)), areas[:_MOST_NAMED]
    columns = min(len(panels), _A_ROW) // (2 if shape < 0.7 else 1)
    rows, width = math.ceil(len(panels) / columns), 8 if columns == 1 else 10
    height = max(
        rows * (width / columns * shape + 0.3 * view.overlaid),
        0.23 * min(len(named), _A_COLUMN) + 0.3,
    )
    with drawing(width + 2.5, height) as figure:
        for number, panel in enumerate(panels):
            axes = figure.add_subplot(rows, columns, number + 1)
            for image, (across, down) in panel:
                place: Any = {
                    "extent": (0, across, down, 0),
                    "transform": on_ground + axes.transData,
                }
                axes.imshow(
                    image, interpolation="auto" if image.shape[2] == 3 else "nearest", **place
                )
            axes.set(xlim=(left, right), ylim=(bottom, top), aspect=1)
            axes.set_axis_off()
            if number and view.overlaid:
                axes.set_title(shortened((*legend.names, "")[layers[number - 1].places.min()]))
        if named:
            figure.legend(
                [Patch(color=legend.colours[legend.places(value)]) for value, *_ in named],
                [f"{share:.1%}  {shortened(name)}" for _, name, _, share, _ in named],
                loc="outside right center",
                ncols=math.ceil(len(named) / _A_COLUMN),
                frameon=False,
            )
        figure.savefig(path, dpi=100)
