"""Answering for scenes, on every core and in constant memory."""

import itertools
import math
from collections.abc import Callable, Iterable, Iterator, Sequence

import numpy as np

from sceneadapt.core.pixels import Pixels, Reading
from sceneadapt.core.predictions import EMPTY, OK, UNREADABLE, Predictions
from sceneadapt.core.spec import Spec
from sceneadapt.core.workers import in_parallel, shares
from sceneadapt.data.images import AS_TRAINED, read_batch
from sceneadapt.data.mismatch import require_like_training, sample_of
from sceneadapt.data.scenes import Scene
from sceneadapt.inference.chain import Segments, run_chain

_CHUNK_BYTES = 32 * 2**20
_LAZY_CHUNK = 64  # Images that are taken from a generator at a time.


def chunk_size(pixels: Pixels) -> int:
    """Return the most images that a core takes at a time.

    Each change from one exit's graph to the next costs milliseconds, so chunks are large.
    """
    image_bytes = math.prod(pixels.shape) * np.dtype(pixels.array_dtype).itemsize
    return max(1, min(512, _CHUNK_BYTES // image_bytes))


def checked_chunks(
    scenes: Iterable[Scene], input_spec: Pixels, reading: Reading, most: int
) -> Iterator[Sequence[Scene]]:
    """Return a job in at least one chunk, having checked a sample of it against the model."""
    reading.require_fit(input_spec)
    if isinstance(scenes, Sequence):
        require_like_training(sample_of(scenes, input_spec), input_spec, reading)
        return (scenes[rows.start : rows.stop] for rows in shares(len(scenes), most))

    def lazily(rest: Iterator[Scene]) -> Iterator[Sequence[Scene]]:
        chunk = _take(rest, min(most, _LAZY_CHUNK))
        require_like_training(sample_of(chunk, input_spec), input_spec, reading)
        yield chunk
        while chunk := _take(rest, min(most, _LAZY_CHUNK)):
            yield chunk

    return lazily(iter(scenes))


def _take(scenes: Iterator[Scene], most: int) -> list[Scene]:
    chunk, held = [], 0
    for scene in itertools.islice(scenes, most):
        chunk.append(scene)
        if (held := held + np.asarray(scene.content).nbytes) > _CHUNK_BYTES:
            break
    return chunk


def answer_scenes(
    spec: Spec,
    scenes: Sequence[Scene],
    reading: Reading,
    run: Callable[[np.ndarray, list[int]], tuple[np.ndarray, np.ndarray]],
) -> Predictions:
    """Read scenes, and `run` the pixels and the places of those that can be classified."""
    batch = read_batch(scenes, spec.pixels, reading)
    probabilities = np.zeros((len(scenes), len(spec.classes)), np.float32)
    exits, statuses = np.full((2, len(scenes)), [[-1], [UNREADABLE]], np.int8)
    if batch.rows:
        probabilities[batch.rows], exits[batch.rows] = run(batch.pixels, batch.rows)
    statuses[batch.rows], statuses[batch.empty] = OK, EMPTY
    paths = [scene.path for scene in scenes]
    return Predictions(
        spec.classes, spec.exit_names, probabilities, exits, statuses, paths, batch.failures
    )


class Predictor:
    """A model at one budget. Threads may share it."""

    def __init__(self, spec: Spec, segments: Segments, threshold: tuple[float, ...]) -> None:
        self.spec = spec
        self.segments = segments
        self.threshold = threshold

    def stream(
        self, scenes: Iterable[Scene], reading: Reading = AS_TRAINED
    ) -> Iterator[Predictions]:
        """Yield the answers a chunk at a time, in order, and at least one chunk."""
        chunks = checked_chunks(scenes, self.spec.pixels, reading, chunk_size(self.spec.pixels))
        return in_parallel(
            lambda chunk: answer_scenes(self.spec, chunk, reading, lambda x, _: self.run(x)), chunks
        )

    def run(
        self, pixels: np.ndarray, sent_to: np.ndarray | None = None
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the probabilities and exits for a batch that `read_image` would have given."""
        return run_chain(self.spec, self.segments, pixels, self.threshold, sent_to)
