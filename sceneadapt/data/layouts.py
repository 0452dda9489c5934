"""How a folder gives its images their classes: by class folders, or by the tables in it."""

import os
import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from sceneadapt.data.folders import ARCHIVES, Walk, is_image, list_folder, suffix_of
from sceneadapt.data.label_lists import Expected
from sceneadapt.data.manifests import read_manifest
from sceneadapt.data.scenes import Scene, split_in, split_named
from sceneadapt.data.tables import NoHeaderError
from sceneadapt.errors import DataError, listed, warn
from sceneadapt.task.targets import class_key

# Folders whose names hold only these words and those of splits are containers, not classes.
_CONTAINERS = {"image", "images", "img", "imgs", "data", "set", "jpg", "jpeg", "png", "tif", "tiff"}
_CONTAINERS |= {"chips", "tiles", "labels", "masks", "annotations", "seg", "pred", "v"}


def read_folder(root: str, walk: Walk, expected: Expected) -> list[Scene]:
    """List a data set's folder. A wrapper folder or split folders may lie above the classes."""
    folders, files = list_folder(root)
    names = [os.path.basename(folder) for folder in folders]
    # A folder called `train` that holds only images is a class of that name.
    if any(split_named(name) and list_folder(f)[0] for name, f in zip(names, folders, strict=True)):
        return _read_splits(root, folders, walk)
    containers = all(map(_is_container, names))
    if (containers or len(folders) == 1) and (scenes := _read_tables(root, folders, expected)):
        return scenes
    if len(folders) == 1 and (containers or not any(map(is_image, list_folder(folders[0])[1]))):
        inner_folders, inner_files = list_folder(folders[0])
        if inner_folders or containers or any(suffix_of(one) == ".csv" for one in inner_files):
            return read_folder(folders[0], walk, expected)
    if not folders:
        raise _no_classes(root, files)
    split_like = [
        f for name, f in zip(names, folders, strict=True) if split_in(name) and list_folder(f)[0]
    ]
    if containers or len(split_like) > 1:
        raise DataError(
            f"{listed(split_like or folders)} look like splits rather than classes. Name them "
            "train, validation and test with a folder for each class inside, or add a CSV file "
            "with the columns path,label."
        )
    walk.passed_over += filter(is_image, files)
    return _read_classes([(folder, "") for folder in folders], walk)


def _is_container(name: str) -> bool:
    words = re.findall(r"[^\W\d_]+", name.casefold())
    return bool(words) and all(word in _CONTAINERS or split_named(word) for word in words)


def _no_classes(root: str, files: Sequence[str]) -> DataError:
    if archives := [file for file in files if suffix_of(file) in ARCHIVES]:
        return DataError(f"{root} holds no class folders, but {listed(archives, 3)}. Unpack that.")
    what = "images but no class folders" if any(map(is_image, files)) else "no class folders"
    return DataError(
        f"{root} holds {what}. Put each class's images in a folder of its own, such as "
        f"{os.path.join(root, 'forest')}, or give a CSV file with the columns path,label."
    )


def _read_tables(root: str, folders: Sequence[str], expected: Expected) -> list[Scene]:
    """Return the scenes of the manifests in a folder, or else of those one level down."""
    for places in ([root], folders):
        tables = {}
        for file in (file for place in places for file in list_folder(place)[1]):
            if (
                suffix_of(file) in (".csv", ".tsv")
                and "submission" not in Path(file).stem.casefold()
            ):
                try:
                    tables[file] = read_manifest(Path(file), expected)
                except NoHeaderError:
                    continue
        if len(tables) == 1:
            return tables.popitem()[1]
        splits = {file: split_in(os.path.relpath(file, root)) for file in tables}
        if not all(splits.values()):
            raise DataError(f"{root} holds several tables: {listed(tables)}. Give one as DATA.")
        if tables:
            return [replace(s, split=s.split or str(splits[f])) for f in tables for s in tables[f]]
    return []


def _read_splits(root: str, folders: Sequence[str], walk: Walk) -> list[Scene]:
    classes = []
    for folder in folders:
        if split := split_named(os.path.basename(folder)):
            inside, files = list_folder(folder)
            walk.passed_over += filter(is_image, files)
            classes += [(one, split) for one in inside]
        elif any(Walk().scenes_below(folder)):
            raise DataError(
                f"{root} holds split folders, and also {os.path.basename(folder)!r}, which is not "
                "train, validation or test. Move it away, or list the images in a CSV file."
            )
    return _read_classes(classes, walk)


def _read_classes(folders: Sequence[tuple[str, str]], walk: Walk) -> list[Scene]:
    """Return the scenes of class folders, each of which is given with its split."""
    real: dict[str, str] = {}
    for folder, _ in folders:
        first = real.setdefault(os.path.realpath(folder), folder)
        if os.path.basename(first) != os.path.basename(folder):
            raise DataError(f"{first} and {folder} are links to one folder. Remove one of them.")
    scenes: list[Scene] = []
    inner: dict[str, set[str]] = {}  # By class folder, the one in it that each image lies below.
    for folder, split in folders:
        label, inner[folder] = os.path.basename(folder), set()
        for scene in walk.scenes_below(folder, real):
            first, _, rest = scene.path[len(folder) + 1 :].partition(os.sep)
            inner[folder].add(below := first if rest else "")
            scenes.append(replace(scene, label=label, split=split or split_named(below) or ""))
    labels = {scene.label for scene in scenes}
    if empty := [folder for folder, _ in folders if os.path.basename(folder) not in labels]:
        archives = [
            f for f in walk.passed_over if suffix_of(f) in ARCHIVES and f.startswith(tuple(empty))
        ]
        remedy = (
            f"Unpack {listed(archives, 3)}" if archives else "Add some, or remove the empty class"
        )
        raise DataError(f"No images in {listed(empty)}. {remedy}.")
    _question_depth({folder: names for folder, names in inner.items() if names})
    return scenes


def _question_depth(inner: dict[str, set[str]]) -> None:
    """Speak up if the class folders hold only further folders, which may be the real classes."""
    names = set().union(*inner.values())
    if "" in names or all(map(split_named, names)) or all(len(one) == 1 for one in inner.values()):
        return
    shared = set.intersection(*({class_key(name) for name in one} for one in inner.values()))
    cause = f"{listed(inner, 3)} hold only further folders, such as {listed(sorted(names), 3)}"
    if sum(not re.search(r"\d", name) for name in shared) >= max(2, len(inner)):
        raise DataError(
            f"{cause}, and those look like the classes. Give the folder that holds the class "
            "folders, or list the images in a CSV file with the columns path,label."
        )
    warn(f"{cause}. The outer ones are taken as the classes.")
