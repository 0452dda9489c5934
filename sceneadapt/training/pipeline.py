"""The tf.data pipeline: `(inputs, targets, weights)` batches, from files or from a cache."""

from collections import ChainMap
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import tensorflow as tf

from sceneadapt.task.base import Targets
from sceneadapt.training.augmentation import ORDER, view


@dataclass(frozen=True)
class Source:
    """Where inputs come from.

    Attributes:
        shapes: The shape of each named input for one image.
        read: Given int `[n]` rows and as many random integers, returns each input for those rows.
        turnable: The inputs that augmentation flips and turns.
    """

    shapes: Mapping[str, tuple[int, ...]]
    read: Callable[[np.ndarray, np.ndarray], Mapping[str, np.ndarray]]
    turnable: Sequence[str]


def batches(
    source: Source,
    targets: Targets,
    size: int,
    *,
    seed: int | None = None,
    augment: bool = False,
    endless: bool = False,
    skip: int = 0,
) -> tf.data.Dataset:
    """Return batches of dicts by name.

    Args:
        source: The inputs.
        targets: The labels and weights.
        size: Images in a batch.
        seed: Shuffles each pass anew. None keeps the order.
        augment: Give each image a random one of its eight views.
        endless: Go on from one pass into the next, so that every batch is full.
        skip: Pass over this many batches, without reading them.
    """
    count = len(next(iter(targets.values()))[0])
    rows = tf.data.Dataset.range(count)
    if seed is not None:
        rows = rows.shuffle(count, seed)
    draws = tf.data.Dataset.random(seed or 0, rerandomize_each_iteration=not endless)
    plan = tf.data.Dataset.zip(rows.repeat() if endless else rows, draws).batch(size).skip(skip)

    def read(rows: np.ndarray, draws: np.ndarray) -> list[np.ndarray]:
        found = dict(source.read(rows, draws // len(ORDER)))
        for name in source.turnable if augment else ():
            found[name] = _turned(found[name], draws % len(ORDER))
        return [found[name].astype(np.float32) for name in source.shapes]

    def load(rows: tf.Tensor, draws: tf.Tensor) -> tuple[dict[str, tf.Tensor], ...]:
        arrays = tf.numpy_function(read, [rows, draws], [tf.float32] * len(source.shapes))
        inputs = {
            name: tf.ensure_shape(array, (size if endless else None, *shape))
            for (name, shape), array in zip(
                source.shapes.items(), tf.nest.flatten(arrays), strict=True
            )
        }
        labels, weights = (
            {name: tf.gather(pair[part], rows) for name, pair in targets.items()} for part in (0, 1)
        )
        return inputs, labels, weights

    options = tf.data.Options()
    # The tuner sleeps for longer and longer, and closing an iterator waits for it to wake.
    options.autotune.enabled = False
    return plan.map(load).prefetch(2).with_options(options)


def side_by_side(parts: Sequence[tf.data.Dataset]) -> tf.data.Dataset:
    """Join the batches of parts of a model that share no input. Their sizes may differ."""

    def join(*batches: tuple[dict[str, tf.Tensor], ...]) -> tuple[dict[str, tf.Tensor], ...]:
        return tuple(dict(ChainMap(*column)) for column in zip(*batches, strict=True))

    return tf.data.Dataset.zip(tuple(parts)).map(join) if len(parts) > 1 else parts[0]


def _turned(batch: np.ndarray, views: np.ndarray) -> np.ndarray:
    return np.concatenate([view(batch[row : row + 1], one) for row, one in enumerate(views)])
