"""Calibrating early exits on validation data, and the thresholds that follow for any budget."""

import math
from collections.abc import Sequence

import numpy as np

from sceneadapt.errors import SettingError
from sceneadapt.spec.inputs import Frozen
from sceneadapt.spec.recipe import DEFAULT_ACCURACY_DROP
from sceneadapt.task.loss import confidence, is_right

NEVER = 2.0  # A threshold that no confidence passes.


class Calibration(Frozen):
    """What validation showed of early exits: enough to set a threshold for any budget.

    Attributes:
        images: The number of validation images.
        harms: For each image that the last exit got right and an earlier one would have got
            wrong, the confidence of that wrong answer. Highest first.
        floors: For each early exit, the lowest confidence at which it was right. Nothing is known
            of its answers below that, however easy the validation split was.
        max_accuracy_drop: The budget in points that applies unless the user gives another.
    """

    images: int = 0
    harms: tuple[float, ...] = ()
    floors: tuple[float, ...] = ()
    max_accuracy_drop: float = DEFAULT_ACCURACY_DROP

    def threshold(self, max_accuracy_drop: float | None = None, early_exit: bool = True) -> float:
        """Return the confidence that an early answer must exceed.

        This is conformal risk control (Angelopoulos et al., 2022): if `k` of `n` validation
        images are harmed at a threshold, a new image from the same source is harmed with
        probability at most `(k + 1) / (n + 1)`.
        """
        points = self.max_accuracy_drop if max_accuracy_drop is None else max_accuracy_drop
        if not 0 <= points <= 100:
            raise SettingError(
                f"--max-accuracy-drop is {points}. Give points from 0 to 100, such as 0.5."
            )
        allowed = math.floor(points / 100 * (self.images + 1) + 1e-9) - 1
        if allowed < 0 or not early_exit:
            return NEVER
        return self.harms[allowed] if allowed < len(self.harms) else 0.0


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
        sure, right = confidence(early)[:, 0], is_right(early, truth)
        # Rounded down, so that the image which sets a floor still passes it.
        floors.append(math.floor(sure[right].min(initial=1) * 1e5 - 1) / 1e5)
        sure = np.where(sure > floors[-1], sure, 0)
        # At any threshold that this exit passes, a more confident earlier one would have answered.
        harm = np.where((sure > highest) & ~right, sure, harm)
        highest = np.maximum(highest, sure)
    harm = harm[is_right(probabilities[-1], truth) & (harm > 0)]
    # Rounded up, so that a last-digit difference between runtimes cannot let these through.
    harms = np.ceil(np.sort(harm)[::-1] * 1e5 + 1) / 1e5
    return Calibration(
        images=len(truth), harms=harms.tolist(), floors=floors, max_accuracy_drop=max_accuracy_drop
    )
