"""What held-out images showed of a model, and the thresholds that follow for any budget."""

import math
from collections.abc import Sequence

import numpy as np

from sceneadapt.errors import SettingError
from sceneadapt.spec.inputs import Frozen
from sceneadapt.spec.recipe import DEFAULT_ACCURACY_DROP, DEFAULT_MAX_UNKNOWN
from sceneadapt.task import Task

NEVER = 2.0  # A threshold that no confidence passes.
_MOST_NOVELTIES = 2000
# A glance is a poor judge of novelty, so it passes on this many times the images that may be called
# unknown in the end.
_GLANCE_CAUTION = 3
_TAIL = 1 / math.log(5)  # The scale of an exponential tail from a median of 0 to a top tenth of 1.


class Calibration(Frozen):
    """Enough to set the thresholds for any budget, with no data at hand.

    Attributes:
        images: The number of held-out images.
        harms: For each image that an early exit would answer worse than the last does, the
            confidence of that answer. Highest first.
        harm_sizes: The credit that each would lose. Without any, each loses all of it.
        floors: For each early exit, the lowest confidence at which it was mostly right. Nothing is
            known of its answers below that, however easy the images were.
        novelties: Those images' at each exit, or only at the one that a router picks. A model
            without any calls no image unknown.
        confidences: Theirs at each early exit, which tell which of them reach the last.
        max_accuracy_drop: The budget in points that applies unless the user gives another.
        max_unknown: Likewise, the percentage of familiar images that may be called unknown.
    """

    images: int = 0
    harms: tuple[float, ...] = ()
    harm_sizes: tuple[float, ...] = ()
    floors: tuple[float, ...] = ()
    novelties: tuple[tuple[float, ...], ...] = ()
    confidences: tuple[tuple[float, ...], ...] = ()
    max_accuracy_drop: float = DEFAULT_ACCURACY_DROP
    max_unknown: float = DEFAULT_MAX_UNKNOWN

    def threshold(self, max_accuracy_drop: float | None = None, early_exit: bool = True) -> float:
        """Return the confidence that an early answer must exceed.

        This is conformal risk control (Angelopoulos et al., 2022): if `n` held-out images
        lose a credit of `k` in all at a threshold, a new image from the same source is expected to
        lose at most `(k + 1) / (n + 1)`.
        """
        points = self.max_accuracy_drop if max_accuracy_drop is None else max_accuracy_drop
        if not 0 <= points <= 100:
            raise SettingError(
                f"--max-accuracy-drop is {points}. Give points from 0 to 100, such as 0.5."
            )
        allowed = points / 100 * (self.images + 1) + 1e-9 - 1
        if allowed < 0 or not early_exit:
            return NEVER
        spent = np.cumsum(self.harm_sizes or [1] * len(self.harms))
        return (*self.harms, 0.0)[np.searchsorted(spent, allowed, "right")]

    def novelty_limits(self, percent: float, thresholds: Sequence[float]) -> tuple[float, ...]:
        """Return the novelty above which each early exit passes an image on, then the one above
        which the last calls it unknown, so that this percentage of familiar images is."""
        if not 0 <= percent <= 100:
            raise SettingError(
                f"--max-unknown is {percent}. Give a percentage from 0 to 100, such as 2."
            )
        if not percent or not self.novelties:
            return (math.inf,) * len(thresholds)
        *early, last = np.array(self.novelties)
        limits = []
        for novelties, sure, threshold in zip(early, self.confidences, thresholds, strict=False):
            limits.append(_exceeded_by(_GLANCE_CAUTION * percent, novelties))
            answered = (novelties <= limits[-1]) & np.greater(sure, threshold)
            # Too few images would say nothing of the tail, so all of them count then.
            last[answered & (percent * len(last) >= 100)] = last.min()
        return *limits, _exceeded_by(percent, last)

    def with_novelties(
        self, novelties: Sequence[np.ndarray], confidences: Sequence[np.ndarray] = ()
    ) -> "Calibration":
        """Return this with the attributes of those names, from a value an image."""
        step = math.ceil(len(novelties[0]) / _MOST_NOVELTIES)
        return self.model_copy(
            update={
                "novelties": tuple(_rounded_up(one.ravel()[::step], 1e3) for one in novelties),
                "confidences": tuple(_rounded_up(one.ravel()[::step], 1e5) for one in confidences),
            }
        )


def _exceeded_by(percent: float, novelties: np.ndarray) -> float:
    """Return the novelty that this percentage of new images exceed.

    One exceeds the `k`th highest of `n` with probability `k / (n + 1)`. Where `n` is too small for
    any `k`, the limit is extrapolated above the highest.
    """
    ranked, rank = np.sort(novelties)[::-1].tolist(), percent / 100 * (len(novelties) + 1) + 1e-9
    if rank < 1:
        return ranked[0] - _TAIL * math.log(rank)
    return ranked[min(math.floor(rank), len(ranked)) - 1]


def calibrate_exits(
    task: Task, probabilities: Sequence[np.ndarray], truth: np.ndarray
) -> Calibration:
    """Record the threshold below which each held-out image would get a worse answer.

    Answers that a glance improves are not set against those, which would spend the whole budget
    on speed. `probabilities` are each exit's, in order.
    """
    harm, size, highest = np.zeros((3, len(truth)))
    fullest, floors = task.credit(probabilities[-1], truth), []
    for early in probabilities[:-1]:
        sure, credit = task.confidence(early)[:, 0], task.credit(early, truth)
        # Rounded down, so that the image which sets a floor still passes it.
        floors.append(math.floor(sure[credit > 0.5].min(initial=1) * 1e5 - 1) / 1e5)
        sure = np.where(sure > floors[-1], sure, 0)
        # At any threshold that this exit passes, a more confident earlier one would have answered.
        harmed = (sure > highest) & (credit < fullest)
        harm, size = np.where(harmed, sure, harm), np.maximum(size, harmed * (fullest - credit))
        highest = np.maximum(highest, sure)
    order = np.argsort(-harm)[: np.count_nonzero(harm)]
    sizes = () if (size[order] == 1).all() else (np.ceil(size[order] * 1e3) / 1e3).tolist()
    harms = _rounded_up(harm[order], 1e5)
    return Calibration(images=len(truth), harms=harms, harm_sizes=sizes, floors=floors)


def _rounded_up(values: np.ndarray, steps: float) -> tuple[float, ...]:
    """Round up, so that a last-digit difference between runtimes moves no image across."""
    return tuple((np.ceil(values.astype(float) * steps + 1) / steps).tolist())
