"""The stopping rule: whether an exit answers an image, passes it on, or calls it unknown.

It is written over `xp`, which is `numpy` on the host and `keras.ops` inside an exported graph.
"""

import functools
import math
from collections.abc import Mapping
from dataclasses import dataclass
from types import ModuleType
from typing import Any, NamedTuple

import numpy as np

from sceneadapt.policy.calibration import Calibration
from sceneadapt.spec.model import ROUTE, Spec
from sceneadapt.task import Task, task_of


class Decision(NamedTuple):
    """What an exit makes of the images that reach it.

    Attributes:
        done: Bool `[n, 1]`, true where it answers.
        probabilities: Float32 `[n, all classes]`.
        novelty: Float32 `[n, 1]`.
        unknown: Bool `[n, 1]`, true where an answer would be that it is like none of the classes.
    """

    done: Any
    probabilities: Any
    novelty: Any
    unknown: Any


@dataclass(frozen=True)
class Policy:
    """A model's calibration at the user's options, which `sceneadapt.load` describes."""

    spec: Spec
    calibration: Calibration
    max_accuracy_drop: float | None = None
    early_exit: bool = True
    max_unknown: float | None = None

    def __post_init__(self) -> None:
        _ = self.novelty_limits  # A wrong budget is refused at once.

    @property
    def task(self) -> Task:
        """The model's task."""
        return task_of(self.spec)

    @property
    def unknown_percent(self) -> float:
        """The percentage of familiar images that may be called unknown."""
        return self.calibration.max_unknown if self.max_unknown is None else self.max_unknown

    @functools.cached_property
    def novelty_limits(self) -> tuple[float, ...]:
        """The novelty above which each early exit passes an image on, and the last says unknown."""
        return self.calibration.novelty_limits(self.unknown_percent, self.thresholds)

    @property
    def thresholds(self) -> tuple[float, ...]:
        """The confidence that each exit's answer must exceed. The last exit answers any image."""
        threshold = self.calibration.threshold(self.max_accuracy_drop, self.early_exit)
        return *(max(threshold, floor) for floor in self.calibration.floors), -1.0

    def decide(self, index: int, outputs: Mapping[str, Any], xp: ModuleType = np) -> Decision:
        """Apply the rule at one exit, to the outputs so far of the images that have reached it."""
        spec, exit = self.spec, self.spec.exits[index]
        own = outputs[exit.name]
        sure = self.task.confidence(own, xp)
        novelty = outputs[exit.novelty] if self.calibration.novelties else sure * 0.0
        unknown = novelty > self.novelty_limits[-1]
        if not spec.router:
            done = sure > self.thresholds[index]
            if index < len(spec.exits) - 1:
                done = done & (novelty <= self.novelty_limits[index])
                unknown = novelty > math.inf
            return Decision(done, own, novelty, unknown)
        route = outputs[ROUTE]
        trust = xp.matmul(route, np.eye(len(spec.exits), dtype="float32")[:, [index]])
        placed = xp.matmul(own, np.equal.outer(exit.classes, spec.classes).astype("float32"))
        # The router's doubt is spread evenly, so it lowers the confidence and keeps the label.
        spread = trust * placed + (1.0 - trust) * (1 / len(spec.classes))
        return Decision(trust >= self.task.confidence(route, xp), spread, novelty, unknown)
