"""Fitting one network: heads in closed form, then fine-tuning, and keeping what validates best."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import tensorflow as tf
from keras import layers

from sceneadapt.core import progress
from sceneadapt.core.catalog import entry_named
from sceneadapt.core.plan import Plan
from sceneadapt.core.recipe import NOTHING_FROZEN
from sceneadapt.core.runs import TENSORBOARD, History
from sceneadapt.core.spec import PIXELS
from sceneadapt.core.workers import in_parallel
from sceneadapt.errors import SettingError, listed
from sceneadapt.models.assembly import Network
from sceneadapt.models.devices import part_runner
from sceneadapt.models.weights import Weights, get_weights, set_weights
from sceneadapt.training.answering import Candidate, calibrate
from sceneadapt.training.descent import Diverged, descend
from sceneadapt.training.frozen_pass import Labelled, Observed, observe
from sceneadapt.training.pipeline import batches, make_targets, side_by_side
from sceneadapt.training.start import start_network

_STEP_PIXELS = 110**2


@dataclass(frozen=True)
class Setting:
    """What fitting needs besides its plan and its images.

    Attributes:
        device: `cpu` or `gpu`.
        disk: The run's folder, for logs and for caches that are too large for memory.
        published: Pretrained weights by model name.
        earlier: The weights of the `--init` model, if any.
    """

    device: str
    disk: Path
    published: dict[str, Weights]
    earlier: Weights


@dataclass(frozen=True)
class Fitted:
    """The chosen model with its weights in place, each candidate's accuracy, and the curves."""

    best: Candidate
    accuracies: dict[str, float]
    history: History


def fit(
    plan: Plan, train: Labelled, validation: Labelled, setting: Setting, prefix: str = ""
) -> Fitted:
    """Fit a plan's exits. A router is fitted apart, with its layers' `prefix`."""
    fitter = _Fitter(plan, train, validation, setting, prefix)
    best = fitter.fit_heads()
    accuracies = {"frozen": best.accuracy}
    history: History = []
    rates = (plan.recipe.learning_rate or ()) if plan.tuned else ()
    for rate in rates:
        try:
            candidate, rows = fitter.fine_tune(rate)
        except Diverged as error:
            if rate == rates[-1] and not history:
                raise
            progress.remark(str(error))
            continue
        history += rows
        accuracies[f"fine-tuned at {rate:g}"] = candidate.accuracy
        if candidate.accuracy >= best.accuracy:
            best = candidate
    set_weights(best.network.model.layers, best.weights)
    return Fitted(best, accuracies, history)


class _Fitter:
    """Holds what the one pass over the images gives, for every candidate to be made from."""

    def __init__(
        self, plan: Plan, train: Labelled, validation: Labelled, setting: Setting, prefix: str
    ) -> None:
        self.recipe = recipe = plan.recipe
        self.train, self.validation, self.setting = train, validation, setting
        published = setting.published.get(plan.frozen.name, {}) if recipe.pretrained else {}

        self.frozen = self.tuned = start_network(
            plan.frozen, recipe, published, setting.earlier, prefix
        )
        if plan.tuned and plan.tuned != plan.frozen:
            earlier = setting.earlier | get_weights(self.frozen.model.layers)
            self.tuned = start_network(plan.tuned, recipe, published, earlier, prefix)
        self.start_weights = get_weights(self.tuned.model.layers) if plan.tuned else {}
        self.cuts = {name: self._cut(name) for name in plan.frozen.exit_names} if plan.tuned else {}
        self.seen = self._observe(self.frozen, self.cuts, recipe.views or 1)

    def _observe(self, network: Network, cuts: dict[str, str], views: int) -> Observed:
        setting = self.setting
        return observe(
            network, cuts, self.train, self.validation, views, setting.device, setting.disk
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

    def fit_heads(self) -> Candidate:
        """Return the frozen network with closed-form heads."""
        learned = {}
        for name, tensors in self.frozen.exits.items():
            features, (kernel, bias) = self.seen.solve(tensors.features)
            tensors.learned_layer.set_weights([kernel, bias])
            learned[name] = features @ kernel + bias
        return self._calibrate(self.frozen, learned, self.seen)

    def fine_tune(self, rate: float) -> tuple[Candidate, History]:
        """Return the network after gradient descent from its starting weights, and its curves."""
        network, spec, recipe = self.tuned, self.tuned.spec, self.recipe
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
        # Pretrained depthwise filters gain nothing from their gradient, which is slow to compute.
        resting = [one for one in model.layers if isinstance(one, layers.DepthwiseConv2D)]
        for layer in resting:
            layer.trainable = not recipe.pretrained
        history = descend(
            model,
            self._training_batches(tables),
            batches(
                self.seen.held_out.source(inputs),
                make_targets(tables, self.validation.truth, False),
                recipe.batch_size,
            ),
            len(self.train.paths),
            recipe,
            rate,
            [tensors.learned for tensors in network.exits.values()],
            self.setting.device,
            self.setting.disk / TENSORBOARD / f"{spec.name} at {rate:g}",
        )
        for layer in resting:
            layer.trainable = True
        seen = self.seen
        if PIXELS in inputs and spec.shared_to:
            # The stages that the moments come from have moved.
            seen = self._observe(network, {}, 1)
        return self._calibrate(network, self._validation_logits(), seen), history

    def _training_batches(self, tables: dict[str, list[int]]) -> tf.data.Dataset:
        recipe, spec, cache = self.recipe, self.tuned.spec, self.seen.cache

        def endless(inputs: Iterable[str], outputs: Iterable[str], size: int) -> tf.data.Dataset:
            targets = make_targets(
                {name: tables[name] for name in outputs}, self.train.truth, recipe.balance
            )
            return batches(
                cache.source(sorted(inputs)),
                targets,
                size,
                seed=recipe.seed,
                augment=recipe.augment,
                endless=True,
            )

        if not spec.shared_to or PIXELS in self.cuts.values():
            return endless(set(self.cuts.values()), tables, recipe.batch_size)
        # A small glance learns slowest and costs least, so it sees more images at each step.
        return side_by_side(
            [
                endless(
                    [self.cuts[exit.name]],
                    [self.tuned.exits[exit.name].learned],
                    recipe.batch_size * max(1, round(_STEP_PIXELS / exit.scale**2)),
                )
                for exit in spec.exits
            ]
        )

    def _validation_logits(self) -> dict[str, np.ndarray]:
        network, found = self.tuned, {}
        for exit in network.spec.exits:
            learned, cut = network.exits[exit.name].learned, self.cuts[exit.name]
            run = part_runner(network, exit.scale, cut, [learned], self.setting.device)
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
