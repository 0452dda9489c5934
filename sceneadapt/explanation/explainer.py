"""Explaining a batch: which exit, which classes, and which look the maps come from."""

from collections.abc import Sequence

import numpy as np

from sceneadapt.data.scenes import Scene
from sceneadapt.explanation import methods
from sceneadapt.inference.classifier import Classifier
from sceneadapt.policy.chain import Answers, every_exit
from sceneadapt.spec.explanations import Explanation
from sceneadapt.spec.model import ROUTE
from sceneadapt.spec.predictions import OK, STATUSES, UNKNOWN

# Some scenes, their pixels as the model takes them, and their maps.
Explained = tuple[list[Scene], np.ndarray, list[Explanation]]


class Explainer:
    """Makes maps for one model by one method."""

    def __init__(
        self,
        classifier: Classifier,
        method: str | None,
        exit: str | None,
    ) -> None:
        """Explain the exit that answers, or always `exit`. A `method` of None is the best valid."""
        self.classifier = classifier
        self._network, self._spec = classifier.network(), classifier.spec
        spec = self._spec
        self._named = spec.exit_names.index(exit) if exit else None
        self.method = method or ("cam" if all(map(methods.allows_cam, spec.exits)) else "grad-cam")
        for one in spec.exits:
            methods.require_valid(self.method, spec, one)
        self._mappers: dict[int, tuple[methods.Mapper, str]] = {}

    def answer(self, pixels: np.ndarray) -> Answers:
        """Return the answers of the exit that is explained."""
        if self._named is None:
            return self.classifier.run(pixels)
        exits, outputs = (
            np.full(len(pixels), self._named),
            every_exit(self.classifier.segments, pixels),
        )
        outputs[ROUTE] = np.eye(len(self._spec.exits), dtype="float32")[exits]
        _, probabilities, novelty, unknown = self.classifier.policy.decide(self._named, outputs)
        return Answers(exits, probabilities, novelty[:, 0], unknown[:, 0])

    def explain(self, pixels: np.ndarray, paths: Sequence[str], top: int = 1) -> list[Explanation]:
        """Return maps for images' labels, and for their next likeliest classes up to `top`."""
        spec = self._spec
        exits, probabilities, _, unknown = self.answer(pixels)
        looks = np.array([self._look(index) for index in exits])
        found: dict[int, Explanation] = {}
        for look in np.unique(looks):
            rows, exit = np.flatnonzero(looks == look), spec.exits[look]
            known = probabilities[rows][:, [spec.classes.index(name) for name in exit.classes]]
            chosen = self.classifier.policy.task.chosen(known)
            ranked, counts = np.lexsort((-known, ~chosen)), np.maximum(chosen.sum(axis=1), top)
            mapper, source = self._mapper(look)
            maps: list[list[np.ndarray]] = [[] for _ in rows]
            for rank, classes in enumerate(ranked.T[: counts.max()]):
                some = np.flatnonzero(counts > rank)
                for place, one in zip(
                    some.tolist(), mapper(pixels[rows[some]], classes[some]), strict=True
                ):
                    maps[place].append(one)
            for place, row in enumerate(rows.tolist()):
                own = ranked[place, : counts[place]]
                found[row] = Explanation(
                    paths[row],
                    tuple(exit.classes[index] for index in own),
                    tuple(known[place, own].astype(float).round(6).tolist()),
                    spec.exit_names[exits[row]],
                    self.method,
                    source if look == exits[row] else f"{source}, the fullest look at that class",
                    np.stack(maps[place]),
                    STATUSES[UNKNOWN if unknown[row] else OK],
                )
        return [found[row] for row in range(len(pixels))]

    def _look(self, index: int) -> int:
        """Return the exit whose map stands for an answer: a glance's deep layers are too coarse."""
        spec, exit = self._spec, self._spec.exits[index]
        cells = self._network.shape(self._network.exits[exit.name].stages[exit.stage])[0]
        own = spec.router or self._named is not None or cells >= methods.FEWEST_CELLS
        return index if own else len(spec.exits) - 1

    def _mapper(self, index: int) -> tuple[methods.Mapper, str]:
        if index not in self._mappers:
            exit = self._spec.exits[index]
            self._mappers[index] = methods.make_mapper(
                self.method, self._network, exit, self.classifier.device
            )
        return self._mappers[index]
