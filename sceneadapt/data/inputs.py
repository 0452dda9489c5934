"""From whatever the user gave as images to scenes: paths, folders, arrays, pictures and bytes."""

import io
import os
from collections.abc import Collection, Iterable, Iterator, Mapping
from typing import Any, TypeAlias

import numpy as np
from PIL import Image, ImageOps

from sceneadapt.data.folders import Walk
from sceneadapt.data.scenes import Scene
from sceneadapt.errors import ImageError

# A path, a folder, an array or a batch of them, a PIL image, an encoded image, or an iterable of
# any of these.
Images: TypeAlias = Any


def list_images(images: Images) -> Iterable[Scene]:
    """Return a scene for each image: as a list, unless the images are made as they are asked for.

    A path that is missing gives a scene all the same, which fails alone when it is read.
    """
    walk = Walk()
    if not isinstance(images, Iterable) or isinstance(images, Collection | io.IOBase):
        scenes = list(_scenes(images, walk, copy=False))
        walk.report()
        return scenes

    def lazily() -> Iterator[Scene]:
        yield from _scenes(images, walk, copy=True)
        walk.report()

    return lazily()


def _scenes(images: Images, walk: Walk, copy: bool) -> Iterator[Scene]:
    """With `copy`, pixels are copied as they come, since a generator may refill its buffer."""
    if isinstance(images, Scene):
        yield images
    elif isinstance(images, str | os.PathLike):
        path = os.fsdecode(images)
        yield from (os.path.isdir(path) and list(walk.scenes_below(path))) or [Scene(path)]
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


def _picture(image: Image.Image) -> np.ndarray:
    try:
        upright = ImageOps.exif_transpose(image)
        if image.mode.startswith(("I", "F")):
            return np.array(upright)
        return np.array(upright.convert("RGBA" if image.has_transparency_data else "RGB"))
    except (OSError, ValueError) as error:
        raise ImageError(f"A PIL image cannot be read: {error}.") from error
