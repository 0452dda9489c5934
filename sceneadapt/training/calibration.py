"""Setting each exit's last layers so that its output is a calibrated probability."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np
from keras import layers

from sceneadapt.errors import TrainingError
from sceneadapt.models.assembly import Network
from sceneadapt.models.weights import Weights, get_weights
from sceneadapt.policy.calibration import Calibration, calibrate_exits
from sceneadapt.policy.chain import replay
from sceneadapt.policy.stopping import Policy
from sceneadapt.storage.run_folder import History
from sceneadapt.task.loss import blend_weights, is_right, to_probabilities
from sceneadapt.training.discriminant import Linear


@dataclass(frozen=True)
class FittedModel:
    """A calibrated model.

    Attributes:
        accuracy: On the validation images, with early exit on.
        accuracies: That of each candidate that it was chosen from.
        history: The learning curves.
        divergence: If the loss stopped being finite at every learning rate, the error to raise
            once this, the last good model, has been kept.
    """

    network: Network
    weights: Weights
    calibration: Calibration
    accuracy: float
    accuracies: dict[str, float] = field(default_factory=dict)
    history: History = field(default_factory=list)
    divergence: TrainingError | None = None


def calibrate(
    network: Network,
    learned: Mapping[str, np.ndarray],
    evidence: Mapping[str, tuple[np.ndarray, Linear]],
    truth: np.ndarray,
    max_accuracy_drop: float,
) -> FittedModel:
    """Fold blending weights and temperatures into the network, and calibrate its early exits.

    Args:
        network: With its `learned` layers fitted.
        learned: By exit, that layer's output for the validation images.
        evidence: By exit with an evidence head, those images' moments and a linear map of them.
        truth: Int `[images]`.
        max_accuracy_drop: The default budget in points.
    """
    spec = network.spec
    probabilities = {}
    earlier: list[np.ndarray] = []
    for exit in spec.exits:
        tensors = network.exits[exit.name]
        labels = np.array(spec.label_table(exit))[truth]
        parts = [learned[exit.name]]
        if tensors.evidence_layer:
            moments, (kernel, bias) = evidence[exit.name]
            parts += [moments @ kernel + bias, *earlier]
        weights = blend_weights([part[labels >= 0] for part in parts], labels[labels >= 0])
        if tensors.evidence_layer:
            same = np.eye(len(exit.classes))
            maps = [
                weight * one for weight, one in zip(weights, (same, kernel, same), strict=False)
            ]
            _set_centred(tensors.evidence_layer, np.concatenate(maps), weights[1] * bias)
        else:
            layer = tensors.learned_layer
            _set_centred(layer, *(weights[0] * one for one in layer.get_weights()))
        earlier = [np.stack(parts, axis=-1) @ weights]
        probabilities[exit.name] = to_probabilities(earlier[0])
    calibration = Calibration(images=len(truth), max_accuracy_drop=max_accuracy_drop)
    if not spec.router:
        calibration = calibrate_exits(list(probabilities.values()), truth, max_accuracy_drop)
    # A routed model is sent by the true label here, since its candidates all share one router.
    sent_to = np.array(spec.class_exits)[truth] if spec.router else None
    answers = replay(Policy(spec, calibration), probabilities, sent_to)
    accuracy = float(is_right(answers.probabilities, truth).mean())
    return FittedModel(network, get_weights(network.model.layers), calibration, accuracy)


def _set_centred(layer: layers.Dense, kernel: np.ndarray, bias: np.ndarray) -> None:
    """Take out what all classes' logits share. It changes no probability, but it would swamp the
    attention maps, which follow one logit."""
    layer.set_weights([kernel - kernel.mean(axis=1, keepdims=True), bias - bias.mean()])
