"""Several labels from shapes: a scene takes every class that covers enough of it."""

from collections import defaultdict
from collections.abc import Mapping, Sequence

import numpy as np
import shapely

from sceneadapt.data.scenes import Scene, class_names, usual_spellings
from sceneadapt.errors import listed, warn


def label_by_cover(
    scenes: Sequence[Scene],
    geometries: Mapping[int, shapely.Geometry],
    labels: Sequence[Sequence[str]],
    percent: float,
) -> list[Scene]:
    """Return windows with the classes of the points in them, and of polygons that cover enough.

    Args:
        scenes: The windows.
        geometries: The shapes in the imagery's pixels, by their rows.
        labels: The classes of each row.
        percent: Of a window, which a class's polygons must cover together.
    """
    rows, every = list(geometries), np.array(list(geometries.values()))
    usual = usual_spellings(name for row in rows for name in labels[row])
    tree, found = shapely.STRtree(every), []
    for scene in scenes:
        w = scene.window
        assert w
        bounds, by_class = (
            (w.column, w.row, w.column + w.width, w.row + w.height),
            defaultdict(list),
        )
        near = tree.query(box := shapely.box(*bounds), "intersects")
        for i, part in zip(near, shapely.intersection(every[near], box), strict=True):
            for name in labels[rows[i]]:
                by_class[usual[name]].append(part if every[i].area else box)
        least = percent / 100 * box.area * (1 - 1e-6)
        covering = (name for name, own in by_class.items() if shapely.union_all(own).area >= least)
        found.append(scene.with_labels(covering))
    if lost := sorted(set(usual.values()) - set(class_names(found))):
        warn(
            f"No scene is {percent:g}% covered by {listed(lost)}, so none has those labels. Lower "
            "--tile, or `cover` in a recipe."
        )
    return found
