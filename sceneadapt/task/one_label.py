"""One label an image."""

from collections.abc import Mapping, Sequence
from types import ModuleType
from typing import TYPE_CHECKING, Any

import numpy as np

from sceneadapt.task.base import PULL, Targets, Task
from sceneadapt.task.metrics import Evaluation
from sceneadapt.task.targets import class_indices, emphasis

if TYPE_CHECKING:
    from sceneadapt.data.scenes import Scene


class OneLabel(Task):
    """The truth is int `[n]`: each image's place among the classes, or -1 if an exit lacks it."""

    exclusive, activation = True, "softmax"
    credit_name = score_name = "accuracy"
    evaluation = Evaluation

    def truth(self, scenes: Sequence["Scene"], classes: Sequence[str]) -> np.ndarray:
        return class_indices(scenes, classes)

    def at_exit(self, truth: np.ndarray, table: Sequence[int]) -> np.ndarray:
        return np.array(table, np.int32)[truth]

    def teaches(self, truth: np.ndarray) -> np.ndarray:
        return truth >= 0

    def members(self, truth: np.ndarray, classes: int) -> np.ndarray:
        return np.equal.outer(truth, np.arange(classes))

    def targets(
        self, tables: Mapping[str, Sequence[int]], truth: np.ndarray, balance: bool
    ) -> Targets:
        emphases = emphasis(truth) if balance else np.ones(len(truth))
        targets = {}
        for name, table in tables.items():
            labels = self.at_exit(truth, table)
            weights = emphases * self.teaches(labels)
            # Keras refuses a negative label even at weight zero, and divides by the whole batch.
            weights = weights / (weights.mean() or 1)
            targets[name] = np.maximum(labels, 0), weights.astype(np.float32)
        return targets

    def loss(self, targets: Any, logits: Any, smoothing: float, xp: ModuleType) -> Any:
        count = logits.shape[-1]
        smoothed = xp.one_hot(targets, count) * (1 - smoothing) + smoothing / count
        return -xp.sum(smoothed * xp.log_softmax(logits), -1)

    def starting_bias(self, truth: np.ndarray, classes: int) -> np.ndarray:
        return np.zeros(classes)

    def discriminant_logits(
        self, shares: np.ndarray, lengths: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        # Half the log prior matches the root by which the loss weighs rare classes up.
        return np.ones(len(shares)), (np.log(shares) - lengths) / 2

    def contests(self, truth: np.ndarray, classes: int) -> list[tuple[np.ndarray, np.ndarray]]:
        return [(np.arange(classes), truth)]

    def blend(
        self, logits: Sequence[np.ndarray], truth: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        classes = logits[0].shape[1]
        return np.outer(_blend_weights(logits, truth), np.ones(classes)), np.zeros(classes)

    def to_probabilities(self, logits: np.ndarray) -> np.ndarray:
        from scipy.special import softmax

        return softmax(logits, axis=1)

    def thresholded(self, probabilities: np.ndarray, truth: np.ndarray) -> Task:
        return self

    def chosen(self, probabilities: Any, xp: ModuleType = np) -> Any:
        places = np.arange(probabilities.shape[1], dtype="int32")
        return xp.equal(xp.argmax(probabilities, 1)[:, None], places)

    def credit(self, probabilities: Any, truth: Any, xp: ModuleType = np) -> Any:
        return xp.where(xp.equal(xp.argmax(probabilities, 1), truth), 1.0, 0.0)

    def confidence(self, probabilities: Any, xp: ModuleType = np) -> Any:
        return xp.max(probabilities, axis=1, keepdims=True)

    def risk(self, probabilities: Any, xp: ModuleType = np) -> Any:
        return xp.sum(xp.sort(probabilities, axis=1)[:, :-1], axis=1, keepdims=True)

    def doubt(self, probabilities: np.ndarray) -> np.ndarray:
        second, first = np.sort(probabilities, axis=1)[:, -2:].T
        return 1 - (first - second)

    def odds_against(self, probabilities: np.ndarray, truth: np.ndarray) -> np.ndarray:
        own, logs = self.members(truth, probabilities.shape[1]), np.log(probabilities + 1e-300)
        return np.where(own, -np.inf, logs).max(axis=1) - logs[own]

    def log_loss(self, probabilities: np.ndarray, truth: np.ndarray) -> float:
        return -float(np.log(probabilities[np.arange(len(truth)), truth] + 1e-12).mean())

    def score(self, probabilities: np.ndarray, truth: np.ndarray) -> float:
        return float(self.credit(probabilities, truth).mean())


def _blend_weights(logits: Sequence[np.ndarray], truth: np.ndarray) -> np.ndarray:
    """Return the weight for each set of logits that makes their sum's softmax a probability.

    With one set this is temperature scaling. Targets are softened as in Platt's method, so a
    validation split with no mistakes does not drive the confidence to one.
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
        value = -(targets * log_probabilities).sum() + PULL * uneven @ uneven / 2
        return value / count, (slope + PULL * uneven) / count

    return minimize(loss, np.ones(parts), jac=True, bounds=[(1e-3, 30)] * parts).x / spreads
