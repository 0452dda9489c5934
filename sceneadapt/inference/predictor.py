"""Answering for files and arrays, on every core and in constant memory."""

import math
import os
from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from sceneadapt.core.folder import WEIGHTS, ModelFolder, graph_file
from sceneadapt.core.pixels import Pixels, Reading
from sceneadapt.core.predictions import Predictions
from sceneadapt.core.spec import Spec
from sceneadapt.core.workers import in_parallel, shares
from sceneadapt.data.folders import find_images
from sceneadapt.data.images import AS_TRAINED, Image, read_image
from sceneadapt.errors import ImageError
from sceneadapt.inference.chain import Segments, run_chain
from sceneadapt.inference.runtime import Graph, batch_for

Images = Image | Iterable[Image]


def list_images(images: Images) -> Sequence[Image]:
    """Return one entry an image, whether given a path, a folder, an array, a batch or a mixture."""
    if isinstance(images, str | os.PathLike):
        return find_images([images])
    if hasattr(images, "__array__"):
        array = np.asanyarray(images)
        if array.dtype.kind not in "OU":
            return list(array) if array.ndim == 4 else [array]
    elif not isinstance(images, Iterable) or isinstance(images, bytes):
        raise ImageError(f"Expected paths or arrays, but got {type(images).__name__}.")
    return [one for image in images for one in list_images(image)]


def path_of(image: Image) -> str:
    """Return an image's path as it was given, or an empty string for an array."""
    return "" if isinstance(image, np.ndarray) else os.fspath(image)


def read_batch(
    images: Sequence[Image], pixels: Pixels, reading: Reading
) -> tuple[np.ndarray, list[int], dict[int, str]]:
    """Return the images that can be read as one array, their rows, and why each other cannot."""
    batch = np.empty((len(images), *pixels.shape), pixels.array_dtype)
    read: list[int] = []
    failures = {}
    for row, image in enumerate(images):
        try:
            batch[len(read)] = read_image(image, pixels, reading)
            read.append(row)
        except ImageError as error:
            failures[row] = str(error)
    return batch[: len(read)], read, failures


def chunk_size(pixels: Pixels) -> int:
    """Return the most images that a core takes at a time.

    Each change from one exit's graph to the next costs milliseconds, so chunks are large.
    """
    image_bytes = math.prod(pixels.shape) * np.dtype(pixels.array_dtype).itemsize
    return max(1, min(512, 32 * 2**20 // image_bytes))


def fast_segments(folder: ModelFolder) -> Segments:
    """Compile a model's graphs for the fast runtime."""
    spec = folder.card.spec
    folder.file(WEIGHTS)
    exits = *spec.exits, *(spec.router.exits if spec.router else ())
    return {e.name: Graph(folder.file(graph_file(e.name)), batch_for(e.scale)) for e in exits}


class Predictor:
    """A model at one threshold. Threads may share it."""

    def __init__(self, spec: Spec, segments: Segments, threshold: float) -> None:
        self.spec = spec
        self.segments = segments
        self.threshold = threshold

    def stream(
        self,
        images: Sequence[Image],
        reading: Reading = AS_TRAINED,
        sent_to: np.ndarray | None = None,
    ) -> Iterator[Predictions]:
        """Yield the answers a chunk at a time, in order, and at least one chunk.

        Args:
            images: Paths and arrays.
            reading: The user's choice of bands and range.
            sent_to: For a routed model, each image's exit, in place of the router's choice.
        """
        reading.require_fit(self.spec.pixels)

        def answer(rows: range) -> Predictions:
            sent = None if sent_to is None else sent_to[rows]
            return self._answer([images[row] for row in rows], reading, sent)

        return in_parallel(answer, shares(len(images), chunk_size(self.spec.pixels)))

    def run(
        self, pixels: np.ndarray, sent_to: np.ndarray | None = None
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the probabilities and exits for a batch that `read_image` would have given."""
        return run_chain(self.spec, self.segments, pixels, self.threshold, sent_to)

    def _answer(
        self, images: list[Image], reading: Reading, sent_to: np.ndarray | None
    ) -> Predictions:
        spec = self.spec
        pixels, read, failures = read_batch(images, spec.pixels, reading)
        probabilities = np.zeros((len(images), len(spec.classes)), np.float32)
        exits = np.full(len(images), -1, np.int8)
        if read:
            sent = None if sent_to is None else sent_to[read]
            probabilities[read], exits[read] = self.run(pixels, sent)
        paths = list(map(path_of, images))
        return Predictions(spec.classes, spec.exit_names, probabilities, exits, paths, failures)
