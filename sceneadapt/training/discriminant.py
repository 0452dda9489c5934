"""Linear heads and class distances in closed form, from running sums, so memory stays flat."""

from collections.abc import Callable

import numpy as np
import scipy.linalg

from sceneadapt.data.scenes import NO_FOLD
from sceneadapt.policy.novelty import Distance
from sceneadapt.task import Task

Linear = tuple[np.ndarray, np.ndarray]  # A kernel and a bias.
_ROWS_AT_ONCE = 1024  # Each update walks the whole scatter matrix, however few rows it has.
_RANK = 128  # The axes of the covariance that a distance keeps. Each costs time at every image.


class Discriminant:
    """Accumulates features by class and by fold, and solves shrinkage LDA on them.

    Each image gives `views` rows. Its methods take `leading`, to use only that many features from
    the first, and `without`, a fold to leave out.
    """

    def __init__(
        self, task: Task, features: int, classes: int, views: int = 1, folds: int = 0
    ) -> None:
        self._task, self._classes, self._views = task, classes, views
        # The last row is that of `NO_FOLD`, and the last class is all images together.
        self._counts = np.zeros((folds + 1, classes + 1))
        self._sums = np.zeros((folds + 1, classes + 1, features))
        self._scatter = np.zeros((folds + 1, features, features))
        self._waiting: list[tuple[np.ndarray, np.ndarray, np.ndarray]] = []

    def add(
        self, features: np.ndarray, labels: np.ndarray, folds: np.ndarray | int = NO_FOLD
    ) -> None:
        """Take in float `[n, features]`, with their truth as `Task.at_exit` gives it."""
        self._waiting.append((features, labels, np.broadcast_to(folds, len(labels))))
        if sum(len(labels) for _, labels, _ in self._waiting) >= _ROWS_AT_ONCE:
            self._take_in()

    def _take_in(self) -> None:
        if not self._waiting:
            return
        features, labels, folds = map(np.concatenate, zip(*self._waiting, strict=True))
        self._waiting.clear()
        for fold in np.unique(folds):
            rows = self._task.teaches(labels) & (folds == fold)
            some = features[rows].astype(float)
            members = self._task.members(labels[rows], self._classes).T
            members = np.vstack([members, np.ones(len(some))])
            self._counts[fold] += members.sum(axis=1)
            self._sums[fold] += members @ some
            self._scatter[fold] += some.T @ some

    def pool(self, total: Callable[[np.ndarray], np.ndarray]) -> None:
        """Take in what other workers have seen, given a function that sums over them all."""
        self._take_in()
        self._counts, self._sums, self._scatter = map(
            total, (self._counts, self._sums, self._scatter)
        )

    def solve(self, leading: int | None = None, without: int = NO_FOLD) -> Linear:
        """Return a kernel `[features, classes]` and a bias `[classes]`."""
        shares, centre, spread, offsets, within = self._standardised(leading, without)
        kernel = scipy.linalg.solve(within, offsets.T, assume_a="pos")
        gain, bias = self._task.discriminant_logits(shares, np.sum(offsets.T * kernel, axis=0))
        kernel *= gain / spread[:, None]
        return kernel, bias - centre @ kernel

    def distance(self, leading: int | None = None, without: int = NO_FOLD) -> Distance:
        """Return the distance to the nearest class."""
        _, centre, spread, offsets, within = self._standardised(leading, without)
        width, rank = len(within), min(_RANK, len(within) - 1)
        variances, axes = _widest_axes(within, rank)
        rest = (np.trace(within) - variances.sum()) / (width - rank)
        axes *= np.sqrt(np.maximum(1 - rest / variances, 0))
        means = offsets.T / rest**0.5
        kernel = means - axes @ (axes.T @ means)
        lengths = np.sqrt(np.maximum(np.sum(means * kernel, axis=0), 1e-6))
        parts = centre, 1 / spread / rest**0.5, axes, kernel, lengths
        return Distance(*(one.astype("float32") for one in parts))

    def _standardised(self, leading: int | None, without: int) -> tuple[np.ndarray, ...]:
        """Return the classes' shares, the features' centre and spread, and in those units the
        classes' means and the shrunk covariance: within them, if they are exclusive."""
        self._take_in()
        kept = np.arange(len(self._counts)) != without
        kept[NO_FOLD] = True
        counts, sums = self._counts[kept].sum(0), self._sums[kept, :, :leading].sum(0)
        scatter = self._scatter[kept, :leading, :leading].sum(0)
        means = sums / counts[:, None]
        total, centre, width = counts[-1], means[-1], len(scatter)
        groups = slice(-1) if self._task.exclusive else slice(-1, None)
        spread = np.sqrt(np.maximum(np.diag(scatter) / total - centre**2, 0))
        # Dead channels must not be blown up to the size of live ones.
        spread += 1e-2 * np.median(spread) + 1e-6
        within = (scatter - means[groups].T @ sums[groups]) / total / np.outer(spread, spread)
        shrinkage = np.clip(0.15 * width * self._views / total, 0.01, 0.5)
        ridge = shrinkage * np.trace(within) / width + 1e-4
        within = (1 - shrinkage) * within + ridge * np.eye(width)
        return counts[:-1] / total, centre, spread, (means[:-1] - centre) / spread, within


def _widest_axes(covariance: np.ndarray, rank: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the largest variances and their axes, by subspace iteration (Halko et al., 2011)."""
    width = len(covariance)
    basis = np.random.default_rng(0).normal(size=(width, min(width, rank + 32)))
    for _ in range(3):
        basis = np.linalg.qr(covariance @ basis).Q
    variances, axes = np.linalg.eigh(basis.T @ covariance @ basis)
    return variances[-rank:], basis @ axes[:, -rank:]


def held_out_logits(
    task: Task,
    features: np.ndarray,
    truth: np.ndarray,
    classes: int,
    folds: np.ndarray,
    teaching: np.ndarray | bool = True,
) -> np.ndarray:
    """Return each row's calibrated logits under a discriminant of the other folds' rows.

    Args:
        task: Whose truth it is.
        features: Float `[n, features]`.
        truth: Has every class.
        classes: How many there are.
        folds: Int `[n]`, from 0. A row of `NO_FOLD` is the only one of its class, and teaches all.
        teaching: Bool `[n]`, the rows to learn from. Each fold must leave some of every class.
    """
    taught = np.flatnonzero(np.broadcast_to(teaching, len(truth)))
    discriminant = Discriminant(task, features.shape[1], classes, folds=folds.max() + 1)
    for start in range(0, len(taught), _ROWS_AT_ONCE):
        rows = taught[start : start + _ROWS_AT_ONCE]
        discriminant.add(features[rows], truth[rows], folds[rows])
    logits = np.zeros((len(truth), classes))
    for fold in np.unique(folds):
        kernel, bias = discriminant.solve(without=fold)
        logits[folds == fold] = features[folds == fold] @ kernel.astype("float32") + bias
    (weights,), bias = task.blend([logits[taught]], truth[taught])
    return logits * weights + bias
