"""A logistic regression on the features of pixels' spectra.

They have long tails, on which a discriminant is so sure of its mistakes that calibration all but
silences it.
"""

import math
import warnings

import numpy as np

from sceneadapt.data.scenes import NO_FOLD
from sceneadapt.task import Task
from sceneadapt.task.targets import emphasis
from sceneadapt.training.discriminant import Linear
from sceneadapt.training.strategy import Distribution

_MOST_IMAGES = 20_000
_ABSENT = -20.0  # The logit of a class that the sample lacks.


class Logistic:
    """Keeps the leading features of an even sample of one worker's training images."""

    def __init__(
        self, task: Task, leading: int, classes: int, labels: np.ndarray, folds: np.ndarray
    ) -> None:
        self._task = task
        self._step, self._classes = math.ceil(len(labels) / _MOST_IMAGES), classes
        self._labels, self._folds = labels[:: self._step], folds[:: self._step]
        self._features = np.zeros((len(self._labels), leading), np.float32)

    def add(self, rows: np.ndarray, features: np.ndarray) -> None:
        """Take in some images' `[n, features]`."""
        kept = rows % self._step == 0
        self._features[rows[kept] // self._step] = features[kept, : self._features.shape[1]]

    def solve(self, width: int, without: int, distribution: Distribution) -> Linear:
        """Return the workers' mean kernel `[width, classes]` and bias, leaving out one fold."""
        kept = (self._folds != without) | (without == NO_FOLD)
        features, labels = self._features[kept].astype(float), self._labels[kept]
        centre, spread = features.mean(axis=0), features.std(axis=0) + 1e-3
        # One more class stands for none of them.
        kernel, bias = np.zeros((width, self._classes + 1)), np.zeros(self._classes + 1)
        for classes, places in self._task.contests(labels, self._classes):
            weights, bias[classes] = _fit((features - centre) / spread, places, len(classes))
            kernel[: len(centre), classes] = weights / spread[:, None]
        bias -= centre @ kernel[: len(centre)]
        kernel, bias = (distribution.total(one) / distribution.workers for one in (kernel, bias))
        return kernel[:, :-1], bias[:-1]


def _fit(features: np.ndarray, labels: np.ndarray, classes: int) -> Linear:
    from sklearn.linear_model import LogisticRegression  # Slow to import.

    kernel, bias = np.zeros((features.shape[1], classes)), np.full(classes, _ABSENT)
    if len(present := np.unique(labels)) > 1:
        with warnings.catch_warnings(action="ignore"):  # It need not converge to the last digit.
            fitted = LogisticRegression(C=0.01).fit(features, labels, emphasis(labels))
        # Of two classes, scikit-learn gives only the second's logit.
        bias[present], own = 0, present[-len(fitted.coef_) :]
        kernel[:, own], bias[own] = fitted.coef_.T, fitted.intercept_
    else:
        bias[present] = -_ABSENT
    return kernel, bias
