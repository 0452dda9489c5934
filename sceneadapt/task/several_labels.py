"""Any number of labels an image, each with a probability and a threshold of its own."""

from collections.abc import Mapping, Sequence
from types import ModuleType
from typing import TYPE_CHECKING, Any

import numpy as np

from sceneadapt.spec.model import EVEN_ODDS
from sceneadapt.task.base import PULL, Targets, Task
from sceneadapt.task.label_metrics import MultilabelEvaluation, mean_average_precision
from sceneadapt.task.targets import class_places

if TYPE_CHECKING:
    from sceneadapt.data.scenes import Scene

_LOWEST_THRESHOLD = 0.1
# How firmly a label's own gain and bias are held to those of all labels, as a prior's precision.
_GAIN_PULL, _BIAS_PULL = 20.0, 1.0
_MOST_EXPLAINED = 0.9  # Of a label's variance. A discriminant flatters the images that it learned.


class SeveralLabels(Task):
    """The truth is bool `[n, classes]`. An answer's credit is its F1 against an image's labels."""

    exclusive, activation = False, "sigmoid"
    credit_name, score_name = "image F1", "mean average precision"
    evaluation = MultilabelEvaluation

    def truth(self, scenes: Sequence["Scene"], classes: Sequence[str]) -> np.ndarray:
        places, truth = class_places(scenes, classes), np.zeros((len(scenes), len(classes)), bool)
        for row, scene in enumerate(scenes):
            truth[row, [places[name] for name in scene.labels]] = True
        return truth

    def at_exit(self, truth: np.ndarray, table: Sequence[int]) -> np.ndarray:
        return truth  # Only a routed model's exits lack classes.

    def teaches(self, truth: np.ndarray) -> np.ndarray:
        return np.ones(len(truth), bool)

    def members(self, truth: np.ndarray, classes: int) -> np.ndarray:
        return truth

    def targets(
        self, tables: Mapping[str, Sequence[int]], truth: np.ndarray, balance: bool
    ) -> Targets:
        # Labels do not compete, so it is its threshold that makes up for one's rarity.
        return dict.fromkeys(tables, (truth.astype(np.float32), np.ones(len(truth), np.float32)))

    def loss(self, targets: Any, logits: Any, smoothing: float, xp: ModuleType) -> Any:
        smoothed = targets * (1 - smoothing) + smoothing / logits.shape[-1]
        return xp.sum(xp.softplus(logits) - smoothed * logits, -1)

    def starting_bias(self, truth: np.ndarray, classes: int) -> np.ndarray:
        return _log_odds((truth.sum(axis=0) + 1) / (len(truth) + 2))

    def discriminant_logits(
        self, shares: np.ndarray, lengths: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        # One solution under the covariance of all images gives each label's two-class discriminant,
        # since the covariance within its two classes differs from that by a matrix of rank one.
        rest = np.maximum(1 - shares, 1e-6)
        gain = 1 / rest / (1 - np.minimum(lengths * shares / rest, _MOST_EXPLAINED))
        return gain, _log_odds(shares) - gain * lengths * (rest - shares) / rest / 2

    def contests(self, truth: np.ndarray, classes: int) -> list[tuple[np.ndarray, np.ndarray]]:
        return [(np.array([-1, place]), one.astype(int)) for place, one in enumerate(truth.T)]

    def blend(
        self, logits: Sequence[np.ndarray], truth: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Platt's method, with weights that labels share, and a gain and a bias for each."""
        from scipy.optimize import minimize

        stacked = np.stack(logits, axis=-1).astype(float)
        count, classes, parts = stacked.shape
        spreads = np.maximum(stacked.std(axis=(0, 1)), 1e-9)
        stacked /= spreads
        present = truth.sum()
        targets = np.where(truth, (present + 1) / (present + 2), 1 / (truth.size - present + 2))
        ends = np.cumsum([parts, classes, classes])

        def loss(values: np.ndarray) -> tuple[float, np.ndarray]:
            weights, gains, biases, shift = np.split(values, ends)
            blended = stacked @ weights
            found = blended * (1 + gains) + biases + shift
            errors, uneven = self.to_probabilities(found) - targets, weights - weights.mean()
            priors = PULL * uneven, _GAIN_PULL * gains, _BIAS_PULL * biases
            value = np.sum(np.logaddexp(0, found) - targets * found)
            value += (priors[0] @ uneven + priors[1] @ gains + priors[2] @ biases) / 2
            slopes = (
                np.tensordot(errors * (1 + gains), stacked, 2) + priors[0],
                np.sum(errors * blended, axis=0) + priors[1],
                errors.sum(axis=0) + priors[2],
                [errors.sum()],
            )
            return value / count, np.concatenate(slopes) / count

        start = np.concatenate([np.ones(parts), np.zeros(2 * classes + 1)])
        bounds = [(1e-3, 30)] * parts + [(-0.9, 9)] * classes + [(-30, 30)] * (classes + 1)
        weights, gains, biases, shift = np.split(
            minimize(loss, start, jac=True, bounds=bounds).x, ends
        )
        return np.outer(weights / spreads, 1 + gains), biases + shift

    def to_probabilities(self, logits: np.ndarray) -> np.ndarray:
        from scipy.special import expit

        return expit(logits)

    def thresholded(self, probabilities: np.ndarray, truth: np.ndarray) -> Task:
        """A calibrated label's F1 peaks at a threshold of half that peak (Lipton et al., 2014).

        The peak's height is far steadier on a few images than its place is.
        """
        ranked = np.take_along_axis(truth, np.argsort(-probabilities, axis=0), axis=0)
        said, present = np.arange(1, len(truth) + 1)[:, None], truth.sum(axis=0)
        peaks = (2 * ranked.cumsum(axis=0) / (said + present)).max(axis=0)
        halves = np.where(present, np.maximum(peaks / 2, _LOWEST_THRESHOLD), EVEN_ODDS)
        return SeveralLabels(tuple(halves.round(2).tolist()))

    def chosen(self, probabilities: Any, xp: ModuleType = np) -> Any:
        return xp.greater_equal(probabilities, np.array(self.thresholds, "float32"))

    def credit(self, probabilities: Any, truth: Any, xp: ModuleType = np) -> Any:
        said = xp.where(self.chosen(probabilities, xp), 1.0, 0.0)
        return 1 - xp.sum(xp.abs(said - truth), 1) / xp.maximum(xp.sum(said + truth, 1), 1.0)

    def confidence(self, probabilities: Any, xp: ModuleType = np) -> Any:
        return 1.0 - self.risk(probabilities, xp)

    def risk(self, probabilities: Any, xp: ModuleType = np) -> Any:
        wrong, present = (
            xp.mean(one, axis=1, keepdims=True) * float(probabilities.shape[1])
            for one in (xp.minimum(probabilities, 1.0 - probabilities), probabilities)
        )
        return wrong / xp.maximum(present * 2.0, 1.0)

    def doubt(self, probabilities: np.ndarray) -> np.ndarray:
        return 2 * np.minimum(probabilities, 1 - probabilities).max(axis=1)

    def odds_against(self, probabilities: np.ndarray, truth: np.ndarray) -> np.ndarray:
        return (_log_odds(probabilities) * np.where(truth, -1, 1)).max(axis=1)

    def log_loss(self, probabilities: np.ndarray, truth: np.ndarray) -> float:
        own = np.where(truth, probabilities, 1 - probabilities)
        return -float(np.log(own + 1e-12).sum(axis=1).mean())

    def score(self, probabilities: np.ndarray, truth: np.ndarray) -> float:
        return mean_average_precision(probabilities, truth)


def _log_odds(probabilities: np.ndarray) -> np.ndarray:
    return np.log(probabilities + 1e-12) - np.log(1 - probabilities + 1e-12)
