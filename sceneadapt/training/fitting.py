"""Fitting one network: heads in closed form, then fine-tuning, and keeping what validates best."""

import functools
import math
from collections.abc import Iterable
from dataclasses import dataclass

import keras
import numpy as np
import tensorflow as tf
from safetensors.numpy import load, save

from sceneadapt.core.catalog import entry_named
from sceneadapt.core.plan import Plan
from sceneadapt.core.recipe import NOTHING_FROZEN
from sceneadapt.core.runs import TENSORBOARD, History
from sceneadapt.core.schedule import make_schedule
from sceneadapt.core.spec import PIXELS
from sceneadapt.core.unfinished import CHECKPOINT_SUFFIX
from sceneadapt.core.workers import in_parallel
from sceneadapt.errors import SettingError, listed, warn
from sceneadapt.models.assembly import Network
from sceneadapt.models.devices import part_runner
from sceneadapt.models.weights import get_weights, set_weights
from sceneadapt.training.answering import Candidate, calibrate
from sceneadapt.training.checkpoints import Checkpoint, Position
from sceneadapt.training.descent import descend
from sceneadapt.training.frozen_pass import Labelled, Observed, observe
from sceneadapt.training.learner import Learner
from sceneadapt.training.pipeline import batches, make_targets, side_by_side
from sceneadapt.training.setting import Setting
from sceneadapt.training.start import start_network
from sceneadapt.training.tensorboard import scalar_log

_CURVE_IMAGES = 256  # Validation images that draw the learning curve, unless it picks a checkpoint.
_STEP_PIXELS = 110**2


@dataclass(frozen=True)
class Fitted:
    """What fitting found.

    Attributes:
        best: The chosen model, with its weights in place.
        accuracies: Each candidate's, on the validation images.
        history: The learning curves.
        problem: If the loss stopped being finite at every learning rate, the last one's cause.
    """

    best: Candidate
    accuracies: dict[str, float]
    history: History
    problem: str


def fit(
    plan: Plan, train: Labelled, validation: Labelled, setting: Setting, prefix: str = ""
) -> Fitted:
    """Fit a plan's exits. A router is fitted apart, with its layers' `prefix`."""
    fitter = _Fitter(plan, train, validation, setting, prefix)
    best = fitter.fit_heads()
    accuracies = {"frozen": best.accuracy}
    history: History = []
    problems = []
    for rate in dict.fromkeys(plan.recipe.learning_rate or ()) if plan.tuned else ():
        candidate, end = fitter.fine_tune(rate)
        history += end.history
        problems.append(end.problem)
        if candidate:
            accuracies[f"fine-tuned at {rate:g}"] = candidate.accuracy
            best = max(candidate, best, key=lambda one: one.accuracy)
    set_weights(best.network.model.layers, best.weights)
    fatal = problems.pop() if problems and all(problems) else ""
    for problem in filter(None, problems):
        warn(problem)
    return Fitted(best, accuracies, history, fatal)


class _Fitter:
    """Holds what the one pass over the images gives, for every candidate to be made from."""

    def __init__(
        self, plan: Plan, train: Labelled, validation: Labelled, setting: Setting, prefix: str
    ) -> None:
        self.recipe = recipe = plan.recipe
        self.train, self.validation, self.setting = train, validation, setting
        self.name = prefix + plan.frozen.name
        keras.utils.set_random_seed(recipe.seed)
        published = setting.published.get(plan.frozen.name, {}) if recipe.pretrained else {}

        self.frozen = self.tuned = start_network(
            plan.frozen, recipe, published, setting.earlier, prefix
        )
        if plan.tuned and plan.tuned != plan.frozen:
            earlier = setting.earlier | get_weights(self.frozen.model.layers)
            self.tuned = start_network(plan.tuned, recipe, published, earlier, prefix)
        self.start_weights = get_weights(self.tuned.model.layers) if plan.tuned else {}
        self.cuts = {name: self._cut(name) for name in plan.frozen.exit_names} if plan.tuned else {}
        self.seen = observe(self.frozen, self.cuts, train, validation, recipe, setting)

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

    def fit_heads(self) -> Candidate:
        """Return the frozen network with closed-form heads."""
        learned = {}
        for name, tensors in self.frozen.exits.items():
            features, (kernel, bias) = self.seen.solve(tensors.features)
            tensors.learned_layer.set_weights([kernel, bias])
            learned[name] = features @ kernel + bias
        return self._calibrate(self.frozen, learned, self.seen)

    def fine_tune(self, rate: float) -> tuple[Candidate | None, Position]:
        """Return the network after gradient descent from its starting weights, if any round left
        it finite, and where the descent ended."""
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
        end = self._descend(model, tables, rate)
        if not end.kept:
            return None, end
        model.set_weights(end.kept)
        if (team := self.setting.team).workers > 1:  # Each has had its own BatchNorm statistics.
            set_weights(model.layers, load(team.from_chief(save(get_weights(model.layers)))))
        logits = self._validation_logits()
        if not all(np.isfinite(one).all() for one in logits.values()):
            return None, end
        seen = self.seen
        if PIXELS in inputs and spec.shared_to:
            # The stages that the moments come from have moved.
            once = recipe.model_copy(update={"views": 1})
            seen = observe(network, {}, self.train, self.validation, once, self.setting)
        return self._calibrate(network, logits, seen), end

    def _descend(self, model: keras.Model, tables: dict[str, list[int]], rate: float) -> Position:
        recipe, setting, name = self.recipe, self.setting, f"{self.name} at {rate}"
        validation = batches(
            self.seen.held_out.source(sorted(model.input)),
            make_targets(tables, self.validation.truth, False),
            recipe.batch_size,
        ).take(-1 if recipe.keep_best else math.ceil(_CURVE_IMAGES / recipe.batch_size))
        exits = [tensors.learned for tensors in self.tuned.exits.values()]
        learner = Learner(model, exits, recipe, setting.team)
        path = setting.checkpoints / (name + CHECKPOINT_SUFFIX)
        with scalar_log(setting.draft / TENSORBOARD / name) as log:
            return descend(
                learner,
                functools.partial(self._training_batches, tables),
                validation,
                make_schedule(recipe, len(self.train.scenes)),
                rate,
                recipe.keep_best,
                Checkpoint(path, learner.variables, setting.team),
                log,
            )

    def _training_batches(
        self, tables: dict[str, list[int]], size: int, skip: int
    ) -> tf.data.Dataset:
        recipe, spec, cache = self.recipe, self.tuned.spec, self.seen.cache

        def endless(inputs: Iterable[str], outputs: Iterable[str], size: int) -> tf.data.Dataset:
            targets = make_targets(
                {name: tables[name] for name in outputs}, self.train.truth, recipe.balance
            )
            return batches(
                cache.source(sorted(inputs)),
                targets.of(self.setting.team.shard),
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
            run = part_runner(network, exit.scale, cut, [learned], self.setting.team.device)
            given = self.seen.held_out.arrays[cut][0]
            chunks = [{cut: given[start : start + 64]} for start in range(0, len(given), 64)]
            found[exit.name] = np.concatenate([one[learned] for one in in_parallel(run, chunks)])
        return found

    def _calibrate(
        self, network: Network, learned: dict[str, np.ndarray], seen: Observed
    ) -> Candidate:
        # A fine-tuned network shares fewer stages, so its moments lead the frozen network's.
        evidence = {
            name: seen.solve(
                str(seen.network.exits[name].moments), network.shape(tensors.moments)[0]
            )
            for name, tensors in network.exits.items()
            if tensors.moments
        }
        return calibrate(
            network, learned, evidence, self.validation.truth, self.recipe.max_accuracy_drop
        )
