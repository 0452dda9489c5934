"""What a task must say, so that no other part need ask which one it has."""

import abc
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from types import ModuleType
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from sceneadapt.spec.model import LABEL_SEPARATOR
from sceneadapt.task.metrics import Evaluation

if TYPE_CHECKING:
    from sceneadapt.data.scenes import Scene

# By output: each image's truth there, and its float32 weight in that output's loss.
Targets = dict[str, tuple[np.ndarray, np.ndarray]]
PULL = 0.05  # Towards even weights in a blend: it settles what a few held-out images cannot.


@dataclass(frozen=True)
class Task(abc.ABC):
    """One way of labelling images.

    The *truth* is an array with a row an image, which only its task reads. Logits and probabilities
    are float `[n, classes]`. Methods that take `xp` work on `numpy` and on `keras.ops` alike.

    Attributes:
        thresholds: The probability from which each class is given, unless the likeliest wins.
        exclusive: Whether an image's classes exclude one another.
        activation: Keras's name for the function from logits to probabilities.
        credit_name: What the mean of `credit` is called.
        score_name: What `score` is called.
        evaluation: Holds all the scores.
    """

    thresholds: tuple[float, ...] = ()
    exclusive: ClassVar[bool]
    activation: ClassVar[str]
    credit_name: ClassVar[str]
    score_name: ClassVar[str]
    evaluation: ClassVar[type[Evaluation]]

    @abc.abstractmethod
    def truth(self, scenes: Sequence["Scene"], classes: Sequence[str]) -> np.ndarray:
        """Return the scenes' truth, matching their labels to a model's classes by name."""

    @abc.abstractmethod
    def at_exit(self, truth: np.ndarray, table: Sequence[int]) -> np.ndarray:
        """Return the truth as an exit sees it, given `Spec.label_table`."""

    @abc.abstractmethod
    def teaches(self, truth: np.ndarray) -> np.ndarray:
        """Return bool `[n]` for `at_exit`'s truth: false where the exit lacks the image's class."""

    @abc.abstractmethod
    def members(self, truth: np.ndarray, classes: int) -> np.ndarray:
        """Return bool `[n, classes]`, true where an image has a class."""

    @abc.abstractmethod
    def targets(
        self, tables: Mapping[str, Sequence[int]], truth: np.ndarray, balance: bool
    ) -> Targets:
        """Return what `loss` takes, given each output's label table. `balance` is the setting."""

    @abc.abstractmethod
    def loss(self, targets: Any, logits: Any, smoothing: float, xp: ModuleType) -> Any:
        """Return the training loss of each image."""

    @abc.abstractmethod
    def starting_bias(self, truth: np.ndarray, classes: int) -> np.ndarray:
        """Return the logits of a head that has not yet seen any image."""

    @abc.abstractmethod
    def discriminant_logits(
        self, shares: np.ndarray, lengths: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the gain and the bias that make logits of whitened products with class means.

        Each class has a share of the images, and a squared whitened length of its centred mean.
        """

    @abc.abstractmethod
    def contests(self, truth: np.ndarray, classes: int) -> list[tuple[np.ndarray, np.ndarray]]:
        """Return the task as choices among exclusive classes, for a learner that knows only those.

        Each is the classes that compete, with -1 for none, and each image's place among them.
        """

    @abc.abstractmethod
    def blend(
        self, logits: Sequence[np.ndarray], truth: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return weights `[sets, classes]` and a bias that calibrate a sum of sets of logits."""

    @abc.abstractmethod
    def to_probabilities(self, logits: np.ndarray) -> np.ndarray:
        """Return `activation` of the logits."""

    @abc.abstractmethod
    def thresholded(self, probabilities: np.ndarray, truth: np.ndarray) -> "Task":
        """Return this task with the thresholds that suit some held-out images."""

    @abc.abstractmethod
    def chosen(self, probabilities: Any, xp: ModuleType = np) -> Any:
        """Return the answers as bool `[n, classes]`."""

    @abc.abstractmethod
    def credit(self, probabilities: Any, truth: Any, xp: ModuleType = np) -> Any:
        """Return how right each answer is, from 0 to 1. What an early exit loses is a harm."""

    @abc.abstractmethod
    def confidence(self, probabilities: Any, xp: ModuleType = np) -> Any:
        """Return the credit that each answer may expect, as `[n, 1]`."""

    @abc.abstractmethod
    def risk(self, probabilities: Any, xp: ModuleType = np) -> Any:
        """Return one less the confidence, without rounding a small one to zero."""

    @abc.abstractmethod
    def doubt(self, probabilities: np.ndarray) -> np.ndarray:
        """Return how near each image is to getting another answer, from 0 to 1."""

    @abc.abstractmethod
    def odds_against(self, probabilities: np.ndarray, truth: np.ndarray) -> np.ndarray:
        """Return the log odds of each image's likeliest other labelling against its own."""

    @abc.abstractmethod
    def log_loss(self, probabilities: np.ndarray, truth: np.ndarray) -> float:
        """Return the mean cross-entropy."""

    @abc.abstractmethod
    def score(self, probabilities: np.ndarray, truth: np.ndarray) -> float:
        """Return the one figure by which models are ranked."""

    def names(self, probabilities: np.ndarray, classes: Sequence[str]) -> list[str]:
        """Return the answers as a table's cells."""
        names: list[list[str]] = [[] for _ in probabilities]
        for row, column in np.argwhere(self.chosen(probabilities)).tolist():
            names[row].append(classes[column])
        return list(map(LABEL_SEPARATOR.join, names))
