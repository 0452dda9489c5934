"""Fitting one network: heads in closed form, then fine-tuning, and keeping what validates best."""

import functools
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace

import keras
import numpy as np

from sceneadapt.data.preparation import Prepared
from sceneadapt.data.scenes import NO_FOLD
from sceneadapt.errors import SettingError, TrainingError, listed, warn
from sceneadapt.models.assembly import Network
from sceneadapt.models.devices import part_runner
from sceneadapt.models.weights import Weights, get_weights, set_weights
from sceneadapt.parallel import in_parallel
from sceneadapt.policy.chain import Runner
from sceneadapt.policy.novelty import FEATURES, MOMENTS
from sceneadapt.spec.model import PIXELS
from sceneadapt.spec.plan import Plan
from sceneadapt.spec.recipe import NOTHING_FROZEN
from sceneadapt.storage.run_folder import RunFolder
from sceneadapt.training.calibration import FittedModel, Readout, calibrate
from sceneadapt.training.checkpoints import TrainingState
from sceneadapt.training.discriminant import Discriminant
from sceneadapt.training.fine_tuning import FineTuner
from sceneadapt.training.frozen_pass import VectorSums, extract_features
from sceneadapt.training.initial_weights import start_network
from sceneadapt.training.strategy import Distribution

# Fits a network to all images but a fold's, and reads out each exit. None if it diverged.
Trial = Callable[[int], dict[str, Readout] | None]


def fit(
    plan: Plan,
    data: Prepared,
    published: Weights,
    earlier: Weights,
    distribution: Distribution,
    run: RunFolder,
    callbacks: Sequence[keras.callbacks.Callback] = (),
    worth_tuning: Callable[[FittedModel], bool] = lambda _: True,
) -> FittedModel:
    """Fit a plan's exits, and return the candidate that validates best, with its weights in place.

    Args:
        plan: What to fit. A router is fitted apart.
        data: The scenes to learn from and to calibrate on.
        published: The pretrained weights, if any.
        earlier: The weights of the `--init` model, if any.
        distribution: The devices and the workers.
        run: Takes the checkpoints and the learning curves.
        callbacks: The user's. They follow each loop that draws a learning curve.
        worth_tuning: Given the frozen candidate, says whether to go on.
    """
    fitter = _Fitter(plan, data, published, earlier, distribution, run)
    best = fitter.fit_heads()
    scores, history, problems = {"frozen": best.score}, [], []
    rates = (
        dict.fromkeys(plan.recipe.learning_rate or ()) if plan.tuned and worth_tuning(best) else {}
    )
    for rate in rates:
        candidate, ends = fitter.fine_tune(rate, callbacks)
        history += ends[0].history
        problems += [end.problem for end in ends if end.problem][:1]
        if candidate:
            scores[f"fine-tuned at {rate:g}"] = candidate.score
            best = max(candidate, best, key=lambda one: one.score)
    set_weights(best.network.model.layers, best.weights)
    divergence = TrainingError(problems.pop()) if 0 < len(problems) == len(rates) else None
    for problem in problems:
        warn(problem)
    return replace(best, scores=scores, history=history, divergence=divergence)


class _Fitter:
    """Holds what the one pass over the images gives, for every candidate to be made from."""

    def __init__(
        self,
        plan: Plan,
        data: Prepared,
        published: Weights,
        earlier: Weights,
        distribution: Distribution,
        run: RunFolder,
    ) -> None:
        self.recipe = recipe = plan.recipe
        self.data, self.distribution = data, distribution
        self.folds = np.array([scene.fold for scene in data.held_out])
        keras.utils.set_random_seed(recipe.seed)
        self.frozen = self.tuned = start_network(plan.frozen, recipe, published, earlier)
        if plan.tuned and plan.tuned != plan.frozen:
            earlier = earlier | get_weights(self.frozen.model.layers)
            self.tuned = start_network(plan.tuned, recipe, published, earlier)
        self.cuts = {name: self._cut(name) for name in plan.frozen.exit_names} if plan.tuned else {}
        self.features = extract_features(self.frozen, self.cuts, data, recipe, distribution, run)
        if plan.tuned:
            self.tuner = FineTuner(
                self.tuned, self.cuts, self.features, data, recipe, distribution, run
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

        def trial(fold: int) -> dict[str, Readout]:
            readouts = {}
            for name, tensors in self.frozen.exits.items():
                discriminants = self.features.sums.discriminants[name]
                vectors = self._frozen_vectors(self.frozen, name, fold)
                # An evidence head's own layer is only a part of it, so that is always fitted.
                if tensors.evidence_layer or not self.recipe.keep_heads:
                    tensors.learned_layer.set_weights(discriminants[FEATURES].solve(without=fold))
                kernel, bias = tensors.learned_layer.get_weights()
                learned = vectors[FEATURES] @ kernel + bias
                readouts[name] = self._read_out(name, discriminants, vectors, learned, fold)
            return readouts

        fitted = self._validate(self.frozen, trial)
        assert fitted
        return fitted

    def fine_tune(
        self, rate: float, callbacks: Sequence[keras.callbacks.Callback]
    ) -> tuple[FittedModel | None, list[TrainingState]]:
        """Return the fine-tuned network, unless it diverged, and where each fold's loop ended."""
        ends = []

        def trial(fold: int) -> dict[str, Readout] | None:
            ends.append(self.tuner.fine_tune(rate, fold, callbacks))
            return self._read_tuned(fold) if ends[-1].kept else None

        return self._validate(self.tuned, trial), ends

    def _validate(self, network: Network, trial: Trial) -> FittedModel | None:
        """Run a trial for each fold and, if they are several, one on all images; then calibrate."""
        folds, trials = np.unique(self.folds).tolist(), []
        for fold in folds + [NO_FOLD] * (self.data.folds > 1):
            if not (readouts := trial(fold)):
                return None
            trials.append(readouts)
        readouts = {
            name: readout.judged_by([one[name] for one in trials[: len(folds)]])
            for name, readout in trials[-1].items()
        }
        truth = self.data.task.truth(self.data.held_out, network.spec.classes)
        return calibrate(network, readouts, truth, self.recipe)

    def _read_out(
        self,
        exit: str,
        discriminants: Mapping[str, Discriminant],
        vectors: Mapping[str, np.ndarray],
        learned: np.ndarray,
        fold: int,
    ) -> Readout:
        spectral = []
        if logistic := self.features.sums.logistics.get(exit):
            spectral = [logistic.solve(vectors[MOMENTS].shape[1], fold, self.distribution)]
        return Readout.of(discriminants, vectors, learned, fold, spectral)

    def _frozen_vectors(self, network: Network, exit: str, fold: int) -> dict[str, np.ndarray]:
        # A fine-tuned network shares fewer stages, so its moments lead the frozen network's.
        stored, rows = self.features.held_out.arrays, self.folds == fold
        return {
            kind: stored[self.frozen.exits[exit].vectors[kind]][0, rows, : network.shape(name)[0]]
            for kind, name in network.exits[exit].vectors.items()
        }

    def _read_tuned(self, fold: int) -> dict[str, Readout] | None:
        """Run the cached images through the fine-tuned stages, whose vectors have moved."""
        network, features, distribution = self.tuned, self.features, self.distribution
        moved = (FEATURES, MOMENTS) if PIXELS in self.cuts.values() else (FEATURES,)
        train = self.data.learned[distribution.shard]
        sums, found = VectorSums(network, moved, train, 1, self.data.folds), {}
        for exit in network.spec.exits:
            tensors, cut = network.exits[exit.name], self.cuts[exit.name]
            names = [tensors.learned, *(tensors.vectors[k] for k in sums.discriminants[exit.name])]
            outputs = [name for name in names if name != cut]
            run = functools.partial(
                _run_chunk, part_runner(network, exit.scale, cut, outputs, distribution.device)
            )
            for rows, known in in_parallel(run, features.cache.chunks(cut)):
                sums.add(exit.name, rows, known)
            parts = [
                [known[name] for name in names]
                for _, known in in_parallel(run, features.held_out.chunks(cut))
            ]
            found[exit.name] = [np.vstack(column) for column in zip(*parts, strict=True)]
        sums.pool(distribution)
        if not all(np.isfinite(array).all() for arrays in found.values() for array in arrays):
            return None
        readouts = {}
        for name, arrays in found.items():
            learned, *values = (array[self.folds == fold] for array in arrays)
            vectors = self._frozen_vectors(network, name, fold)
            vectors |= zip(sums.discriminants[name], values, strict=True)
            discriminants = features.sums.discriminants[name] | sums.discriminants[name]
            readouts[name] = self._read_out(name, discriminants, vectors, learned, fold)
        return readouts


def _run_chunk(
    run: Runner, chunk: tuple[list[int], Mapping[str, np.ndarray]]
) -> tuple[list[int], dict[str, np.ndarray]]:
    rows, known = chunk
    return rows, {**known, **run(known)}
