"""The stopping rule: whether an exit answers an image or passes it on.

It is written over `xp`, which is `numpy` on the host and `keras.ops` inside an exported graph.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from types import ModuleType
from typing import Any, NamedTuple

import numpy as np

from sceneadapt.policy.calibration import Calibration
from sceneadapt.spec.model import ROUTE, Spec
from sceneadapt.task.loss import confidence


class Decision(NamedTuple):
    """What an exit makes of the images that reach it.

    Attributes:
        done: Bool `[n, 1]`, true where it answers.
        probabilities: Float32 `[n, all classes]`, each row summing to one.
    """

    done: Any
    probabilities: Any


@dataclass(frozen=True)
class Policy:
    """A model's calibration at the user's options, which `sceneadapt.load` describes."""

    spec: Spec
    calibration: Calibration
    max_accuracy_drop: float | None = None
    early_exit: bool = True

    def __post_init__(self) -> None:
        self.calibration.threshold(self.max_accuracy_drop)  # Refuses a wrong budget at once.

    @property
    def thresholds(self) -> tuple[float, ...]:
        """The confidence that each exit's answer must exceed. The last exit answers any image."""
        threshold = self.calibration.threshold(self.max_accuracy_drop, self.early_exit)
        return *(max(threshold, floor) for floor in self.calibration.floors), -1.0

    def decide(self, index: int, outputs: Mapping[str, Any], xp: ModuleType = np) -> Decision:
        """Apply the rule at one exit, to the outputs so far of the images that have reached it."""
        spec, exit = self.spec, self.spec.exits[index]
        own = outputs[exit.name]
        if not spec.router:
            return Decision(confidence(own, xp) > self.thresholds[index], own)
        route = outputs[ROUTE]
        trust = xp.matmul(route, np.eye(len(spec.exits), dtype="float32")[:, [index]])
        placed = xp.matmul(own, np.equal.outer(exit.classes, spec.classes).astype("float32"))
        # The router's doubt is spread evenly, so it lowers the confidence and keeps the label.
        spread = trust * placed + (1.0 - trust) * (1 / len(spec.classes))
        return Decision(trust >= confidence(route, xp), spread)
