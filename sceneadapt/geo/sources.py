"""Labelled scenes from any kind of data: files, shapes on imagery, or images in memory."""

import functools
import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, TypeAlias

from sceneadapt.data.folders import Walk
from sceneadapt.data.inputs import list_images
from sceneadapt.data.label_lists import AS_FOUND, Expected, read_lists
from sceneadapt.data.scenes import LEAVE_OUT, Scene, class_names
from sceneadapt.data.sources import list_scenes, tidied
from sceneadapt.errors import DataError, SettingError
from sceneadapt.spec.inputs import InputSpec, PathLike
from sceneadapt.task.targets import class_key

# A folder, a table or a file of shapes; several of those; or, with `labels`, images.
Labelled: TypeAlias = Any


def list_labelled(
    data: Labelled,
    options: Mapping[str, Any],
    model: InputSpec | None = None,
    walk: Walk | None = None,
    expected: Expected = AS_FOUND,
) -> list[Scene]:
    """List DATA. A later source adds scenes, and corrects the labels of those listed before.

    Args:
        data: The sources.
        options: A public function's `labels`, `imagery`, `label_column`, `tile`, `any_scale`,
            `multilabel` and `cover`.
        model: The input of the model that the scenes are for, if there is one yet.
        walk: Keeps the files that are passed over.
        expected: What that model expects of the labels.
    """
    if options.get("multilabel") is not None:
        expected = expected._replace(multilabel=options["multilabel"])
    if options.get("labels") is not None:
        return _with_labels(list(list_images(data)), options["labels"], expected)
    sources = source_paths(data)
    column, tile = options.get("label_column"), options.get("tile")
    if not options.get("imagery"):
        parts = [list_scenes(sources[0], walk, expected)]
        parts += [list_scenes(one, walk, _after(parts[0], expected)) for one in sources[1:]]
        if column or tile or options.get("cover"):
            raise SettingError(
                "--label-column, --tile and cover are for shapes. Give --imagery as well."
            )
    else:
        from sceneadapt.geo.imagery import open_imagery  # Folders of pictures need no GDAL.
        from sceneadapt.geo.labels import list_windows

        read = functools.partial(
            list_windows,
            imagery=open_imagery(options["imagery"], sources),
            column=column,
            model=model,
            any_scale=options.get("any_scale", False),
            cover=options.get("cover"),
        )
        parts = [read(sources[0], tile=tile, expected=expected)]
        for one in sources[1:]:
            tile = tile or next((s.window.height for s in parts[0] if s.window), None)
            more = read(one, tile=tile, any_column=True, expected=_after(parts[0], expected))
            first = 1 + max((s.shape or 0 for part in parts for s in part), default=0)
            parts.append([replace(s, shape=first + (s.shape or 0)) for s in more])
    if not (scenes := [scene for scene in _corrected(parts) if scene.label != LEAVE_OUT]):
        raise DataError(f"{sources[0]} has no scene with a label that a person has confirmed.")
    return tidied(scenes, sources[0])


def _after(first: Sequence[Scene], expected: Expected) -> Expected:
    """Return what the first source leads one to expect of the others."""
    multilabel = any(scene.multilabel for scene in first) or expected.multilabel
    return Expected(multilabel, (*expected.classes, *class_names(first)), expected.asks)


def source_paths(data: Labelled) -> list[PathLike]:
    """Return DATA as a list of its sources."""
    sources = list(data) if isinstance(data, list | tuple) else [data]
    if not sources or not all(isinstance(one, str | os.PathLike) for one in sources):
        raise SettingError("data must be one or more paths. Images in memory need `labels` too.")
    return sources


def _corrected(parts: Sequence[Sequence[Scene]]) -> list[Scene]:
    def key(scene: Scene) -> object:
        return scene.window or os.path.realpath(scene.path)

    scenes = list(parts[0])
    for part in parts[1:]:
        labels, known = {key(one): one for one in part}, list(map(key, scenes))
        scenes = [
            replace(s, label=labels[k].label, multilabel=labels[k].multilabel) if k in labels else s
            for s, k in zip(scenes, known, strict=True)
        ]
        fresh = labels.keys() - known
        new = [replace(scene, added=True) for scene in part if key(scene) in fresh]
        scenes = [*_not_redrawn(scenes, new), *new]
    return scenes


def _not_redrawn(earlier: Sequence[Scene], later: Sequence[Scene]) -> Sequence[Scene]:
    """Return the earlier scenes, but for windows centred in a later one of another class."""
    if not (earlier and later and later[0].window):
        return earlier
    from scipy.spatial import KDTree

    old, new = ([s.window.in_tiles for s in some if s.window] for some in (earlier, later))
    distances, nearest = KDTree(new).query(old, p=float("inf"))
    return [
        scene
        for scene, distance, i in zip(earlier, distances, nearest, strict=True)
        if distance > 0.5 or class_key(scene.label) == class_key(later[i].label)
    ]


def _with_labels(scenes: Sequence[Scene], labels: Sequence[Any], expected: Expected) -> list[Scene]:
    """Label images by a name for each, a list of names for each, or rows of 0 and 1."""
    if len(scenes) != len(labels) or not scenes:
        raise DataError(f"There are {len(scenes):,} images but {len(labels):,} labels.")
    scenes = [replace(s, path=s.path or f"image {number}") for number, s in enumerate(scenes)]
    if all(isinstance(one, str | int) for one in labels):
        lists = read_lists("labels", "label", list(map(str, labels)), expected)
    else:
        lists = [
            [str(one)] if isinstance(one, str | int) else list(map(str, one)) for one in labels
        ]
        if len(set(map(len, lists))) == 1 < len(lists[0]) and set().union(*lists) <= {"0", "1"}:
            lists = [[str(n) for n, mark in enumerate(row) if mark == "1"] for row in lists]
        if not expected.multilabel and set(map(len, lists)) == {1}:
            labels, lists = [name for (name,) in lists], None
    if lists is None:
        named = [replace(s, label=str(one)) for s, one in zip(scenes, labels, strict=True)]
    else:
        named = [scene.with_labels(one) for scene, one in zip(scenes, lists, strict=True)]
    return tidied(named, "labels")
