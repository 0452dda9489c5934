"""Linear heads in closed form: shrinkage LDA from running sums, so memory stays flat."""

from collections.abc import Callable

import numpy as np
import scipy.linalg

Linear = tuple[np.ndarray, np.ndarray]  # A kernel and a bias.


class Discriminant:
    """Accumulates features by class, and solves for the linear layer that separates them."""

    def __init__(self, features: int, classes: int) -> None:
        self._counts = np.zeros(classes)
        self._sums = np.zeros((classes, features))
        self._scatter = np.zeros((features, features))

    def add(self, features: np.ndarray, labels: np.ndarray) -> None:
        """Take in float `[n, features]`. Rows whose label is -1 are passed over."""
        features, labels = features[labels >= 0].astype(float), labels[labels >= 0]
        members = np.equal.outer(np.arange(len(self._counts)), labels)
        self._counts += members.sum(axis=1)
        self._sums += members @ features
        self._scatter += features.T @ features

    def pool(self, total: Callable[[np.ndarray], np.ndarray]) -> None:
        """Take in what other workers have seen, given a function that sums over them all."""
        self._counts, self._sums, self._scatter = map(
            total, (self._counts, self._sums, self._scatter)
        )

    def solve(self, views: int, leading: int | None = None) -> Linear:
        """Return a kernel `[features, classes]` and a bias `[classes]`.

        Args:
            views: How many of the rows came from each image.
            leading: Use only this many features, from the first.
        """
        sums, scatter = self._sums[:, :leading], self._scatter[:leading, :leading]
        total, width = self._counts.sum(), len(scatter)
        means, centre = sums / self._counts[:, None], sums.sum(axis=0) / total
        spread = np.sqrt(np.maximum(np.diag(scatter) / total - centre**2, 0))
        # Dead channels must not be blown up to the size of live ones.
        spread += 1e-2 * np.median(spread) + 1e-6
        within = (scatter - means.T @ sums) / total / np.outer(spread, spread)
        shrinkage = np.clip(0.15 * width * views / total, 0.01, 0.5)
        ridge = shrinkage * np.trace(within) / width + 1e-4
        within = (1 - shrinkage) * within + ridge * np.eye(width)
        offsets = (means - centre) / spread
        kernel = scipy.linalg.solve(within, offsets.T, assume_a="pos")
        # Half the log prior matches the root by which the loss weighs rare classes up.
        bias = (np.log(self._counts / total) - np.sum(offsets.T * kernel, axis=0)) / 2
        kernel /= spread[:, None]
        return kernel, bias - centre @ kernel
