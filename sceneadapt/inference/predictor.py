"""`predict` and `stream`, which a loaded model and a served one share."""

import abc
import itertools
import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence, Sized
from typing import Any

import numpy as np

from sceneadapt import progress as bars
from sceneadapt.data.decoding import fetching
from sceneadapt.data.inputs import Images, list_images
from sceneadapt.data.mismatch import require_like_training, sample_of
from sceneadapt.data.reader import Batch, read_batch
from sceneadapt.data.scenes import Scene
from sceneadapt.errors import require_no_problems, warn
from sceneadapt.parallel import chunked, shares
from sceneadapt.policy.chain import Answers
from sceneadapt.spec.arguments import checked, passed_on
from sceneadapt.spec.inputs import InputSpec, Reading
from sceneadapt.spec.model import Spec
from sceneadapt.spec.predictions import EMPTY, OK, UNKNOWN, UNREADABLE, Predictions, joined
from sceneadapt.task import task_of

_CHUNK_BYTES = 32 * 2**20
MOST_LISTED = 20_000  # A larger job is listed as it goes, and its bar has no end.
PART = 1024  # The images that a job keeps together, or gives a worker at a time.
_LAZY_CHUNK = 64  # Those that are first taken from a generator, whose user may be waiting.
_REMOTE_CHUNK = 128  # Several chunks of whole files wait in memory.


class Predictor(abc.ABC):
    """Anything that labels images."""

    @property
    @abc.abstractmethod
    def classes(self) -> tuple[str, ...]:
        """The class names, in the order of predicted probabilities."""

    @abc.abstractmethod
    def _answer(self, scenes: Iterable[Scene], options: Mapping[str, Any]) -> Iterator[Predictions]:
        """Yield the answers in order, in at least one chunk, given the options of `stream`."""

    @abc.abstractmethod
    def identity(self, options: Mapping[str, Any]) -> dict[str, Any]:
        """Return what decides its answers under the options of `stream`, as JSON values."""

    @checked
    def stream(
        self,
        images: Images,
        *,
        max_accuracy_drop: float | None = None,
        early_exit: bool | None = None,
        max_unknown: float | None = None,
        bands: Sequence[int] | None = None,
        value_range: tuple[float, float] | None = None,
        nodata: float | str | None = None,
        any_scale: bool = False,
        cluster: str | None = None,
        progress: bool = False,
    ) -> Iterator[Predictions]:
        """Return the answers a chunk at a time, in order and in constant memory.

        An image that cannot be used is in its chunk's `failures`, and raises nothing.

        Args:
            images: A file, a folder, a pattern, a table of paths or a URL; an RGB array
                `[height, width, bands]`, a batch of those, a PIL image or an encoded image; or any
                iterable of these.
            max_accuracy_drop: The points of accuracy that early exits may be expected to cost.
            early_exit: False gives every image the fullest look.
            max_unknown: The percentage of familiar images that may be called unknown. With 0,
                every image that has data gets a label.
            bands: Which of the images' bands to use, counted from 1.
            value_range: The stored values that match the ends of the model's own range.
            nodata: The value of missing pixels, or `"none"`. By default a flat margin is missing.
            any_scale: Accept georeferenced images whose ground scale is far from the model's.
            cluster: The address of a Dask scheduler to run on, or `local` to start one.
            progress: Show a bar on standard error.

        Example:
            >>> for part in classifier.stream("new_images/"):
            ...     print(part.paths, part.labels)
        """
        scenes = list_images(images, MOST_LISTED)
        parts = self._answer(scenes, passed_on(locals(), self.stream))
        total = len(scenes) if isinstance(scenes, Sized) else None
        return bars.counted("Predicting", total, parts) if progress else parts

    @checked
    def predict(
        self,
        images: Images,
        *,
        skip_bad: bool = False,
        max_accuracy_drop: float | None = None,
        early_exit: bool | None = None,
        max_unknown: float | None = None,
        bands: Sequence[int] | None = None,
        value_range: tuple[float, float] | None = None,
        nodata: float | str | None = None,
        any_scale: bool = False,
        cluster: str | None = None,
        progress: bool = False,
    ) -> Predictions:
        """Return the answers for some images. `stream` describes the other options.

        Raises:
            ImageError: Names every image that could not be used, after answering the rest: the
                error's `results` holds those answers. With `skip_bad` they are returned.

        Example:
            >>> found = classifier.predict(["a.tif", "b.jpg"])
            >>> found.labels, found.confidences
        """
        found = joined(list(self.stream(images, **passed_on(locals(), self.stream))))
        require_no_problems([] if skip_bad else list(found.failures.values()), found)
        return found


def remarking_unknown(parts: Iterable[Predictions], percent: float) -> Iterator[Predictions]:
    """Yield a job's answers, and then `remark_unknown` on them."""
    unknown = images = 0
    for part in parts:
        unknown += int((part.status_indices == UNKNOWN).sum())
        images += int((part.exit_indices >= 0).sum())
        yield part
    remark_unknown(unknown, images, percent, "images")


def remark_unknown(unknown: int, total: int, percent: float, what: str) -> None:
    """Warn if far more of a job is unknown than the `percent` that calibration allows."""
    if unknown >= 4 + total * min(5 * percent, 50 + percent / 2) / 100:
        warn(
            f"{unknown:,} of {total:,} {what} ({unknown / total:.0%}) are unknown, so this imagery "
            "differs from the training data, and any labels may be wrong too. Check its scale, "
            "bands and units. If they are right, label some of it and train again. --max-unknown 0 "
            "gives the nearest class regardless."
        )


def chunk_size(input_spec: InputSpec) -> int:
    """Return the most images that a core takes at a time.

    Each change from one exit's graph to the next costs milliseconds, so chunks are large.
    """
    image_bytes = math.prod(input_spec.shape) * np.dtype(input_spec.array_dtype).itemsize
    return max(1, min(512, _CHUNK_BYTES // image_bytes))


def checked_chunks(
    scenes: Iterable[Scene], input_spec: InputSpec, reading: Reading, most: int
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
        while chunk and (
            chunk := _take(rest, most if chunk[-1].content is None else min(most, _LAZY_CHUNK))
        ):
            yield chunk

    return lazily(iter(scenes))


def _take(scenes: Iterator[Scene], most: int) -> list[Scene]:
    chunk, held = [], 0
    for scene in itertools.islice(scenes, most):
        chunk.append(scene)
        if (
            scene.content is not None
            and (held := held + np.asarray(scene.content).nbytes) > _CHUNK_BYTES
        ):
            break
    return chunk


def fetched_ahead(chunks: Iterable[Sequence[Scene]]) -> Iterator[Sequence[Scene]]:
    """Yield chunks whose remote files are on their way."""
    for chunk in chunks:
        if any(scene.url for scene in chunk):
            yield from map(fetching, chunked(chunk, _REMOTE_CHUNK))
        else:
            yield chunk


def answer_scenes(
    spec: Spec, scenes: Sequence[Scene], reading: Reading, run: Callable[[np.ndarray], Answers]
) -> Predictions:
    """Read scenes, and `run` the pixels of those that can be classified."""
    batch = read_batch(scenes, spec.input, reading)
    return collect_batch(spec, scenes, batch, run(batch.pixels) if batch.rows else None)


def collect_batch(
    spec: Spec, scenes: Sequence[Scene], batch: Batch, answers: Answers | None
) -> Predictions:
    """Return the predictions for scenes, given the answers for those that could be read."""
    found = collect(spec, scenes, batch.rows, answers)
    found.status_indices[batch.empty] = EMPTY
    found.failures.update(batch.failures)
    return found


def collect(
    spec: Spec, scenes: Sequence[Scene], rows: list[int], answers: Answers | None
) -> Predictions:
    """Return predictions in which the scenes at `rows` have these answers, and the rest none."""
    probabilities = np.zeros((len(scenes), len(spec.classes)), np.float32)
    exits, statuses = np.full((2, len(scenes)), [[-1], [UNREADABLE]], np.int8)
    novelties = np.zeros(len(scenes), np.float32)
    if answers:
        exits[rows], probabilities[rows], novelties[rows], unknown = answers
        statuses[rows] = np.where(unknown, UNKNOWN, OK)
    paths = [scene.path for scene in scenes]
    return Predictions(
        task_of(spec),
        spec.classes,
        spec.exit_names,
        probabilities,
        exits,
        statuses,
        novelties,
        paths,
    )
