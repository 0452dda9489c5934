"""Fitting one network: heads in closed form, then fine-tuning, and keeping what validates best."""

import functools
import math
from collections.abc import Iterable, Sequence
from dataclasses import replace

import keras
import numpy as np
import tensorflow as tf
from safetensors.numpy import load, save

from sceneadapt.data.scenes import TRAIN, VALIDATION, Scene
from sceneadapt.errors import SettingError, TrainingError, listed, warn
from sceneadapt.models.assembly import Network
from sceneadapt.models.devices import part_runner
from sceneadapt.models.weights import Weights, get_weights, set_weights
from sceneadapt.parallel import in_parallel
from sceneadapt.spec.catalog import entry_named
from sceneadapt.spec.model import PIXELS
from sceneadapt.spec.plan import Plan
from sceneadapt.spec.recipe import NOTHING_FROZEN, Recipe
from sceneadapt.spec.schedule import make_schedule
from sceneadapt.storage.run_folder import RunFolder
from sceneadapt.task.targets import class_indices, make_targets
from sceneadapt.training.calibration import FittedModel, calibrate
from sceneadapt.training.checkpoints import Checkpoint, TrainingState
from sceneadapt.training.frozen_pass import FrozenFeatures, extract_features
from sceneadapt.training.initial_weights import start_network
from sceneadapt.training.loop import run_training_loop
from sceneadapt.training.pipeline import batches, side_by_side
from sceneadapt.training.strategy import Distribution
from sceneadapt.training.tensorboard import scalar_log
from sceneadapt.training.train_step import Trainer

_CURVE_IMAGES = 256  # Validation images that draw the learning curve, unless it picks a checkpoint.
_STEP_PIXELS = 110**2


def fit(
    plan: Plan,
    scenes: Sequence[Scene],
    published: Weights,
    earlier: Weights,
    distribution: Distribution,
    run: RunFolder,
) -> FittedModel:
    """Fit a plan's exits, and return the candidate that validates best, with its weights in place.

    Args:
        plan: What to fit. A router is fitted apart.
        scenes: The training and the validation images, among others.
        published: The pretrained weights, if any.
        earlier: The weights of the `--init` model, if any.
        distribution: The devices and the workers.
        run: Takes the checkpoints and the learning curves.
    """
    fitter = _Fitter(plan, scenes, published, earlier, distribution, run)
    best = fitter.fit_heads()
    accuracies, ends = {"frozen": best.accuracy}, []
    for rate in dict.fromkeys(plan.recipe.learning_rate or ()) if plan.tuned else ():
        candidate, end = fitter.fine_tune(rate)
        ends.append(end)
        if candidate:
            accuracies[f"fine-tuned at {rate:g}"] = candidate.accuracy
            best = max(candidate, best, key=lambda one: one.accuracy)
    set_weights(best.network.model.layers, best.weights)
    problems = [end.problem for end in ends if end.problem]
    divergence = TrainingError(problems.pop()) if 0 < len(problems) == len(ends) else None
    for problem in problems:
        warn(problem)
    history = [row for end in ends for row in end.history]
    return replace(best, accuracies=accuracies, history=history, divergence=divergence)


class _Fitter:
    """Holds what the one pass over the images gives, for every candidate to be made from."""

    def __init__(
        self,
        plan: Plan,
        scenes: Sequence[Scene],
        published: Weights,
        earlier: Weights,
        distribution: Distribution,
        run: RunFolder,
    ) -> None:
        self.recipe = recipe = plan.recipe
        self.distribution, self.run = distribution, run
        self.splits = [[one for one in scenes if one.split == name] for name in (TRAIN, VALIDATION)]
        self.train_truth, self.validation_truth = (
            class_indices(one, plan.frozen.classes) for one in self.splits
        )
        keras.utils.set_random_seed(recipe.seed)
        self.frozen = self.tuned = start_network(plan.frozen, recipe, published, earlier)
        if plan.tuned and plan.tuned != plan.frozen:
            earlier = earlier | get_weights(self.frozen.model.layers)
            self.tuned = start_network(plan.tuned, recipe, published, earlier)
        self.start_weights = get_weights(self.tuned.model.layers) if plan.tuned else {}
        self.cuts = {name: self._cut(name) for name in plan.frozen.exit_names} if plan.tuned else {}
        self.features = self._extract(self.frozen, self.cuts, recipe)

    def _extract(self, network: Network, cuts: dict[str, str], recipe: Recipe) -> FrozenFeatures:
        train, validation = self.splits
        return extract_features(
            network, cuts, train, validation, recipe, self.distribution, self.run.checkpoints
        )

    def _cut(self, exit_name: str) -> str:
        """Return the last frozen tensor on an exit's way."""
        frozen_to, tensors = self.recipe.frozen_to, self.tuned.exits[exit_name]
        if frozen_to == NOTHING_FROZEN:
            return PIXELS
        stages = self.frozen.stage_names
        allowed = stages[: 1 + max(stages.index(exit.stage) for exit in self.frozen.spec.exits)]
        if frozen_to not in allowed:
            raise SettingError(
                f"frozen_to is {frozen_to!r}. Choose one of: "
                f"{listed([NOTHING_FROZEN, *allowed], 12)}."
            )
        return (
            tensors.stages[frozen_to] if frozen_to in list(tensors.stages)[:-1] else tensors.pooled
        )

    def fit_heads(self) -> FittedModel:
        """Return the frozen network with closed-form heads."""
        learned = {}
        for name, tensors in self.frozen.exits.items():
            features, (kernel, bias) = self.features.solve(tensors.features)
            tensors.learned_layer.set_weights([kernel, bias])
            learned[name] = features @ kernel + bias
        return self._calibrate(self.frozen, learned, self.features)

    def fine_tune(self, rate: float) -> tuple[FittedModel | None, TrainingState]:
        """Return the network after gradient descent from its starting weights, if any round left
        it finite, and where the loop ended."""
        network, spec, recipe = self.tuned, self.tuned.spec, self.recipe
        keras.utils.set_random_seed(recipe.seed)  # The same, whatever a resumed run passed over.
        set_weights(network.model.layers, self.start_weights)
        if recipe.pretrained:
            # Random heads would send noise through good features, and LDA heads overfit them.
            for tensors in network.exits.values():
                tensors.learned_layer.kernel.assign(np.zeros(tensors.learned_layer.kernel.shape))
        inputs = sorted(set(self.cuts.values()))
        tables = {network.exits[exit.name].learned: spec.label_table(exit) for exit in spec.exits}
        sides = entry_named(spec.name).side_classifiers if inputs == [PIXELS] else ()
        tables |= {
            network.add_side_classifier(stage): spec.label_table(spec.exits[-1]) for stage in sides
        }
        model = network.between(inputs, tables)
        end = self._train(model, tables, rate)
        if not end.kept:
            return None, end
        model.set_weights(end.kept)
        if self.distribution.workers > 1:  # Each has had its own BatchNorm statistics.
            set_weights(
                model.layers, load(self.distribution.from_chief(save(get_weights(model.layers))))
            )
        logits = self._validation_logits()
        if not all(np.isfinite(one).all() for one in logits.values()):
            return None, end
        features = self.features
        if PIXELS in inputs and spec.shared_to:
            # The stages that the moments come from have moved.
            features = self._extract(network, {}, recipe.model_copy(update={"views": 1}))
        return self._calibrate(network, logits, features), end

    def _train(
        self, model: keras.Model, tables: dict[str, list[int]], rate: float
    ) -> TrainingState:
        recipe, name = self.recipe, f"{self.tuned.prefix}{self.tuned.spec.name} at {rate}"
        validation = batches(
            self.features.held_out.source(sorted(model.input)),
            make_targets(tables, self.validation_truth, False),
            recipe.batch_size,
        ).take(-1 if recipe.keep_best else math.ceil(_CURVE_IMAGES / recipe.batch_size))
        exits = [tensors.learned for tensors in self.tuned.exits.values()]
        trainer = Trainer(model, exits, recipe, self.distribution)
        with scalar_log(self.run.tensorboard / name) as log:
            return run_training_loop(
                trainer,
                functools.partial(self._training_batches, tables),
                validation,
                make_schedule(recipe, len(self.train_truth)),
                rate,
                recipe.keep_best,
                Checkpoint(self.run.checkpoint(name), trainer.variables, self.distribution),
                log,
            )

    def _training_batches(
        self, tables: dict[str, list[int]], size: int, skip: int
    ) -> tf.data.Dataset:
        recipe, spec, cache = self.recipe, self.tuned.spec, self.features.cache
        shard = self.distribution.shard

        def endless(inputs: Iterable[str], outputs: Iterable[str], size: int) -> tf.data.Dataset:
            targets = make_targets(
                {name: tables[name] for name in outputs}, self.train_truth, recipe.balance
            )
            return batches(
                cache.source(sorted(inputs)),
                {name: (one[shard], weights[shard]) for name, (one, weights) in targets.items()},
                size,
                seed=recipe.seed,
                augment=recipe.augment,
                endless=True,
                skip=skip,
            )

        if not spec.shared_to or PIXELS in self.cuts.values():
            return endless(set(self.cuts.values()), tables, size)
        # A small glance learns slowest and costs least, so it sees more images at each step.
        return side_by_side(
            [
                endless(
                    [self.cuts[exit.name]],
                    [self.tuned.exits[exit.name].learned],
                    size * max(1, round(_STEP_PIXELS / exit.scale**2)),
                )
                for exit in spec.exits
            ]
        )

    def _validation_logits(self) -> dict[str, np.ndarray]:
        network, found = self.tuned, {}
        for exit in network.spec.exits:
            learned, cut = network.exits[exit.name].learned, self.cuts[exit.name]
            run = part_runner(network, exit.scale, cut, [learned], self.distribution.device)
            given = self.features.held_out.arrays[cut][0]
            chunks = [{cut: given[start : start + 64]} for start in range(0, len(given), 64)]
            found[exit.name] = np.concatenate([one[learned] for one in in_parallel(run, chunks)])
        return found

    def _calibrate(
        self, network: Network, learned: dict[str, np.ndarray], features: FrozenFeatures
    ) -> FittedModel:
        # A fine-tuned network shares fewer stages, so its moments lead the frozen network's.
        evidence = {
            name: features.solve(
                str(features.network.exits[name].moments), network.shape(tensors.moments)[0]
            )
            for name, tensors in network.exits.items()
            if tensors.moments
        }
        return calibrate(
            network, learned, evidence, self.validation_truth, self.recipe.max_accuracy_drop
        )
