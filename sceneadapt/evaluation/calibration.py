"""Fitting confidence and early exits to validation data, by replaying stored logits."""

import math
from collections.abc import Sequence

import numpy as np
from scipy.optimize import minimize
from scipy.special import log_softmax

from sceneadapt.core.stopping import Calibration

_PULL = 0.05  # Towards even weights: it settles what a few validation images cannot.


def blend_weights(logits: Sequence[np.ndarray], truth: np.ndarray) -> np.ndarray:
    """Return the weight for each set of logits that makes their sum's softmax a probability.

    With one set this is temperature scaling. Targets are softened as in Platt's method, so a
    validation split with no mistakes does not drive the confidence to one.

    Args:
        logits: Float `[images, classes]` arrays.
        truth: Int `[images]`.
    """
    stacked = np.stack(logits, axis=-1).astype(float)
    count, classes, parts = stacked.shape
    if not count or classes < 2:
        return np.full(parts, 1 / parts)
    stacked -= stacked.mean(axis=1, keepdims=True)
    spreads = np.maximum(stacked.std(axis=(0, 1)), 1e-9)
    stacked /= spreads
    doubt = 1 / (count + 2)
    targets = np.full((count, classes), doubt / (classes - 1))
    targets[np.arange(count), truth] = 1 - doubt

    def loss(weights: np.ndarray) -> tuple[float, np.ndarray]:
        log_probabilities = log_softmax(stacked @ weights, axis=1)
        slope = np.tensordot(np.exp(log_probabilities) - targets, stacked, 2)
        uneven = weights - weights.mean()
        value = -(targets * log_probabilities).sum() + _PULL * uneven @ uneven / 2
        return value / count, (slope + _PULL * uneven) / count

    return minimize(loss, np.ones(parts), jac=True, bounds=[(1e-3, 30)] * parts).x / spreads


def calibrate_exits(
    probabilities: Sequence[np.ndarray], truth: np.ndarray, max_accuracy_drop: float
) -> Calibration:
    """Record the threshold below which each validation image would lose its right answer.

    Args:
        probabilities: Each exit's, in order, as float `[images, classes]`.
        truth: Int `[images]`.
        max_accuracy_drop: The default budget, in points.
    """
    harm = np.zeros(len(truth))
    highest = np.zeros(len(truth))
    floors = []
    for early in probabilities[:-1]:
        confidence = early.max(axis=1)
        # Rounded down, so that the image which sets a floor still passes it.
        floors.append(
            math.floor(confidence[early.argmax(axis=1) == truth].min(initial=1) * 1e5 - 1) / 1e5
        )
        confidence = np.where(confidence > floors[-1], confidence, 0)
        # At any threshold that this exit passes, a more confident earlier one would have answered.
        reached = confidence > highest
        harm = np.where(reached & (early.argmax(axis=1) != truth), confidence, harm)
        highest = np.maximum(highest, confidence)
    harm = harm[(probabilities[-1].argmax(axis=1) == truth) & (harm > 0)]
    # Rounded up, so that a last-digit difference between runtimes cannot let these through.
    harms = np.ceil(np.sort(harm)[::-1] * 1e5 + 1) / 1e5
    return Calibration(
        images=len(truth), harms=harms.tolist(), floors=floors, max_accuracy_drop=max_accuracy_drop
    )
