"""The task, one label an image or several: targets, loss, what counts as right, and metrics."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from sceneadapt.spec.model import EVEN_ODDS, Spec
from sceneadapt.task.base import Task
from sceneadapt.task.one_label import OneLabel
from sceneadapt.task.several_labels import SeveralLabels

if TYPE_CHECKING:
    from sceneadapt.data.scenes import Scene

__all__ = ["OneLabel", "SeveralLabels", "Task", "task_for", "task_of"]


def task_of(spec: Spec) -> Task:
    """Return a model's task."""
    return SeveralLabels(spec.thresholds) if spec.thresholds else OneLabel()


def task_for(scenes: Sequence["Scene"], classes: Sequence[str]) -> Task:
    """Return the task that a data set poses."""
    return SeveralLabels((EVEN_ODDS,) * len(classes)) if scenes[0].multilabel else OneLabel()
