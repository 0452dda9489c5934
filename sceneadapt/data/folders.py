"""Finding images in folders, and reading their classes from the folders' names."""

import os
import re
from collections.abc import Iterable, Iterator
from pathlib import Path

from sceneadapt.core import progress
from sceneadapt.core.outputs import PathLike
from sceneadapt.data.decoding import SUFFIXES
from sceneadapt.data.scenes import Scene, split_named
from sceneadapt.errors import DataError, listed

_LITTER = frozenset({"__macosx", "__pycache__", "@eadir", "$recycle.bin"})


def find_images(paths: Iterable[PathLike]) -> list[str]:
    """Return each file as it was given, and in each folder's place the images below it."""
    found = []
    for path in (os.fspath(one) for one in paths):
        if os.path.isfile(path):
            found.append(path)
        elif os.path.isdir(path):
            if not (images := list(_images_below(path))):
                raise DataError(f"{path} holds no images ({', '.join(sorted(SUFFIXES))}).")
            found += images
        else:
            raise DataError(f"{path} does not exist. Give image files, or folders of them.")
    return found


def read_folders(root: Path) -> list[Scene]:
    """List a folder of class folders, with or without splits or a wrapper folder above them."""
    folders, loose = _children(root)
    # A folder called `train` that holds only images is a class of that name.
    if any(split_named(os.path.basename(folder)) and _children(folder)[0] for folder in folders):
        return _read_splits(root, folders)
    if folders and all(split_named(os.path.basename(folder)) for folder in folders):
        raise DataError(f"The split folders in {root} hold no class folders. Add one a class.")
    if len(folders) == 1 and _children(folders[0])[0]:
        return read_folders(Path(folders[0]))
    if not folders:
        what = "images but no class folders" if loose else "no class folders"
        raise DataError(
            f"{root} holds {what}. Put each class's images in a folder of its own, such as "
            f"{root / 'forest'}, or give a CSV file with the columns path,label."
        )
    split_like = [
        f
        for f in folders
        if any(map(split_named, re.split(r"[\W_\d]+", os.path.basename(f)))) and _children(f)[0]
    ]
    if len(split_like) > 1:
        raise DataError(
            f"{listed(split_like)} look like splits rather than classes. Name them train, "
            "validation and test, or list the images in a CSV file."
        )
    if empty := [folder for folder in folders if not any(_images_below(folder))]:
        raise _empty_classes(empty)
    return _read_classes(folders, "")


def _read_splits(root: Path, folders: list[str]) -> list[Scene]:
    scenes, class_folders = [], []
    for folder in folders:
        if split := split_named(os.path.basename(folder)):
            classes, loose = _children(folder)
            if loose and not classes:
                progress.remark(f"Passing over {folder}: its images are in no class folder.")
            class_folders += classes
            scenes += _read_classes(classes, split)
        elif any(_images_below(folder)):
            raise DataError(
                f"{root} holds split folders, and also {os.path.basename(folder)!r}, which is not "
                "train, validation or test. Move it away, or list the images in a CSV file."
            )
    labels = {scene.label for scene in scenes}
    if empty := [folder for folder in class_folders if os.path.basename(folder) not in labels]:
        raise _empty_classes(empty)
    if not scenes:
        raise DataError(f"The split folders in {root} hold no class folders with images.")
    return scenes


def _empty_classes(folders: list[str]) -> DataError:
    return DataError(f"No images in {listed(folders)}. Add some, or remove the empty class.")


def _read_classes(folders: list[str], split: str) -> list[Scene]:
    return [
        Scene(path, os.path.basename(folder), split)
        for folder in folders
        for path in _images_below(folder)
    ]


def _children(folder: PathLike) -> tuple[list[str], list[str]]:
    """Return a folder's own folders and images in order, without hidden ones and litter."""
    folders, images = [], []
    with os.scandir(folder) as entries:
        for entry in entries:
            name = entry.name.casefold()
            if name.startswith(".") or name in _LITTER:
                continue
            if entry.is_dir():
                folders.append(entry.path)
            elif os.path.splitext(name)[1] in SUFFIXES:
                images.append(entry.path)
    return sorted(folders), sorted(images)


def _images_below(folder: str, above: frozenset[str] = frozenset()) -> Iterator[str]:
    real = os.path.realpath(folder)
    if real in above:  # A link back up the tree.
        return
    folders, images = _children(folder)
    yield from images
    for child in folders:
        yield from _images_below(child, above | {real})
