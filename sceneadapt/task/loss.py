"""The loss, the activation that goes with it, and what makes an answer right and confident.

Functions that take `xp` work on `numpy` and on `keras.ops` alike.
"""

from collections.abc import Sequence
from types import ModuleType
from typing import Any

import numpy as np

ACTIVATION = "softmax"  # From an exit's logits to its probabilities.
_PULL = 0.05  # Towards even weights: it settles what a few validation images cannot.


def cross_entropy(labels: Any, logits: Any, smoothing: float, xp: ModuleType) -> Any:
    """Return the training loss of each image, from int `[n]` labels and `[n, classes]` logits."""
    count = logits.shape[-1]
    targets = xp.one_hot(labels, count) * (1 - smoothing) + smoothing / count
    return -xp.sum(targets * xp.log_softmax(logits), -1)


def log_loss(probabilities: np.ndarray, truth: np.ndarray) -> float:
    """Return the mean cross-entropy of `[n, classes]` probabilities."""
    return -float(np.log(probabilities[np.arange(len(truth)), truth] + 1e-12).mean())


def to_probabilities(logits: np.ndarray) -> np.ndarray:
    """Return `ACTIVATION` of `[n, classes]` logits."""
    from scipy.special import softmax

    return softmax(logits, axis=1)


def confidence(probabilities: Any, xp: ModuleType = np) -> Any:
    """Return how likely each answer is to be right, as `[n, 1]`."""
    return xp.max(probabilities, axis=1, keepdims=True)


def is_right(outputs: Any, labels: Any, xp: ModuleType = np) -> Any:
    """Return bool `[n]` for logits or probabilities. Losing a right answer counts as a harm."""
    return xp.equal(xp.argmax(outputs, -1), labels)


def blend_weights(logits: Sequence[np.ndarray], truth: np.ndarray) -> np.ndarray:
    """Return the weight for each set of logits that makes their sum's softmax a probability.

    With one set this is temperature scaling. Targets are softened as in Platt's method, so a
    validation split with no mistakes does not drive the confidence to one.

    Args:
        logits: Float `[images, classes]` arrays.
        truth: Int `[images]`.
    """
    from scipy.optimize import minimize
    from scipy.special import log_softmax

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
