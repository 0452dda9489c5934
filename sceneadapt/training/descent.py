"""Gradient descent on the part of a network that is not frozen."""

import math
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import keras
import numpy as np
import tensorflow as tf
from keras import ops
from keras.optimizers import schedules

from sceneadapt.core import progress
from sceneadapt.core.recipe import Recipe
from sceneadapt.core.runs import History
from sceneadapt.errors import TrainingError
from sceneadapt.training.kernels import FusedAdamW, with_fused_layers
from sceneadapt.training.tensorboard import Log, scalar_log

_CURVE_IMAGES = 256  # Validation images that draw the learning curve, unless it picks a checkpoint.
_WARM_UP = 0.15
_SIDE_WEIGHT = 0.3  # Of an auxiliary loss, as in GoogLeNet.


class Diverged(TrainingError):
    """The loss stopped being a number."""


def count_steps(recipe: Recipe, images: int) -> tuple[int, int]:
    """Return how many rounds end in a validation, and the steps in each."""
    epoch = math.ceil(images / recipe.batch_size)
    total = recipe.steps or (recipe.epochs or 1) * epoch
    length = min(recipe.validate_every or epoch, total)
    return round(total / length), length


def make_schedule(
    recipe: Recipe, rate: float, steps: int
) -> schedules.LearningRateSchedule | float:
    """Return the learning rate by step."""
    if recipe.schedule == "constant":
        return rate
    if recipe.schedule == "step":
        return schedules.ExponentialDecay(rate, recipe.decay_every, 0.1, staircase=True)
    warm_up = math.ceil(_WARM_UP * steps)
    return schedules.CosineDecay(
        rate / 25, max(steps - warm_up, 1), warmup_target=rate, warmup_steps=warm_up
    )


def descend(
    model: keras.Model,
    train: tf.data.Dataset,
    validation: tf.data.Dataset,
    images: int,
    recipe: Recipe,
    rate: float,
    exits: Sequence[str],
    device: str,
    logs: Path,
) -> History:
    """Fit a model from named inputs to named logits, and return a row for each round.

    `train` is endless, and an epoch of it is `images` long. Any output that is not among `exits` is
    an auxiliary classifier.
    """
    rounds, length = count_steps(recipe, images)
    fitted = with_fused_layers(model) if device == "cpu" else model
    fitted.compile(
        _make_optimizer(recipe, make_schedule(recipe, rate, rounds * length)),
        {name: smoothed_loss(recipe.label_smoothing) for name in model.output},
        weighted_metrics={
            name: keras.metrics.SparseCategoricalAccuracy("accuracy") for name in exits
        },
        loss_weights={name: 1.0 if name in exits else _SIDE_WEIGHT for name in model.output},
        jit_compile=False,
    )
    if not recipe.keep_best:
        validation = validation.take(math.ceil(_CURVE_IMAGES / recipe.batch_size))
    with progress.bar("Fine-tuning", rounds * length) as advance, scalar_log(logs) as log:
        watch = _Watch(advance, rate, length, recipe.keep_best, log)
        fitted.fit(
            train,
            epochs=rounds,
            steps_per_epoch=length,
            validation_data=validation,
            callbacks=[watch],
            shuffle=False,
            verbose=0,
        )
    if watch.best_weights:
        fitted.set_weights(watch.best_weights)
    elif watch.diverged:
        raise Diverged(
            f"The loss stopped being finite in round {len(watch.history) + 1} at a learning rate "
            f"of {rate:g}. Lower learning_rate in the recipe."
        )
    return watch.history


def _make_optimizer(recipe: Recipe, schedule: Any) -> keras.optimizers.Optimizer:
    if recipe.optimizer == "sgd":
        # Keras decays weights outside the momentum, which would otherwise multiply the decay so.
        decay = (recipe.weight_decay or 0) / (1 - recipe.momentum)
        optimizer = keras.optimizers.SGD(schedule, recipe.momentum, weight_decay=decay or None)
    else:
        optimizer = FusedAdamW(learning_rate=schedule, weight_decay=recipe.weight_decay or None)
    optimizer.exclude_from_weight_decay(var_names=["bias", "beta", "gamma"])
    return optimizer


def smoothed_loss(smoothing: float) -> Callable[[tf.Tensor, tf.Tensor], tf.Tensor]:
    """Return the cross-entropy of each image, from integer labels and logits."""

    def loss(labels: tf.Tensor, logits: tf.Tensor) -> tf.Tensor:
        count = logits.shape[-1]
        targets = ops.one_hot(ops.cast(ops.reshape(labels, [-1]), "int32"), count)
        return -ops.sum(
            (targets * (1 - smoothing) + smoothing / count) * ops.log_softmax(logits), -1
        )

    return loss


class _Watch(keras.callbacks.Callback):
    """Moves the bar, records each round, keeps the best weights if asked, and stops on a NaN."""

    def __init__(
        self, advance: Callable[[int], None], rate: float, length: int, keep_best: bool, log: Log
    ) -> None:
        super().__init__()
        self.history: History = []
        self.best_weights: list[np.ndarray] = []
        self.diverged = False
        self._log = log
        self._advance, self._rate, self._length, self._keep_best = advance, rate, length, keep_best

    def on_train_batch_end(self, batch: int, logs: dict[str, float]) -> None:
        self._advance(1)
        if not math.isfinite(logs["loss"]):
            self.diverged = self.model.stop_training = True

    def on_epoch_end(self, epoch: int, logs: dict[str, float]) -> None:
        self.diverged |= not math.isfinite(logs["val_loss"])
        if self.diverged:
            self.model.stop_training = True
            return
        row = {"learning_rate": self._rate, "step": (epoch + 1) * self._length}
        for prefix, column in (("", ""), ("val_", "validation_")):
            own = {
                key: value for key, value in logs.items() if key.startswith("val_") == bool(prefix)
            }
            row[f"{column}loss"] = own[f"{prefix}loss"]
            row[f"{column}accuracy"] = float(
                np.mean([v for k, v in own.items() if k.endswith("accuracy")])
            )
        best = max((earlier["validation_accuracy"] for earlier in self.history), default=-1)
        if self._keep_best and row["validation_accuracy"] > best:
            self.best_weights = self.model.get_weights()
        self.history.append(row)
        self._log(
            int(row["step"]),
            {k: v for k, v in row.items() if k.endswith(("loss", "accuracy"))},
        )
