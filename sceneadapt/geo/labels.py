"""From shapes on the ground to scenes. The one rule: a scene has the class of its centre.

A point gives the tile around it. A polygon gives a lattice of adjoining tiles whose centres lie in
it, or else one at its innermost point. Where polygons overlap, the smaller one counts. If scenes
may have several labels, the same tiles get theirs from `geo.cover`.
"""

import math
import os
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence

import numpy as np
import shapely

from sceneadapt import progress
from sceneadapt.data.folders import is_image, suffix_of
from sceneadapt.data.label_lists import AS_FOUND, LABELS, Expected, read_lists
from sceneadapt.data.manifests import warn_of_guesses
from sceneadapt.data.scenes import LABELLED_BY, MODEL, SPLITS, Scene, split_named, usual_spellings
from sceneadapt.data.sources import tidied
from sceneadapt.data.tables import heading_key
from sceneadapt.data.windows import Imagery, Window
from sceneadapt.errors import DataError, SettingError, listed, warn
from sceneadapt.geo.cover import label_by_cover
from sceneadapt.geo.grid import choose_tile
from sceneadapt.geo.label_rasters import read_patches
from sceneadapt.geo.vectors import Shapes, file_of, read_shapes
from sceneadapt.spec.inputs import InputSpec, PathLike
from sceneadapt.spec.recipe import DEFAULT_COVER
from sceneadapt.task.targets import class_key

MOST_SCENES = 400  # Of one polygon.
_FAIR_SCENES = 20  # That a polygon may give, however few the rest of its class has.
_TILES = 16, 256  # The least and the most pixels of a tile that the user has not given.
_LABEL_NAMES = ("label", "class", "classname", "category", LABELS)
_NOT_LABELS = ("split", "group", "fid", "shape")


def list_windows(
    labels: PathLike,
    imagery: Imagery,
    column: str | None,
    tile: int | str | None,
    model: InputSpec | None = None,
    any_scale: bool = False,
    any_column: bool = False,
    expected: Expected = AS_FOUND,
    cover: float | None = None,
) -> list[Scene]:
    """Return the scenes of a vector file or a label raster.

    Args:
        labels: The file.
        imagery: What lies under it.
        column: Holds the classes. None finds it.
        tile: As the option. None takes the model's, or else the side of the median polygon.
        model: The input of the model that the scenes are for, if there is one yet.
        any_scale: Accept a tile whose ground is far from that model's.
        any_column: Find the column if the file has no `column`.
        expected: What is known of the labels.
        cover: As the setting. None takes the model's, or else the default.
    """
    path = file_of(labels)
    is_raster = suffix_of(path) not in (".gpkg", ".kmz") and os.path.isfile(path) and is_image(path)
    shapes = read_patches(path, imagery) if is_raster else read_shapes(labels, imagery)
    if is_raster or (
        any_column and heading_key(column or "") not in map(heading_key, shapes.columns)
    ):
        column = None
    if not len((shapes := _confirmed(shapes, path).in_parts()).numbers):
        return []
    names = shapes.columns[column := _label_column(shapes.columns, column, path)]
    lists = read_lists(path, heading_key(column), names, expected)
    geometries = _usable(shapes, names, imagery, path)
    if tile is None and not model:
        sides = np.sqrt(shapely.area(list(geometries.values())))
        tile = int(np.clip(round(np.median(sides)), *_TILES))
    size = choose_tile(imagery.reader, model or InputSpec(), tile, any_scale)
    raster = imagery.reader.raster
    height, width = size
    if height > raster.height or width > raster.width:
        raise SettingError(f"A tile of {height} px is larger than {imagery.name}. Lower --tile.")
    splits, origins = _splits(shapes, path), list(range(len(names)))
    if of_a_run := any(splits) and all(map(str.isdecimal, shapes.columns.get("shape", [""]))):
        origins = list(map(int, shapes.columns["shape"]))
    corners: dict[tuple[int, int], list[int]] = defaultdict(list)
    for i, centres in _without_swamping(_centres(geometries, height, width), names).items():
        for x, y in centres.tolist():  # At an edge the tile moves inwards, as a map's does.
            row = min(max(0, math.floor(y - height / 2 + 0.5)), raster.height - height)
            corners[row, min(max(0, math.floor(x - width / 2 + 0.5)), raster.width - width)] += [i]
    scenes, clashing = [], set()
    for (row, left), owners in corners.items():
        if not lists and len({class_key(names[i]) for i in owners}) > 1:
            clashing.update(owners)
            continue
        number, window = (
            int(shapes.numbers[i := owners[0]]),
            Window(imagery, row, left, height, width),
        )
        name = f"{os.path.basename(path)}#{number}@{row},{left}"
        scene = Scene(name, names[i], splits[i], window=window, shape=origins[i])
        scenes.append(scene.with_labels(lists[i]) if lists else scene)
    if lists and not (of_a_run or LABELLED_BY in shapes.columns):  # Those label whole tiles.
        cover = cover or (model and model.cover) or DEFAULT_COVER
        scenes = label_by_cover(scenes, geometries, lists, cover)
    _name_shapes(path, "give one tile different classes, so it is left out", shapes, clashing)
    hidden = geometries.keys() - {i for owners in corners.values() for i in owners}
    _name_shapes(path, "lie wholly under smaller ones", shapes, () if lists else hidden)
    if not scenes:
        raise DataError(f"The shapes of {path} give no scene.")
    progress.remark(f"{len(geometries):,} shapes give {len(scenes):,} scenes of {height} px")
    return tidied(scenes, path)


def _confirmed(shapes: Shapes, path: str) -> Shapes:
    """Return the shapes without those whose label is only a model's guess."""
    kept = np.array([one.casefold() != MODEL for one in shapes.columns.get(LABELLED_BY, ())])
    if kept.all():
        return shapes
    warn_of_guesses(path, int((~kept).sum()))
    return shapes.take(np.flatnonzero(kept))


def _label_column(columns: Mapping[str, Sequence[str]], wanted: str | None, path: str) -> str:
    """Return the column that the user named, or the only one that could hold classes."""
    values = {name: [one for one in column if one] for name, column in columns.items()}
    if wanted:
        found = [name for name in columns if heading_key(name) == heading_key(wanted)]
        if wanted in columns or len(found) == 1:
            return wanted if wanted in columns else found[0]
        raise SettingError(f"{path} has no column {wanted!r}. It has {listed(columns, 30)}.")
    if len(found := [n for n in columns if heading_key(n) in _LABEL_NAMES and values[n]]) == 1:
        return found[0]
    found = [n for n, one in values.items() if heading_key(n) not in _NOT_LABELS and one]
    if len(found) > 1:  # Classes repeat, where names and measurements do not.
        found = [n for n in found if 1 < len(set(values[n])) <= max(2, len(values[n]) / 2)]
    for name in [n for n in found if all(map(str.isdecimal, values[n]))]:
        same = (len(set(zip(columns[name], columns[n], strict=True))) for n in found if n != name)
        sizes = (len(set(columns[n])) for n in found if n != name)
        if any(a == b == len(set(columns[name])) for a, b in zip(same, sizes, strict=True)):
            found.remove(name)  # These are only the codes of another column's names.
    if len(found) == 1:
        return found[0]
    shown = (f"{n} ({listed(map(repr, dict.fromkeys(values[n])), 3)})" for n in found or columns)
    raise SettingError(
        f"Say which column of {path} holds the classes, with --label-column. It could be: "
        + "".join(f"\n  {one[:160]}" for one in list(shown)[:30] or ["none, for it has no columns"])
    )


def _splits(shapes: Shapes, path: str) -> list[str]:
    given = next(
        (one for name, one in shapes.columns.items() if heading_key(name) == "split"), None
    )
    if wrong := {one for one in given or () if one and not split_named(one)}:
        raise DataError(f"{path} has the split {min(wrong)!r}. Use one of: {listed(SPLITS)}.")
    return [split_named(one) or "" for one in given or [""] * len(shapes.numbers)]


def _usable(
    shapes: Shapes, names: Sequence[str], imagery: Imagery, path: str
) -> dict[int, shapely.Geometry]:
    """Return the labelled shapes' parts on the imagery, by their rows, and name all the rest."""
    height, width = imagery.reader.raster.shape
    given = shapes.geometries
    kinds = shapely.get_dimensions(given)
    invalid = ~shapely.is_valid(given) & (kinds >= 0)
    mended = np.where(
        invalid, shapely.make_valid(given, method="structure", keep_collapsed=False), given
    )
    inside = shapely.intersection(mended, shapely.box(0, 0, width, height))
    faults = {
        "have no label, and are left out": np.equal(names, ""),
        "are empty or are lines, and are left out": shapely.is_empty(mended) | (abs(kinds) == 1),
        "lie off the imagery, and are left out": shapely.is_empty(inside)
        | (shapely.get_dimensions(inside) < kinds),
    }
    kept = np.ones(len(given), bool)
    for fault, rows in faults.items():
        if not (kept & ~rows).any():
            raise DataError(
                f"All shapes of {path} {fault.partition(', and')[0]}. Check that they belong on "
                f"{imagery.name}, that both name the right CRS, and that x comes before y."
            )
        _name_shapes(path, fault, shapes, np.flatnonzero(kept & rows).tolist())
        kept &= ~rows
    _name_shapes(
        path, "are invalid, and are mended", shapes, np.flatnonzero(kept & invalid).tolist()
    )
    return {i: inside[i] for i in np.flatnonzero(kept).tolist()}


def _name_shapes(path: str, fault: str, shapes: Shapes, rows: Collection[int]) -> None:
    if rows:
        numbers = listed(map(str, np.unique(shapes.numbers[list(rows)])))
        warn(f"{len(rows):,} shapes of {path} {fault}. Their ids are {numbers}.")


def _centres(
    geometries: Mapping[int, shapely.Geometry], height: int, width: int
) -> Iterator[tuple[int, np.ndarray]]:
    """Yield each shape's row, and the x and y of the centres of its tiles as `[n, 2]`."""
    tree = shapely.STRtree(every := np.array(list(geometries.values())))
    areas = shapely.area(every)
    for (i, geometry), area in zip(geometries.items(), areas, strict=True):
        if not area:
            yield i, shapely.get_coordinates(geometry)
            continue
        near = tree.query(geometry, "intersects")
        smaller = every[near[(areas[near] > 0) & (areas[near] < area * (1 - 1e-6))]]
        if (own := geometry - shapely.union_all(smaller) if len(smaller) else geometry).area < 1e-6:
            continue
        steps = np.array([width, height]) * max(
            1, math.sqrt(own.area / height / width / MOST_SCENES)
        )
        low, high = np.reshape(own.bounds, (2, 2))
        counts = np.maximum(1, np.round((high - low) / steps)).astype(int)
        lattice = np.indices(counts).reshape(2, -1).T - (counts - 1) / 2
        lattice = (low + high) / 2 + lattice * steps
        if len(lattice := lattice[shapely.contains_xy(own, lattice)]):
            yield i, lattice
        else:
            yield i, shapely.get_coordinates(shapely.maximum_inscribed_circle(own, 0.5))[:1]


def _without_swamping(
    centres: Iterator[tuple[int, np.ndarray]], names: Sequence[str]
) -> dict[int, np.ndarray]:
    """Thin a polygon's tiles until they are no more than those of the rest of its class."""
    found, totals = dict(centres), Counter[str]()
    usual = usual_spellings(names)
    for i, own in found.items():
        totals[usual[names[i]]] += len(own)
    for i, own in found.items():
        rest = totals[usual[names[i]]] - len(own)
        most = min(max(_FAIR_SCENES, rest or MOST_SCENES), MOST_SCENES)
        found[i] = own[np.linspace(0, len(own), min(most, len(own)), endpoint=False).astype(int)]
    return found
