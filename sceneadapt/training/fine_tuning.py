"""Gradient descent on a network's later stages, from the frozen pass's cache."""

import functools
import math
from collections.abc import Iterable, Mapping, Sequence
from contextlib import nullcontext

import keras
import numpy as np
import tensorflow as tf
from safetensors.numpy import load, save

from sceneadapt.data.preparation import Prepared
from sceneadapt.data.scenes import NO_FOLD
from sceneadapt.models.assembly import Network
from sceneadapt.models.weights import get_weights, set_weights
from sceneadapt.spec.catalog import entry_named
from sceneadapt.spec.model import PIXELS
from sceneadapt.spec.recipe import Recipe
from sceneadapt.spec.schedule import make_schedule
from sceneadapt.storage.run_folder import RunFolder
from sceneadapt.training.checkpoints import Checkpoint, TrainingState
from sceneadapt.training.frozen_pass import FrozenFeatures
from sceneadapt.training.loop import run_training_loop
from sceneadapt.training.pipeline import batches, side_by_side
from sceneadapt.training.strategy import Distribution
from sceneadapt.training.tensorboard import scalar_log
from sceneadapt.training.train_step import Trainer

_CURVE_IMAGES = 256  # Held-out images that draw the learning curve, unless it picks a checkpoint.
_STEP_PIXELS = 110**2


class FineTuner:
    """Fine-tunes one network any number of times, each from the weights that it came with."""

    def __init__(
        self,
        network: Network,
        cuts: Mapping[str, str],
        features: FrozenFeatures,
        data: Prepared,
        recipe: Recipe,
        distribution: Distribution,
        run: RunFolder,
    ) -> None:
        self._network, self._cuts, self._features, self._data = network, cuts, features, data
        self._recipe, self._distribution, self._run = recipe, distribution, run
        spec, inputs = network.spec, sorted(set(cuts.values()))
        self._truth = data.task.truth(data.learned, spec.classes)
        if recipe.pretrained:
            # Random heads would send noise through good features, and LDA heads overfit them.
            for layer in (tensors.learned_layer for tensors in network.exits.values()):
                bias = data.task.starting_bias(self._truth, layer.units)
                layer.set_weights([np.zeros(layer.kernel.shape), bias])
        tables = {network.exits[exit.name].learned: spec.label_table(exit) for exit in spec.exits}
        sides = entry_named(spec.name).side_classifiers if inputs == [PIXELS] else ()
        self._tables = tables | {
            network.add_side_classifier(stage): spec.label_table(spec.exits[-1]) for stage in sides
        }
        self._model = network.between(inputs, self._tables)
        self._trainer = Trainer(self._model, data.task, list(tables), recipe, distribution)

    def fine_tune(
        self, rate: float, fold: int, callbacks: Sequence[keras.callbacks.Callback]
    ) -> TrainingState:
        """Train on all images but a fold's, and return where the loop ended.

        The network then has the weights that the loop kept, if any round left them finite. Only
        the first fold draws a learning curve.
        """
        recipe, distribution, trainer = self._recipe, self._distribution, self._trainer
        keras.utils.set_random_seed(recipe.seed)  # The same, whatever a resumed run passed over.
        trainer.restart()
        name = f"{self._network.prefix}{self._network.spec.name} at {rate}"
        curve = fold == self._data.held_out[0].fold
        kept = np.array([fold == NO_FOLD or scene.fold != fold for scene in self._data.learned])
        checkpoint = self._run.checkpoint(name if curve else f"{name}, fold {fold}")
        with scalar_log(self._run.tensorboard / name) if curve else nullcontext() as log:
            end = run_training_loop(
                trainer,
                functools.partial(self._training_batches, kept),
                self._validation_batches(fold) if curve else (),
                make_schedule(recipe, int(kept.sum())),
                rate,
                recipe.keep_best,
                Checkpoint(checkpoint, trainer.variables, distribution),
                log or (lambda *_: None),
                callbacks if curve else (),
            )
        if end.kept:
            self._model.set_weights(end.kept)
            if distribution.workers > 1:  # Each has had its own BatchNorm statistics.
                own = save(get_weights(self._model.layers))
                set_weights(self._model.layers, load(distribution.from_chief(own)))
        return end

    def _validation_batches(self, fold: int) -> tf.data.Dataset:
        scenes, recipe = self._data.held_out, self._recipe
        rows = np.flatnonzero([scene.fold == fold for scene in scenes])
        truth = self._data.task.truth(scenes, self._network.spec.classes)[rows]
        return batches(
            self._features.held_out.source(sorted(self._model.input), rows),
            self._data.task.targets(self._tables, truth, False),
            recipe.batch_size,
        ).take(-1 if recipe.keep_best else math.ceil(_CURVE_IMAGES / recipe.batch_size))

    def _training_batches(self, kept: np.ndarray, size: int, skip: int) -> tf.data.Dataset:
        recipe, spec, shard = self._recipe, self._network.spec, self._distribution.shard
        rows = np.flatnonzero(kept[shard])

        def endless(inputs: Iterable[str], outputs: Iterable[str], size: int) -> tf.data.Dataset:
            tables = {name: self._tables[name] for name in outputs}
            targets = self._data.task.targets(tables, self._truth, recipe.balance)
            return batches(
                self._features.cache.source(sorted(inputs), rows),
                {name: (a[shard][rows], b[shard][rows]) for name, (a, b) in targets.items()},
                size,
                seed=recipe.seed,
                augment=recipe.augment,
                endless=True,
                skip=skip,
            )

        if not spec.shared_to or PIXELS in self._cuts.values():
            return endless(set(self._cuts.values()), self._tables, size)
        # A small glance learns slowest and costs least, so it sees more images at each step.
        return side_by_side(
            [
                endless(
                    [self._cuts[exit.name]],
                    [self._network.exits[exit.name].learned],
                    size * max(1, round(_STEP_PIXELS / exit.scale**2)),
                )
                for exit in spec.exits
            ]
        )
