"""One step of gradient descent, the same on one device and on many.

Keras's `fit` can neither start from the middle of an epoch nor run on several workers.
"""

import functools
import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any

import keras
import numpy as np
import tensorflow as tf
from keras import ops

from sceneadapt.frameworks import uses_onednn
from sceneadapt.spec.recipe import Recipe
from sceneadapt.task import Task
from sceneadapt.training.kernels import FusedAdamW
from sceneadapt.training.mixed_precision import choose_precision, working_copy
from sceneadapt.training.pipeline import finished
from sceneadapt.training.strategy import Distribution

_SIDE_WEIGHT = 0.3  # Of an auxiliary loss, as in GoogLeNet.

Tensors = Mapping[str, tf.Tensor]
# From the images in a batch, and a number of batches to pass over, to endless batches.
Stream = Callable[[int, int], tf.data.Dataset]


def figures(tally: np.ndarray) -> tuple[float, float]:
    """Return the loss and the exits' mean credit from a sum of a trainer's tallies."""
    sums, weights = tally
    means = sums / np.where(weights, weights, 1)
    return float(means[0]), float(means[1:].mean())


class Trainer:
    """A model from named inputs to named logits, with its optimizer, on every device.

    Its steps return a tally, `[2, 1 + exits]`: the sums of the loss and of each exit's
    credit, over the weights of those sums. Any output that is not an exit is auxiliary.
    """

    def __init__(
        self,
        model: keras.Model,
        task: Task,
        exits: Sequence[str],
        recipe: Recipe,
        distribution: Distribution,
    ) -> None:
        self.precision = choose_precision(recipe.precision, distribution.device)
        self._task = task
        self._exits, self._recipe, self._distribution = exits, recipe, distribution
        with distribution.strategy.scope():
            self.model = working_copy(
                model, recipe, self.precision, distribution.device, distribution.replicas
            )
            self._optimizer = _make_optimizer(recipe, self.precision)
            self._optimizer.build(self.model.trainable_variables)
        self._start = [np.array(variable.numpy()) for variable in self.variables]
        self._step = tf.function(self._step_everywhere, autograph=False)
        self._score = tf.function(
            functools.partial(self._measure, training=False), reduce_retracing=True, autograph=False
        )

    @property
    def setup(self) -> str:
        """In words, what besides the recipe and the data decides its steps."""
        distribution = self._distribution
        where = (
            f"{distribution.replicas} {distribution.device} in {distribution.workers} process(es)"
        )
        return f"{self.precision} on {where}" + " without oneDNN" * (not uses_onednn())

    @property
    def variables(self) -> list[keras.Variable]:
        """All that the next step depends on, the state of dropout included."""
        return self.model.variables + self._optimizer.variables

    def restart(self) -> None:
        """Go back to the weights that it was made with. That saves tracing another trainer."""
        for variable, value in zip(self.variables, self._start, strict=True):
            variable.assign(value)

    def attach(
        self, callbacks: Sequence[keras.callbacks.Callback], **params: int
    ) -> keras.callbacks.CallbackList:
        """Return callbacks that see the working copy as they would a compiled model."""
        self.model.optimizer, self.model.stop_training = self._optimizer, False
        return keras.callbacks.CallbackList(list(callbacks), model=self.model, **params)

    def batches(self, stream: Stream, steps_done: int) -> Iterator[object]:
        """Return the batches from some step on, each divided among the devices."""
        distribution = self._distribution
        size = math.ceil(self._recipe.batch_size / distribution.replicas)
        own = stream(size, steps_done * distribution.replicas // distribution.workers)
        return iter(distribution.strategy.distribute_datasets_from_function(lambda _: own))

    def step(self, batches: Iterator[object], rate: float) -> tf.Tensor:
        """Start to learn from the next batch. Reading its tally waits until the device is done."""
        return self._step(batches, tf.constant(rate, tf.float32))

    def validate(self, batches: Iterable[Any]) -> np.ndarray:
        """Return the tally of some batches. The chief's stands for all, so that all stop as one."""
        tally = np.zeros((2, 1 + len(self._exits)))
        for batch in batches if self._distribution.chief else ():
            tally += self._score(*batch)[1].numpy()
        return self._distribution.total(tally)

    def _step_everywhere(self, batches: Iterator[object], rate: tf.Tensor) -> tf.Tensor:
        strategy = self._distribution.strategy
        self._optimizer.learning_rate = rate
        return strategy.reduce("sum", strategy.run(self._step_here, next(batches)), axis=None)

    def _step_here(self, inputs: Tensors, labels: Tensors, weights: Tensors) -> tf.Tensor:
        optimizer, variables = self._optimizer, self.model.trainable_variables
        with tf.GradientTape() as tape:
            loss, tally = self._measure(inputs, labels, weights, training=True)
            loss = optimizer.scale_loss(loss / self._distribution.replicas)
        gradients = tape.gradient(loss, variables)
        if self.precision == "float16":
            # Keras looks for an overflow before it sums the devices' gradients, so tell them all.
            flag = tf.where(optimizer.check_finite(gradients), 0.0, math.nan)
            gradients[0] += tf.distribute.get_replica_context().all_reduce("sum", flag)
        optimizer.apply(gradients, variables)
        return tally

    def _measure(
        self, inputs: Tensors, labels: Tensors, weights: Tensors, training: bool
    ) -> tuple[tf.Tensor, tf.Tensor]:
        logits = self.model(finished(inputs), training=training)
        loss = sum(
            (1 if name in self._exits else _SIDE_WEIGHT)
            * ops.mean(
                weights[name]
                * self._task.loss(labels[name], one, self._recipe.label_smoothing, ops)
            )
            for name, one in logits.items()
        )
        images = ops.sum(ops.ones_like(weights[self._exits[-1]]))
        columns = [(loss * images, images)]
        for name in self._exits:
            probabilities = keras.activations.get(self._task.activation)(logits[name])
            credit = self._task.credit(probabilities, labels[name], ops)
            columns.append((ops.sum(weights[name] * credit), ops.sum(weights[name])))
        return loss, ops.transpose(tf.stack(columns))


def _make_optimizer(recipe: Recipe, precision: str) -> keras.optimizers.Optimizer:
    if recipe.optimizer == "sgd":
        # Keras decays weights outside the momentum, which would otherwise multiply the decay so.
        decay = (recipe.weight_decay or 0) / (1 - recipe.momentum)
        optimizer = keras.optimizers.SGD(0.0, recipe.momentum, weight_decay=decay or None)
    else:
        optimizer = FusedAdamW(learning_rate=0.0, weight_decay=recipe.weight_decay or None)
    optimizer.exclude_from_weight_decay(var_names=["bias", "beta", "gamma"])
    return keras.optimizers.LossScaleOptimizer(optimizer) if precision == "float16" else optimizer
