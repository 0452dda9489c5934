"""The tf.data pipeline: `(inputs, targets, weights)` batches, from files or from a cache.

The host only gathers rows. Inputs stay in their stored type, and `finished` widens and turns them
on the device that trains.
"""

from collections import ChainMap
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import tensorflow as tf

from sceneadapt.parallel import core_count
from sceneadapt.task.base import Targets
from sceneadapt.training.augmentation import ORDER, view

_MOST_READERS = 8  # Each holds a batch.
_VIEWS = "/views"  # After an input's name: the view that each of its images is to get.


@dataclass(frozen=True)
class Source:
    """Where inputs come from.

    Attributes:
        kinds: The shape and the type of each named input for one image.
        read: Given int `[n]` rows and as many random integers, returns each input for those rows.
        turnable: The inputs that augmentation flips and turns.
    """

    kinds: Mapping[str, tuple[tuple[int, ...], str]]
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
    """Return batches of dicts by name, whose inputs are for `finished`.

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
        found = source.read(rows, draws // len(ORDER))
        return [found[name] for name in source.kinds]

    def load(rows: tf.Tensor, draws: tf.Tensor) -> tuple[dict[str, tf.Tensor], ...]:
        dtypes = [dtype for _, dtype in source.kinds.values()]
        arrays = tf.nest.flatten(tf.numpy_function(read, [rows, draws], dtypes, stateful=False))
        inputs = {
            name: tf.ensure_shape(array, (size if endless else None, *shape))
            for (name, (shape, _)), array in zip(source.kinds.items(), arrays, strict=True)
        }
        inputs |= {name + _VIEWS: draws % len(ORDER) for name in source.turnable if augment}
        labels, weights = (
            {name: tf.gather(pair[part], rows) for name, pair in targets.items()} for part in (0, 1)
        )
        return inputs, labels, weights

    options = tf.data.Options()
    # The tuner sleeps for longer and longer, and closing an iterator waits for it to wake.
    options.autotune.enabled = False
    return (
        plan.map(load, min(core_count(), _MOST_READERS), deterministic=True)
        .prefetch(2)
        .with_options(options)
    )


def side_by_side(parts: Sequence[tf.data.Dataset]) -> tf.data.Dataset:
    """Join the batches of parts of a model that share no input. Their sizes may differ."""

    def join(*batches: tuple[dict[str, tf.Tensor], ...]) -> tuple[dict[str, tf.Tensor], ...]:
        return tuple(dict(ChainMap(*column)) for column in zip(*batches, strict=True))

    return tf.data.Dataset.zip(tuple(parts)).map(join) if len(parts) > 1 else parts[0]


def finished(inputs: Mapping[str, tf.Tensor]) -> dict[str, tf.Tensor]:
    """Return a batch's inputs in float32, each image in its view."""
    wide = {name: tf.cast(one, tf.float32) for name, one in inputs.items() if _VIEWS not in name}
    return {
        name: _turned(one, inputs[name + _VIEWS]) if name + _VIEWS in inputs else one
        for name, one in wide.items()
    }


def _turned(batch: tf.Tensor, views: tf.Tensor) -> tf.Tensor:
    """Turn `[n, side, side, channels]` by one gather of its pixels."""
    _, side, _, channels = batch.shape
    places = np.arange(side * side, dtype="int32").reshape(1, side, side)
    orders = np.concatenate([view(places, index) for index in range(len(ORDER))])
    return tf.gather(
        tf.reshape(batch, (-1, side * side, channels)), tf.gather(orders, views), batch_dims=1
    )
