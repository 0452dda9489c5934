"""Labelled scenes from any kind of data: files, shapes on imagery, or images in memory."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, TypeAlias

from sceneadapt.data.folders import Walk
from sceneadapt.data.inputs import list_images
from sceneadapt.data.scenes import LEAVE_OUT, Scene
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
) -> list[Scene]:
    """List DATA. A later source adds scenes, and corrects the labels of those listed before.

    Args:
        data: The sources.
        options: A public function's `labels`, `imagery`, `label_column`, `tile` and `any_scale`.
        model: The input of the model that the scenes are for, if there is one yet.
        walk: Keeps the files that are passed over.
    """
    if options.get("labels") is not None:
        return _with_labels(list(list_images(data)), options["labels"])
    sources = source_paths(data)
    column, tile = options.get("label_column"), options.get("tile")
    if not options.get("imagery"):
        parts = [list_scenes(one, walk) for one in sources]
        if column or tile:
            raise SettingError("--label-column and --tile are for shapes. Give --imagery as well.")
    else:
        from sceneadapt.geo.imagery import open_imagery  # Folders of pictures need no GDAL.
        from sceneadapt.geo.labels import list_windows

        imagery, any_scale = (
            open_imagery(options["imagery"], sources),
            options.get("any_scale", False),
        )
        parts = [list_windows(sources[0], imagery, column, tile, model, any_scale)]
        for one in sources[1:]:
            tile = tile or next((s.window.height for s in parts[0] if s.window), None)
            more = list_windows(one, imagery, column, tile, model, any_scale, any_column=True)
            first = 1 + max((s.shape or 0 for part in parts for s in part), default=0)
            parts.append([replace(s, shape=first + (s.shape or 0)) for s in more])
    if not (scenes := [scene for scene in _corrected(parts) if scene.label != LEAVE_OUT]):
        raise DataError(f"{sources[0]} has no scene with a label that a person has confirmed.")
    return tidied(scenes, sources[0])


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
        labels, known = {key(one): one.label for one in part}, list(map(key, scenes))
        scenes = [
            replace(s, label=labels.get(k, s.label)) for s, k in zip(scenes, known, strict=True)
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


def _with_labels(scenes: Sequence[Scene], labels: Sequence[object]) -> list[Scene]:
    if len(scenes) != len(labels) or not scenes:
        raise DataError(f"There are {len(scenes):,} images but {len(labels):,} labels.")
    named = [
        replace(scene, path=scene.path or f"image {number}", label=str(label))
        for number, (scene, label) in enumerate(zip(scenes, labels, strict=True))
    ]
    return tidied(named, "labels")
