"""Explaining a batch: which exit, which classes, and which look the maps come from."""

from collections.abc import Sequence

import numpy as np

from sceneadapt.core.explanations import Explanation
from sceneadapt.explanation import methods
from sceneadapt.inference.chain import every_exit
from sceneadapt.inference.predictor import Predictor
from sceneadapt.models.assembly import Network


class Explainer:
    """Makes maps for one model by one method."""

    def __init__(
        self,
        network: Network,
        predictor: Predictor,
        method: str | None,
        exit: str | None,
        device: str,
    ) -> None:
        """Explain the exit that answers, or always `exit`. A `method` of None is the best valid."""
        self.predictor = predictor
        self._network, self._device = network, device
        self._spec = spec = network.spec
        self._named = spec.exit_names.index(exit) if exit else None
        self.method = method or ("cam" if all(map(methods.allows_cam, spec.exits)) else "grad-cam")
        for one in spec.exits:
            methods.require_valid(self.method, spec, one)
        self._mappers: dict[int, tuple[methods.Mapper, str]] = {}

    def answer(self, pixels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return probabilities `[images, classes]` and exits `[images]` for the exit explained."""
        if self._named is None:
            return self.predictor.run(pixels)
        exits = np.full(len(pixels), self._named)
        if self._spec.router:
            return self.predictor.run(pixels, exits)
        outputs = every_exit(self.predictor.segments, pixels)
        return outputs[self._spec.exit_names[self._named]], exits

    def explain(self, pixels: np.ndarray, paths: Sequence[str], top: int = 1) -> list[Explanation]:
        """Return maps for the `top` likeliest classes of images as `read_image` gives them."""
        spec = self._spec
        probabilities, exits = self.answer(pixels)
        looks = np.array([self._look(index) for index in exits])
        found: dict[int, Explanation] = {}
        for look in np.unique(looks):
            rows, exit = np.flatnonzero(looks == look), spec.exits[look]
            known = probabilities[rows][:, [spec.classes.index(name) for name in exit.classes]]
            ranked = np.argsort(-known, axis=1, kind="stable")[:, :top]
            mapper, source = self._mapper(look)
            maps = np.stack([mapper(pixels[rows], classes) for classes in ranked.T], axis=1)
            for place, row in enumerate(rows.tolist()):
                found[row] = Explanation(
                    paths[row],
                    tuple(exit.classes[index] for index in ranked[place]),
                    tuple(known[place, ranked[place]].tolist()),
                    spec.exit_names[exits[row]],
                    self.method,
                    source if look == exits[row] else f"{source}, the fullest look at that class",
                    maps[place],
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
                self.method, self._network, exit, self._device
            )
        return self._mappers[index]
