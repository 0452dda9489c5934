"""Using a trained model: `load` and `predict`."""

import copy
import functools
import os
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

from sceneadapt.api.answering import Answering
from sceneadapt.api.checks import checked
from sceneadapt.core.folder import ModelFolder, open_folder
from sceneadapt.core.outputs import PathLike
from sceneadapt.core.pixels import Reading
from sceneadapt.core.predictions import Predictions
from sceneadapt.core.runs import History, read_history
from sceneadapt.core.spec import Spec
from sceneadapt.core.stopping import require_budget
from sceneadapt.data.inputs import Images
from sceneadapt.data.scenes import Scene
from sceneadapt.errors import SettingError, require_choice
from sceneadapt.inference.chain import Segments
from sceneadapt.inference.predictor import Predictor
from sceneadapt.inference.runtime import load_segments

if TYPE_CHECKING:
    import keras

    from sceneadapt.models.assembly import Network

DEVICES = ("cpu", "gpu")


class Classifier(Answering):
    """A trained model, as `train` and `load` return it. Threads may share one."""

    def __init__(
        self,
        folder: ModelFolder,
        max_accuracy_drop: float | None = None,
        early_exit: bool = True,
        device: str = "cpu",
    ) -> None:
        require_choice("device", device, DEVICES)
        require_budget(max_accuracy_drop)
        self.folder = folder
        self.max_accuracy_drop = max_accuracy_drop
        self.early_exit = early_exit
        self.device = device
        self._compiled: dict[int, Segments] = {}  # By process: a forked child compiles its own.

    def __reduce__(self) -> tuple[Any, ...]:
        return Classifier, (self.folder, self.max_accuracy_drop, self.early_exit, self.device)

    @property
    def path(self) -> Path:
        """The model folder."""
        return self.folder.path

    @property
    def spec(self) -> Spec:
        """The model's description: its input, its exits and its classes."""
        return self.folder.card.spec

    @property
    def classes(self) -> tuple[str, ...]:
        """The class names, in the order of predicted probabilities."""
        return self.spec.classes

    @property
    def history(self) -> History:
        """The rows of its run's `history.csv`; none if the model folder was copied alone."""
        return read_history(self.path)

    @property
    def provenance(self) -> dict[str, Any]:
        """How it was made, with each candidate's `validation_accuracy`."""
        return self.folder.card.provenance

    @functools.cached_property
    def model(self) -> "keras.Model":
        """The trained `keras.Model`, from pixels to calibrated probabilities.

        It is the caller's own copy: changing it does not change what `predict` answers.
        """
        return self.network().model

    def costs(self) -> dict[str, int]:
        """Return the trainable `parameters` and the `multiply_adds` through every exit, leaving out
        a router. This imports TensorFlow."""
        from sceneadapt.models.costs import spec_costs

        return spec_costs(self.spec)

    def network(self) -> "Network":
        """Assemble the stored network anew. This imports TensorFlow."""
        from sceneadapt.models.storage import read_network

        return read_network(self.folder)

    @property
    def segments(self) -> Segments:
        """The model's parts, ready to run on its device."""
        if os.getpid() not in self._compiled:
            self._compiled[os.getpid()] = self._compile()
        return self._compiled[os.getpid()]

    def _compile(self) -> Segments:
        if self.device == "cpu":
            return load_segments(self.folder)
        from sceneadapt.models.devices import keras_runner, require_device

        require_device(self.device)
        return {
            name: keras_runner(one, self.device) for name, one in self.network().segments().items()
        }

    def at(
        self, max_accuracy_drop: float | None = None, early_exit: bool | None = None
    ) -> "Classifier":
        """Return this model at another budget, with nothing loaded again. None keeps a setting."""
        require_budget(max_accuracy_drop)
        other = copy.copy(self)
        other._compiled = self._compiled
        if max_accuracy_drop is not None:
            other.max_accuracy_drop = max_accuracy_drop
        if early_exit is not None:
            other.early_exit = early_exit
        return other

    def predictor(self) -> Predictor:
        """Return the model's parts with the threshold that its budget gives."""
        threshold = self.folder.card.calibration.thresholds(self.max_accuracy_drop, self.early_exit)
        return Predictor(self.spec, self.segments, threshold)

    def _answer(
        self,
        images: Iterable[Scene],
        reading: Reading,
        max_accuracy_drop: float | None,
        early_exit: bool | None,
    ) -> Iterator[Predictions]:
        return self.at(max_accuracy_drop, early_exit).predictor().stream(images, reading)

    def __repr__(self) -> str:
        exits = ", ".join(f"{exit.name} at {exit.scale} px" for exit in self.spec.exits)
        return f"<Classifier {self.spec.name}: {len(self.classes)} classes; {exits}>"


Model = Classifier | PathLike


@checked
def load(
    model: PathLike,
    *,
    max_accuracy_drop: float | None = None,
    early_exit: bool = True,
    device: str = "cpu",
) -> Classifier:
    """Load a run folder or a model folder. On a CPU this does not import TensorFlow.

    Args:
        model: The folder.
        max_accuracy_drop: The points of accuracy that early exits may be expected to cost. None
            keeps the budget that it was trained with.
        early_exit: False gives every image the fullest look.
        device: `cpu` or `gpu`.
    """
    classifier = Classifier(open_folder(model), max_accuracy_drop, early_exit, device)
    classifier.predictor()  # Now, so that damage shows here and the folder may change afterwards.
    return classifier


def as_classifier(model: Model, device: str | None = None) -> Classifier:
    """Return a classifier as it is, or loaded from a path, or moved to `device`."""
    if not isinstance(model, Classifier | str | os.PathLike):
        raise SettingError(f"model is {model!r}. Give a classifier, or its folder.")
    if not isinstance(model, Classifier):
        return Classifier(open_folder(model), device=device or "cpu")
    if device in (None, model.device):
        return model
    return Classifier(model.folder, model.max_accuracy_drop, model.early_exit, str(device))


def predict(
    model: Model, images: Images, *, device: str | None = None, **options: Any
) -> Predictions:
    """Return a model's answers for some images, as `Classifier.predict` does."""
    return as_classifier(model, device).predict(images, **options)
