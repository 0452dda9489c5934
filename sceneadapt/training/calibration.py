"""Calibrating a network on held-out images: its probabilities, its novelty and its early exits."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from sceneadapt.errors import TrainingError
from sceneadapt.models.assembly import Network
from sceneadapt.models.weights import Weights, get_weights
from sceneadapt.policy.calibration import Calibration, calibrate_exits
from sceneadapt.policy.chain import replay
from sceneadapt.policy.novelty import MOMENTS, Detector, Distance, logit_score, vector_scores
from sceneadapt.policy.stopping import Policy
from sceneadapt.spec.model import Exit, Spec
from sceneadapt.spec.recipe import Recipe
from sceneadapt.storage.run_folder import History
from sceneadapt.task import task_of
from sceneadapt.training.discriminant import Discriminant, Linear


@dataclass(frozen=True)
class FittedModel:
    """A calibrated model.

    Attributes:
        spec: The network's, with any thresholds.
        outputs: Each exit's probabilities and novelty for the held-out images.
        score: The task's on those images, with early exit on.
        scores: That of each candidate that it was chosen from.
        history: The learning curves.
        divergence: If the loss stopped being finite at every learning rate, the error to raise
            once this, the last good model, has been kept.
    """

    network: Network
    spec: Spec
    weights: Weights
    detectors: dict[str, Detector]
    calibration: Calibration
    outputs: dict[str, np.ndarray]
    score: float
    scores: dict[str, float] = field(default_factory=dict)
    history: History = field(default_factory=list)
    divergence: TrainingError | None = None


@dataclass(frozen=True)
class Readout:
    """What is fitted in closed form to one exit's vectors, and what it makes of held-out images.

    Attributes:
        evidence: For an evidence head, the linear maps of its moments.
        distances: By kind of vector.
        logits: Those of the `learned` layer, then those of `evidence`.
        scores: `[images, scores]`, from `vector_scores`.
    """

    evidence: list[Linear]
    distances: dict[str, Distance]
    logits: list[np.ndarray]
    scores: np.ndarray

    @classmethod
    def of(
        cls,
        discriminants: Mapping[str, Discriminant],
        vectors: Mapping[str, np.ndarray],
        learned: np.ndarray,
        fold: int,
        spectral: Sequence[Linear],
    ) -> "Readout":
        """Fit to all images but a fold's, whose `vectors` and `learned` logits these are."""
        distances = {k: discriminants[k].distance(one.shape[1], fold) for k, one in vectors.items()}
        scores = np.hstack(vector_scores(distances, vectors))
        if MOMENTS not in vectors:
            return cls([], distances, [learned], scores)
        moments = vectors[MOMENTS]
        evidence = [discriminants[MOMENTS].solve(moments.shape[1], fold), *spectral]
        logits = [moments @ kernel + bias for kernel, bias in evidence]
        return cls(evidence, distances, [learned, *logits], scores)

    def judged_by(self, folds: Sequence["Readout"]) -> "Readout":
        """Return this fit with the held-out images of some folds, as each fold's fit saw them."""
        logits = [np.vstack(parts) for parts in zip(*(one.logits for one in folds), strict=True)]
        return replace(self, logits=logits, scores=np.vstack([one.scores for one in folds]))


def calibrate(
    network: Network, readouts: Mapping[str, Readout], truth: np.ndarray, recipe: Recipe
) -> FittedModel:
    """Calibrate a network whose `learned` layers are fitted, given the held-out images' truth."""
    spec, task = network.spec, task_of(network.spec)
    outputs, detectors = {}, {}
    earlier: list[np.ndarray] = []
    for exit in spec.exits:
        readout, labels = readouts[exit.name], task.at_exit(truth, spec.label_table(exit))
        parts = readout.logits + (earlier if readout.evidence else [])
        earlier = [blend_logits(network, exit, parts, readout.evidence, labels)]
        described = readout.logits[:1] * bool(readout.evidence) + earlier
        scores = np.hstack([readout.scores, *map(logit_score, described)])
        # On every class, or a familiar image that a router sends astray would set the limit.
        detectors[exit.name] = Detector.calibrated(readout.distances, scores)
        outputs[exit.name] = task.to_probabilities(earlier[0])
        outputs[exit.novelty] = detectors[exit.name].blend(scores)
    task = task.thresholded(outputs[spec.exits[-1].name], truth)
    spec = spec.model_copy(update={"thresholds": task.thresholds})
    calibration = Calibration(images=len(truth))
    if not spec.router:
        calibration = calibrate_exits(task, [outputs[name] for name in spec.exit_names], truth)
        calibration = calibration.with_novelties(
            [outputs[exit.novelty] for exit in spec.exits],
            [task.confidence(outputs[name]) for name in spec.exit_names[:-1]],
        )
    calibration = calibration.model_copy(
        update=recipe.model_dump(include={"max_accuracy_drop", "max_unknown"})
    )
    # A routed model is sent by the true label here, since its candidates all share one router.
    sent_to = np.array(spec.class_exits)[truth] if spec.router else None
    answers = replay(Policy(spec, calibration), outputs, sent_to)
    score, weights = task.score(answers.probabilities, truth), get_weights(network.model.layers)
    return FittedModel(network, spec, weights, detectors, calibration, outputs, score)


def blend_logits(
    network: Network,
    exit: Exit,
    parts: Sequence[np.ndarray],
    evidence: Sequence[Linear],
    labels: np.ndarray,
) -> np.ndarray:
    """Fold blending weights, or a temperature, into an exit's last layer, and return its logits.

    Args:
        network: Has the exit.
        exit: The exit.
        parts: The held-out images' logits from each source that it blends.
        evidence: For an evidence head, the maps that gave those from the second on.
        labels: Their truth at this exit.
    """
    tensors, task = network.exits[exit.name], task_of(network.spec)
    known = task.teaches(labels)
    weights, shift = task.blend([part[known] for part in parts], labels[known])
    same = np.eye(len(exit.classes)), np.zeros(len(exit.classes))
    layer = tensors.evidence_layer or tensors.learned_layer
    first = same if evidence else layer.get_weights()
    maps = [first, *evidence, *[same] * (len(parts) - len(evidence) - 1)]
    kernels = [kernel * own for (kernel, _), own in zip(maps, weights, strict=True)]
    bias = shift + sum(bias * own for (_, bias), own in zip(maps, weights, strict=True))
    if evidence:  # These all read the same moments.
        kernels[1 : 1 + len(evidence)] = [sum(kernels[1 : 1 + len(evidence)])]
    kernel = np.concatenate(kernels)
    if task.exclusive:
        # What all logits share changes no probability, but would swamp the attention maps.
        kernel, bias = kernel - kernel.mean(axis=1, keepdims=True), bias - bias.mean()
    layer.set_weights([kernel, bias])
    return shift + sum(part * own for part, own in zip(parts, weights, strict=True))
