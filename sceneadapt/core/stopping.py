"""The stopping rule: which images an exit answers, and with what probabilities.

The functions take `xp`, which is `numpy` on the host and `keras.ops` inside an exported graph,
so that every runtime follows this one rule.
"""

import math
from types import ModuleType
from typing import Any

import numpy as np

from sceneadapt.core.pixels import Frozen
from sceneadapt.core.spec import Spec
from sceneadapt.errors import SettingError

DEFAULT_ACCURACY_DROP = 0.5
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
        require_budget(points)
        allowed = math.floor(points / 100 * (self.images + 1) + 1e-9) - 1
        if allowed < 0 or not early_exit:
            return NEVER
        return self.harms[allowed] if allowed < len(self.harms) else 0.0

    def thresholds(
        self, max_accuracy_drop: float | None = None, early_exit: bool = True
    ) -> tuple[float, ...]:
        """Return that confidence for each early exit, which is never below the exit's floor."""
        threshold = self.threshold(max_accuracy_drop, early_exit)
        return tuple(max(threshold, floor) for floor in self.floors)


def require_budget(points: float | None) -> None:
    """Refuse a budget that is not a number of percentage points."""
    if points is not None and not 0 <= points <= 100:
        raise SettingError(
            f"--max-accuracy-drop is {points}. Give percentage points from 0 to 100, such as 0.5."
        )


def answers(
    spec: Spec,
    index: int,
    probabilities: Any,
    route: Any,
    threshold: tuple[float, ...],
    xp: ModuleType = np,
) -> Any:
    """Return which of the images that reached exit `index` it answers, as bool `[n]`.

    Args:
        spec: The model.
        index: The exit's place in the chain.
        probabilities: The exit's own output, float32 `[n, its classes]`.
        route: The router's output, float32 `[n, exits]`, or None without a router.
        threshold: From `Calibration.threshold`.
        xp: The array library.
    """
    if route is not None:
        # The first exit reached wins a tie. LiteRT cannot run Keras's argmax.
        return xp.logical_not(route[:, index] < xp.max(route, axis=1))
    confidence = xp.max(probabilities, axis=1)
    if index == len(spec.exits) - 1:
        return xp.ones_like(confidence, dtype="bool")
    return confidence > threshold[index]


def placing(spec: Spec, index: int) -> np.ndarray:
    """Return float32 `[an exit's classes, all classes]`, which is one where they are the same."""
    return np.equal.outer(spec.exits[index].classes, spec.classes).astype("float32")


def over_all_classes(
    spec: Spec, index: int, probabilities: Any, route: Any, xp: ModuleType = np
) -> Any:
    """Return an exit's probabilities as float32 `[n, all classes]`, each row summing to one.

    The router's doubt is spread evenly, so it lowers the confidence and leaves the label alone.
    """
    if route is None:
        return probabilities
    trust = route[:, index : index + 1]
    return trust * xp.matmul(probabilities, placing(spec, index)) + (1 - trust) / len(spec.classes)
