"""Scores for predictions whose true classes are known."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from sceneadapt.spec.predictions import UNKNOWN, Predictions
from sceneadapt.text import table

if TYPE_CHECKING:
    from sceneadapt.data.scenes import Scene

CALIBRATION_BINS = 15
Z_95 = 1.959964  # Of a 95% interval.


def wilson_interval(right: int, total: int) -> tuple[float, float]:
    """Return the 95% Wilson interval for a proportion."""
    centre = right + Z_95**2 / 2
    half = Z_95 * math.sqrt(right * (total - right) / total + Z_95**2 / 4)
    return max(0.0, (centre - half) / (total + Z_95**2)), min(
        1.0, (centre + half) / (total + Z_95**2)
    )


def cohen_kappa(confusion: np.ndarray) -> float | None:
    """Return the agreement beyond chance, or None if under two classes have any images."""
    if np.count_nonzero(confusion.sum(axis=1)) < 2:
        return None
    shares = confusion / confusion.sum()
    chance = float(shares.sum(axis=0) @ shares.sum(axis=1))
    return float(np.trace(shares) - chance) / (1 - chance)


def class_scores(
    right: np.ndarray, true: np.ndarray, answered: np.ndarray
) -> dict[int, dict[str, Any]]:
    """Return the scores of each class that has images or answers, from those three counts."""
    counts = zip(right.tolist(), true.tolist(), answered.tolist(), strict=True)
    return {
        index: {
            "images": images,
            "precision": found / max(said, 1),
            "recall": found / max(images, 1),
            "f1": 2 * found / (images + said),
        }
        for index, (found, images, said) in enumerate(counts)
        if images + said
    }


def percentile_intervals(
    draws: Sequence[Mapping[str, float | None]],
) -> dict[str, tuple[float, float]]:
    """Return the middle 95% of each score that has a value in any of some bootstrap draws."""
    values = {name: [one[name] for one in draws if one[name] is not None] for name in draws[0]}
    return {
        name: tuple(np.percentile(np.array(own), (2.5, 97.5)).tolist())
        for name, own in values.items()
        if own
    }


def macro(classes: Iterable[Mapping[str, Any]], score: str) -> float:
    """Return a score's mean over the classes that have images. Others have no recall to judge."""
    return float(np.mean([one[score] for one in classes if one["images"]] or 0))


def _by_class(confusion: np.ndarray) -> dict[int, dict[str, Any]]:
    return class_scores(np.diag(confusion), confusion.sum(axis=1), confusion.sum(axis=0))


@dataclass(frozen=True, repr=False, eq=False)
class Evaluation:
    """Predictions beside the truth. Every score is a fraction.

    Attributes:
        predictions: The model's answers.
        truth: Int `[images]`, each image's place in `predictions.classes`.
        scenes: The images.
        split: The split that was evaluated.
        left_out: How many images were passed over because the model had learned from them.
        router_accuracy: For a routed model, how often the router picked the right exit.
        right_if_routed_truly: For a routed model, bool `[images]`: whether each answer would be
            right at the exit that knows its true class. No real prediction can do that.
        others: The answers for any images of classes that the model lacks. They count only in
            `other_classes`.
    """

    predictions: Predictions
    truth: np.ndarray
    scenes: Sequence["Scene"] = ()
    split: str = "all"
    left_out: int = 0
    router_accuracy: float | None = None
    right_if_routed_truly: np.ndarray | None = None
    others: Predictions | None = None

    @property
    def true_label_accuracy(self) -> float | None:
        """The share of `right_if_routed_truly`."""
        return (
            None if self.right_if_routed_truly is None else float(self.right_if_routed_truly.mean())
        )

    @property
    def images(self) -> int:
        """How many images were scored."""
        return len(self.truth)

    @property
    def credit(self) -> np.ndarray:
        """Float `[images]`: how right each answer is, from 0 to 1."""
        return self.predictions.task.credit(self.predictions.probabilities, self.truth)

    @property
    def right(self) -> np.ndarray:
        """Bool `[images]`: whether each answer is wholly right."""
        return self.credit == 1

    @property
    def score(self) -> float:
        """The one figure that ranks models: the accuracy, or the mean average precision."""
        return self.predictions.task.score(self.predictions.probabilities, self.truth)

    @property
    def accuracy(self) -> float:
        """The share of images whose nearest class is right, whether or not they are unknown."""
        return float(self.right.mean())

    @property
    def unknown_share(self) -> float:
        """The share of the images that were called unknown."""
        return float(np.mean(self.predictions.status_indices == UNKNOWN))

    @property
    def answered_accuracy(self) -> float | None:
        """The accuracy on the rest, or None if there are none."""
        answered = self.right[self.predictions.status_indices != UNKNOWN]
        return float(answered.mean()) if len(answered) else None

    @property
    def other_classes(self) -> dict[str, Any] | None:
        """Of images of classes that the model lacks: their number, `unknown_share` and `auroc`.

        That is the chance that one of them has a higher novelty than an image of a known class.
        """
        if self.others is None:
            return None
        familiar, novelties = np.sort(self.predictions.novelties), self.others.novelties
        below = sum(np.searchsorted(familiar, novelties, side) for side in ("left", "right"))
        return {
            "images": len(self.others),
            "unknown_share": float(np.mean(self.others.status_indices == UNKNOWN)),
            "auroc": float(np.mean(below) / 2 / len(familiar)),
        }

    @property
    def accuracy_interval(self) -> tuple[float, float]:
        """The 95% interval of the accuracy."""
        return wilson_interval(int(self.right.sum()), self.images)

    @property
    def confusion(self) -> np.ndarray:
        """Int `[true class, predicted class]` counts."""
        count = len(self.predictions.classes)
        cells = self.truth * count + self.predictions.nearest_indices
        return np.bincount(cells, minlength=count**2).reshape(count, count)

    @property
    def kappa(self) -> float | None:
        """Cohen's kappa, or None if all the images are of one class."""
        return cohen_kappa(self.confusion)

    @property
    def classes(self) -> dict[str, dict[str, Any]]:
        """`images`, `precision`, `recall` and `f1` of each class that occurs or was answered."""
        return {self.predictions.classes[i]: one for i, one in _by_class(self.confusion).items()}

    def _macro(self, score: str) -> float:
        return macro(self.classes.values(), score)

    @property
    def macro_precision(self) -> float:
        """The mean of the classes' precisions."""
        return self._macro("precision")

    @property
    def macro_recall(self) -> float:
        """The mean of the classes' recalls."""
        return self._macro("recall")

    @property
    def macro_f1(self) -> float:
        """The mean of the classes' F1 scores."""
        return self._macro("f1")

    def _decisions(self) -> tuple[np.ndarray, np.ndarray]:
        """Return the probabilities that calibration is judged on, and whether each came true."""
        return self.predictions.confidences, self.right

    @property
    def reliability(self) -> np.ndarray:
        """`[bins, 3]`: the count, mean confidence and accuracy of each confidence bin in use."""
        confidences, right = self._decisions()
        bins = np.minimum(confidences * CALIBRATION_BINS, CALIBRATION_BINS - 1).astype(int)
        members = [bins == one for one in np.unique(bins)]
        return np.array([(m.sum(), confidences[m].mean(), right[m].mean()) for m in members])

    @property
    def calibration_error(self) -> float:
        """The expected gap between confidence and accuracy."""
        counts, confidence, accuracy = self.reliability.T
        return float(counts @ abs(confidence - accuracy) / counts.sum())

    def intervals(self, rounds: int = 200) -> dict[str, tuple[float, float]]:
        """Return 95% intervals of `kappa` and `macro_f1`, by resampling the images."""
        random, confusion = np.random.default_rng(0), self.confusion
        true, said = np.nonzero(confusion)
        draws = random.multinomial(self.images, confusion[true, said] / self.images, rounds)
        scores = []
        for counts in draws:
            confusion[true, said] = counts
            f1 = macro(_by_class(confusion).values(), "f1")
            scores.append({"kappa": cohen_kappa(confusion), "macro_f1": f1})
        return percentile_intervals(scores)

    def _by_exit(self) -> dict[str, np.ndarray]:
        names, indices, right = (
            self.predictions.exit_names,
            self.predictions.exit_indices,
            self.right,
        )
        return {name: right[indices == index] for index, name in enumerate(names)}

    @property
    def exits(self) -> dict[str, float]:
        """The share of the images that each exit answered."""
        return {name: len(right) / self.images for name, right in self._by_exit().items()}

    @property
    def exit_accuracy(self) -> dict[str, float | None]:
        """Each exit's accuracy on the images that it answered, or None if there were none."""
        return {
            n: float(right.mean()) if len(right) else None for n, right in self._by_exit().items()
        }

    def to_dict(self) -> dict[str, Any]:
        """Return every score, as `evaluate --json` prints them."""
        names = (
            *("images", "split", "left_out", "accuracy", "accuracy_interval", "kappa"),
            *("macro_precision", "macro_recall", "macro_f1", "calibration_error"),
            *("unknown_share", "answered_accuracy", "other_classes"),
            *("exits", "exit_accuracy", "classes"),
            *(
                ()
                if self.true_label_accuracy is None
                else ("router_accuracy", "true_label_accuracy")
            ),
        )
        confusion = {"classes": self.predictions.classes, "counts": self.confusion.tolist()}
        return {name: getattr(self, name) for name in names} | {"confusion": confusion}

    def _overall(self) -> list[str]:
        low, high = self.accuracy_interval
        return [
            f"Accuracy {self.accuracy:.2%} (95% interval {low:.2%} to {high:.2%}) "
            f"on {self.images:,} images (split: {self.split})",
            ("Macro" if self.kappa is None else f"Kappa {self.kappa:.3f}, macro")
            + f" precision {self.macro_precision:.3f}, recall {self.macro_recall:.3f}, "
            f"F1 {self.macro_f1:.3f}, calibration error {self.calibration_error:.3f}",
        ]

    def headline(self) -> str:
        """Return the overall scores and the exits' as text."""
        lines = self._overall()
        if self.unknown_share:
            rest = self.answered_accuracy
            lines.append(
                f"{self.unknown_share:.2%} are called unknown"
                + ("" if rest is None else f", and accuracy on the rest is {rest:.2%}")
            )
        if other := self.other_classes:
            lines.append(
                f"Of {other['images']:,} images of other classes, {other['unknown_share']:.2%} "
                f"are called unknown. Novelty tells them apart at AUROC {other['auroc']:.3f}"
            )
        if self.true_label_accuracy is not None:
            lines.append(
                f"The router is right on {self.router_accuracy:.2%}. "
                f"Routed by the true label instead, accuracy is {self.true_label_accuracy:.2%}"
            )
        if self.left_out:
            lines.append(f"Left out {self.left_out:,} images that are not new to the model")
        exits = [(name, share, self.exit_accuracy[name]) for name, share in self.exits.items()]
        return "\n".join([*lines, "", table(("exit", "share", "accuracy"), exits)])

    def __repr__(self) -> str:
        classes = [(name, *scores.values()) for name, scores in self.classes.items()]
        parts = [self.headline(), table(("class", "images", "precision", "recall", "f1"), classes)]
        mistakes = self.confusion * (1 - np.eye(len(self.predictions.classes), dtype=int))
        names = self.predictions.classes
        worst = sorted(np.argwhere(mistakes).tolist(), key=lambda cell: -mistakes[*cell])[:5]
        if worst:
            rows = [(names[true], names[said], int(mistakes[true, said])) for true, said in worst]
            parts.append(table(("most confused", "taken for", "images"), rows))
        return "\n\n".join(parts)
