"""From whatever the user gave as DATA to a list of labelled scenes."""

import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from sceneadapt.data import tfds
from sceneadapt.data.decoding import SUFFIXES
from sceneadapt.data.folders import ARCHIVES, Walk, suffix_of
from sceneadapt.data.label_lists import AS_FOUND, Expected
from sceneadapt.data.layouts import read_folder
from sceneadapt.data.manifests import read_manifest
from sceneadapt.data.scenes import Scene, usual_spellings
from sceneadapt.errors import DataError
from sceneadapt.spec.inputs import PathLike
from sceneadapt.storage.remote import is_remote

MAX_CLASSES = 5000
_VECTORS = (".gpkg", ".shp", ".geojson", ".json", ".fgb", ".kml", ".kmz", ".gml", ".gdb")


def list_scenes(
    data: PathLike, walk: Walk | None = None, expected: Expected = AS_FOUND
) -> list[Scene]:
    """List the scenes of a folder, a manifest or `tfds:NAME` without decoding any image.

    The order is by path, so that the order of a manifest's rows changes no result. Files that are
    passed over are kept in `walk`, or draw a warning if there is none.
    """
    name = os.fspath(data)
    path = (
        tfds.unpack(name.removeprefix(tfds.PREFIX)) if name.startswith(tfds.PREFIX) else Path(data)
    )
    if path.exists() and suffix_of(name) in _VECTORS:
        raise DataError(f"{data} holds shapes. Give the imagery under them with --imagery RASTER.")
    if is_remote(name) and suffix_of(name) in (".csv", ".tsv", ".txt"):
        scenes = read_manifest(name, expected)
    elif is_remote(name):
        raise DataError(f"{data} is no CSV file. List remote images in one, as path,label.")
    elif path.is_dir():
        scenes = read_folder(str(path), own := walk or Walk(), expected)
        if not walk:
            own.report()
    elif path.is_file() and suffix_of(name) in ARCHIVES:
        raise DataError(f"{data} is an archive. Unpack it, and give the folder.")
    elif path.is_file() and suffix_of(name) not in SUFFIXES:
        scenes = read_manifest(path, expected)
    else:
        raise DataError(
            f"{data} {'is one image' if path.exists() else 'does not exist'}. "
            "Give a folder of class folders, a CSV file with the columns path,label, or labels on "
            "the ground with --imagery."
        )
    return tidied(scenes, data, expected.multilabel)


def tidied(scenes: Sequence[Scene], data: PathLike, multilabel: bool | None = None) -> list[Scene]:
    """Return a data set's scenes once each, in order, with one spelling for each class.

    If any may have several labels then all may, and those of one image are put together.
    """
    usual = usual_spellings(name for scene in scenes for name in scene.labels)
    if garbled := [name for name in usual if name.encode(errors="ignore").decode() != name]:
        raise DataError(f"The class folder {garbled[0]!a} is not named in UTF-8. Rename it.")
    if (count := len(set(usual.values()))) > MAX_CLASSES:
        raise DataError(
            f"{data} has {count:,} classes, over the limit of {MAX_CLASSES:,}. Check that its "
            "labels are classes, and not the names of images."
        )
    if multilabel or any(scene.multilabel for scene in scenes):
        scenes = _merged([s.with_labels(usual[name] for name in s.labels) for s in scenes], data)
    else:
        scenes = [
            s if usual[s.label] == s.label else replace(s, label=usual[s.label]) for s in scenes
        ]
    return sorted(dict.fromkeys(scenes), key=lambda s: (s.reading_order, s.path, s.label, s.split))


def _merged(scenes: Sequence[Scene], data: PathLike) -> list[Scene]:
    merged: dict[str, Scene] = {}
    for scene in scenes:
        if (
            first := merged.setdefault(key := scene.url or os.path.normpath(scene.path), scene)
        ) is scene:
            continue
        if len({first.split, scene.split} - {""}) > 1:
            raise DataError(f"{data} puts {scene.path} in {first.split} and in {scene.split}.")
        first = replace(first, split=first.split or scene.split, group=first.group or scene.group)
        merged[key] = first.with_labels(first.labels + scene.labels)
    return list(merged.values())
