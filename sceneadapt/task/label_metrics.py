"""Scores for images of several labels."""

from typing import Any

import numpy as np

from sceneadapt.task.metrics import (
    Evaluation,
    class_scores,
    cohen_kappa,
    macro,
    percentile_intervals,
)
from sceneadapt.text import table

_MOST_RESAMPLED = 2e8  # Images times labels times rounds.


def average_precision(probabilities: np.ndarray, present: np.ndarray) -> float:
    """Return the mean precision at each image that has a label, ranked by its probability."""
    found = np.sort(probabilities[present])
    right, said = (
        len(one) - np.searchsorted(one, found) for one in (found, np.sort(probabilities))
    )
    return float(np.mean(right / said)) if len(found) else 0.0


def mean_average_precision(probabilities: np.ndarray, truth: np.ndarray) -> float:
    """Return the mean over the labels that any image has, given two `[images, classes]`."""
    pairs = zip(probabilities.T, truth.T, strict=True)
    return float(np.mean([average_precision(*pair) for pair in pairs if pair[1].any()] or 0))


def _by_label(said: np.ndarray, truth: np.ndarray) -> dict[int, dict[str, Any]]:
    return class_scores((said & truth).sum(axis=0), truth.sum(axis=0), said.sum(axis=0))


def _micro_f1(said: np.ndarray, truth: np.ndarray) -> float:
    return float(2 * (said & truth).sum() / max(said.sum() + truth.sum(), 1))


class MultilabelEvaluation(Evaluation):
    """An evaluation whose `truth` is bool `[images, classes]`.

    An image is right only if all of its labels are. Kappa and calibration count each pair of an
    image and a label.
    """

    @property
    def said(self) -> np.ndarray:
        """Bool `[images, classes]`: the labels that reach their thresholds, whatever the status."""
        return self.predictions.task.chosen(self.predictions.probabilities)

    @property
    def mean_average_precision(self) -> float:
        """The mean of the labels' average precisions. It does not depend on the thresholds."""
        return self.score

    @property
    def micro_f1(self) -> float:
        """The F1 score of all labels pooled."""
        return _micro_f1(self.said, self.truth)

    @property
    def image_f1(self) -> float:
        """The mean of the images' own F1 scores, which is what the early-exit budget bounds."""
        return float(self.credit.mean())

    @property
    def confusion(self) -> np.ndarray:
        """Int `[classes, 2, 2]`: each label's counts, by whether it is present and was given."""
        cells = 2 * self.truth + self.said
        return np.stack([np.bincount(one, minlength=4).reshape(2, 2) for one in cells.T])

    @property
    def kappa(self) -> float | None:
        """Cohen's kappa of all labels pooled."""
        return cohen_kappa(self.confusion.sum(axis=0))

    @property
    def classes(self) -> dict[str, dict[str, Any]]:
        """As for one label, with each one's `average_precision` and `threshold`."""
        found = self.predictions
        return {
            found.classes[i]: scores
            | {
                "average_precision": average_precision(found.probabilities[:, i], self.truth[:, i]),
                "threshold": found.task.thresholds[i],
            }
            for i, scores in _by_label(self.said, self.truth).items()
        }

    def _decisions(self) -> tuple[np.ndarray, np.ndarray]:
        return self.predictions.probabilities.ravel(), self.truth.ravel()

    def intervals(self, rounds: int = 200) -> dict[str, tuple[float, float]]:
        """Return 95% intervals of the mean average precision and both F1 scores, by resampling."""
        random, said, scores = np.random.default_rng(0), self.said, []
        for _ in range(min(rounds, max(40, int(_MOST_RESAMPLED / said.size)))):
            rows = random.integers(self.images, size=self.images)
            probabilities, truth = self.predictions.probabilities[rows], self.truth[rows]
            scores.append(
                {
                    "mean_average_precision": mean_average_precision(probabilities, truth),
                    "macro_f1": macro(_by_label(said[rows], truth).values(), "f1"),
                    "micro_f1": _micro_f1(said[rows], truth),
                }
            )
        return percentile_intervals(scores)

    def to_dict(self) -> dict[str, Any]:
        """Return every score, as `evaluate --json` prints them."""
        names = "mean_average_precision", "micro_f1", "image_f1"
        return {name: getattr(self, name) for name in names} | super().to_dict()

    def _overall(self) -> list[str]:
        return [
            f"Mean average precision {self.mean_average_precision:.2%} "
            f"on {self.images:,} images (split: {self.split})",
            f"Macro F1 {self.macro_f1:.3f}, micro F1 {self.micro_f1:.3f}, "
            f"image F1 {self.image_f1:.3f}, calibration error {self.calibration_error:.3f}",
            f"Accuracy, with every label of an image right, is {self.accuracy:.2%}",
        ]

    def __repr__(self) -> str:
        header = "label", "images", "precision", "recall", "f1", "average precision", "threshold"
        rows = [(name, *scores.values()) for name, scores in self.classes.items()]
        return f"{self.headline()}\n\n{table(header, rows)}"
