"""A trained model on this machine: `load` and `Classifier`."""

import functools
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from sceneadapt.data.inputs import Images, list_images
from sceneadapt.data.scenes import Scene
from sceneadapt.errors import require_choice, require_no_problems
from sceneadapt.inference.embedding import embed_scenes
from sceneadapt.inference.predictor import (
    PART,
    Predictor,
    answer_scenes,
    checked_chunks,
    chunk_size,
    fetched_ahead,
    remarking_unknown,
)
from sceneadapt.inference.runtime import StoredGraph
from sceneadapt.parallel import chunked, in_parallel
from sceneadapt.policy.chain import Answers, Segments, run_chain, with_novelty
from sceneadapt.policy.stopping import Policy
from sceneadapt.spec.arguments import checked
from sceneadapt.spec.inputs import PathLike, Reading
from sceneadapt.spec.predictions import Predictions, joined
from sceneadapt.storage.model_folder import MODEL_IN_RUN, ModelFolder, open_folder
from sceneadapt.storage.run_folder import History, read_history

if TYPE_CHECKING:
    import keras

    from sceneadapt.models.assembly import Network

DEVICES = ("cpu", "gpu")
_POLICY_OPTIONS = ("max_accuracy_drop", "early_exit", "max_unknown")


class Classifier(Predictor):
    """A trained model, as `train` and `load` return it.

    Threads and forked processes may share one. It pickles as the path of its folder.

    Attributes:
        path: The model folder.
        spec: The model's description: its input, its exits and its classes.
        provenance: How it was made, with each candidate's `validation_accuracy`.
        policy: Decides which exit answers.
    """

    def __init__(
        self, folder: ModelFolder, policy: Policy | None = None, device: str = "cpu"
    ) -> None:
        require_choice("device", device, DEVICES)
        card = folder.card
        self.folder, self.device = folder, device
        self.path: Path = folder.path
        self.spec, self.provenance = card.spec, card.provenance
        self.policy = policy or Policy(card.spec, card.calibration)
        self._compiled: dict[int, Segments] = {}  # By process: a forked child compiles its own.

    @property
    def classes(self) -> tuple[str, ...]:
        """The class names, in the order of predicted probabilities."""
        return self.spec.classes

    @property
    def name(self) -> str:
        """What its run folder is called, or its own if it is in none."""
        return (self.path.parent if self.path.name == MODEL_IN_RUN else self.path).resolve().name

    @property
    def history(self) -> History:
        """The rows of its run's `history.csv`; none if the model folder was copied alone."""
        return read_history(self.path)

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
        from sceneadapt.models.saving import read_network

        return read_network(self.folder)

    @property
    def segments(self) -> Segments:
        """The model's parts, ready to run on its device."""
        return self.compile()

    def compile(self, lazily: bool = False) -> Segments:
        """Return `segments`. If these are new, `lazily` leaves each until an image reaches it."""
        if os.getpid() not in self._compiled:
            graphs, detectors = self._graphs(lazily), self.folder.detectors()
            self._compiled[os.getpid()] = with_novelty(self.spec, graphs, detectors)
        return self._compiled[os.getpid()]

    def _graphs(self, lazily: bool) -> Segments:
        if self.device == "cpu":
            graphs = {exit.name: StoredGraph(self.folder, exit) for exit in self.spec.segments}
            for graph in () if lazily else graphs.values():
                graph.compiled()
            return graphs
        from sceneadapt.models.devices import keras_runner, require_device

        require_device(self.device)
        return {
            name: keras_runner(one, self.device) for name, one in self.network().segments().items()
        }

    def run(self, pixels: np.ndarray, sent_to: np.ndarray | None = None) -> Answers:
        """Return what `run_chain` does for a batch from `read_batch`."""
        return run_chain(self.policy, self.segments, pixels, sent_to)

    def _answer(self, scenes: Iterable[Scene], options: Mapping[str, Any]) -> Iterator[Predictions]:
        model = as_classifier(self, options)
        reading = Reading.of(options)
        if address := options.get("cluster"):
            from sceneadapt.inference.cluster import on_cluster

            chunks = checked_chunks(scenes, self.spec.input, reading, PART)
            work = functools.partial(_answer_elsewhere, reading, os.getcwd())
            parts = on_cluster(address, model, work, chunks)
        else:
            parts = model.answer(scenes, reading)
        return remarking_unknown(parts, model.policy.unknown_percent)

    def answer(self, scenes: Iterable[Scene], reading: Reading) -> Iterator[Predictions]:
        """Return the answers for scenes, in order and in at least one chunk."""
        input_spec = self.spec.input
        chunks = checked_chunks(scenes, input_spec, reading, chunk_size(input_spec))
        return self.answer_chunks(chunks, reading)

    def answer_chunks(
        self, chunks: Iterable[Sequence[Scene]], reading: Reading
    ) -> Iterator[Predictions]:
        """Return each chunk's answers. Remote files are fetched while earlier chunks are run."""
        work = functools.partial(answer_scenes, self.spec, reading=reading, run=self.run)
        return in_parallel(work, fetched_ahead(chunks))

    def identity(self, options: Mapping[str, Any]) -> dict[str, Any]:
        """Return what decides its answers under the options of `stream`."""
        policy = replace(self.policy, **_policy_changes(options))
        budgets = policy.thresholds, policy.novelty_limits
        card = self.folder.card
        return {"model": [card.checksum, card.files], "budgets": budgets, "device": self.device}

    @checked
    def embed(
        self,
        images: Images,
        *,
        bands: Sequence[int] | None = None,
        value_range: tuple[float, float] | None = None,
        nodata: float | str | None = None,
        any_scale: bool = False,
    ) -> np.ndarray:
        """Return a vector of unit length for each image, as float32 `[images, d]`.

        Like images have like vectors, within one model. An image without data gets zeros. `stream`
        describes the arguments, and errors are as in `predict`.

        Example:
            >>> vectors = classifier.embed("new_images/")
            >>> likeness = vectors @ vectors[0]
        """
        parts = list(self.embedded(list_images(images), Reading.of(locals())))
        vectors = np.vstack([vectors for _, vectors in parts])
        require_no_problems([one for found, _ in parts for one in found.failures.values()], vectors)
        return vectors

    def embedded(
        self, scenes: Iterable[Scene], reading: Reading
    ) -> Iterator[tuple[Predictions, np.ndarray]]:
        """Return the answers and the vectors of scenes, a chunk at a time."""
        detector = self.folder.detectors().get(self.spec.exits[-1].name)
        return embed_scenes(self.policy, self.segments, detector, scenes, reading)

    def __reduce__(self) -> tuple[Any, ...]:
        return Classifier, (self.folder, self.policy, self.device)

    def __repr__(self) -> str:
        exits = ", ".join(f"{exit.name} at {exit.scale} px" for exit in self.spec.exits)
        return f"<Classifier {self.spec.name}: {len(self.classes)} classes; {exits}>"


Model = Classifier | PathLike


def _answer_elsewhere(
    reading: Reading, folder: str, classifier: Classifier, scenes: Sequence[Scene]
) -> Predictions:
    """Answer on a worker, for scenes whose relative paths count from the driver's `folder`."""
    paths = [scene.path for scene in scenes]
    if folder != os.getcwd():
        scenes = [scene.seen_from(folder) for scene in scenes]
    chunks = chunked(scenes, chunk_size(classifier.spec.input)) if scenes else [[]]
    return replace(joined(list(classifier.answer_chunks(chunks, reading))), paths=paths)


def _policy_changes(options: Mapping[str, Any]) -> dict[str, Any]:
    return {name: options[name] for name in _POLICY_OPTIONS if options.get(name) is not None}


@checked
def load(
    model: PathLike,
    *,
    max_accuracy_drop: float | None = None,
    early_exit: bool = True,
    max_unknown: float | None = None,
    device: str = "cpu",
) -> Classifier:
    """Load a run folder or a model folder. On a CPU this does not import TensorFlow.

    Args:
        model: The folder, or its URL.
        max_accuracy_drop: The points of accuracy that early exits may be expected to cost. None
            keeps the budget that it was trained with.
        early_exit: False gives every image the fullest look.
        max_unknown: The percentage of familiar images that may be called unknown. None keeps what
            it was trained with, and 0 gives every image that has data a label.
        device: `cpu` or `gpu`.

    Example:
        >>> classifier = sceneadapt.load("runs/first", max_accuracy_drop=1)
    """
    return as_classifier(model, locals())


def as_classifier(model: Model, options: Mapping[str, Any], lazily: bool = False) -> Classifier:
    """Return a model at the device and the policy that a public function's arguments ask for.

    An option of None keeps a classifier's own. Nothing is loaded again unless the device changes.
    """
    given = model if isinstance(model, Classifier) else Classifier(open_folder(model))
    other = Classifier(
        given.folder,
        replace(given.policy, **_policy_changes(options)),
        options.get("device") or given.device,
    )
    if other.device == given.device:
        other._compiled = given._compiled
    other.compile(lazily)  # Now, so that damage shows here and the folder may change afterwards.
    return other
