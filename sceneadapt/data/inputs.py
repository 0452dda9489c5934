"""From whatever the user gave as images to scenes: paths, tables, arrays, pictures and bytes."""

import glob
import io
import itertools
import os
from collections.abc import Collection, Iterable, Iterator, Mapping
from typing import Any, TypeAlias

import numpy as np
from PIL import Image, ImageOps

from sceneadapt.data.folders import Walk, is_folder, suffix_of
from sceneadapt.data.path_tables import TABLES, listed_paths
from sceneadapt.data.scenes import Scene
from sceneadapt.errors import ImageError
from sceneadapt.storage.remote import is_remote, is_store, match_store

# A path, a URL, a folder, a pattern, a table of paths, an array or a batch of them, a PIL image, an
# encoded image, or an iterable of any of these.
Images: TypeAlias = Any


def list_images(images: Images, most: int | None = None) -> Iterable[Scene]:
    """Return a scene for each image: as a list, unless the images are made as they are asked for.

    More than `most` of them are also listed only as they are asked for.
    A path that is missing gives a scene all the same, which fails alone when it is read.
    """
    at_hand = not isinstance(images, Iterable) or isinstance(images, Collection | io.IOBase)

    def every() -> Iterator[Scene]:
        yield from _scenes(images, walk := Walk(), copy=not at_hand)
        walk.report()

    if not at_hand:
        return every()
    first = list(itertools.islice(scenes := every(), most))
    return first if len(first) != most else itertools.chain(first, scenes)


def _scenes(images: Images, walk: Walk, copy: bool) -> Iterator[Scene]:
    """With `copy`, pixels are copied as they come, since a generator may refill its buffer."""
    if isinstance(images, Scene):
        yield images
    elif isinstance(images, str | os.PathLike):
        path = os.fsdecode(images)
        is_table = suffix_of(path) in TABLES and not os.path.isdir(path)
        for one in listed_paths(path) if is_table else [path]:
            yield from _named(one, walk)
    elif isinstance(images, bytes | bytearray | memoryview):
        yield Scene(content=bytes(images))
    elif isinstance(images, io.BufferedIOBase | io.RawIOBase):
        yield Scene(content=images.read())
    elif isinstance(images, Image.Image):
        yield Scene(content=_picture(images))
    elif hasattr(images, "__array__") and (array := np.asanyarray(images)).dtype.kind not in "OUS":
        array = array.copy() if copy else array
        yield from (Scene(content=one) for one in (array if array.ndim == 4 else [array]))
    elif isinstance(images, Iterable) and not isinstance(images, Mapping | io.IOBase):
        for image in array if hasattr(images, "__array__") else images:
            yield from _scenes(image, walk, copy or not isinstance(images, list | tuple))
    else:
        raise ImageError(
            f"Expected paths, arrays, PIL images or encoded bytes, but got {type(images).__name__}."
        )


def _named(path: str, walk: Walk) -> Iterator[Scene]:
    """Yield what a path stands for. If that is nothing, it gives a scene that cannot be read."""
    scenes: Iterator[Scene]
    remote, pattern = is_remote(path), any(mark in path for mark in "*?[")
    if pattern and (is_store(path) and "*" in path if remote else not os.path.lexists(path)):
        matches = match_store(path) if remote else sorted(glob.glob(path, recursive=True))
        nested = [one for one in matches if not remote and os.path.isdir(one)]
        files = sorted(set(matches).difference(nested), key=os.path.split)
        found = (walk.scenes_among(own) for _, own in itertools.groupby(files, os.path.dirname))
        # With `**`, the files in a folder that matches are matches themselves.
        below = map(walk.scenes_below, () if "**" in path else nested)
        scenes = itertools.chain.from_iterable(itertools.chain(found, below))
    else:
        scenes = walk.scenes_below(path) if is_folder(path) else iter(())
    yield next(scenes, None) or Scene(path)
    yield from scenes


def _picture(image: Image.Image) -> np.ndarray:
    try:
        upright = ImageOps.exif_transpose(image)
        if image.mode.startswith(("I", "F")):
            return np.array(upright)
        return np.array(upright.convert("RGBA" if image.has_transparency_data else "RGB"))
    except (OSError, ValueError) as error:
        raise ImageError(f"A PIL image cannot be read: {error}.") from error
