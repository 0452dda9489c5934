"""Segments that carry the stopping rule with them, for runtimes that run no sceneadapt."""

import keras
from keras import KerasTensor, layers, ops

from sceneadapt.core import stopping
from sceneadapt.core.spec import ROUTE, Spec
from sceneadapt.models.assembly import Network

ANSWER = "answer"


class Answer(layers.Layer):
    """From an exit's own probabilities, and any router's, to `[n, all classes]`.

    A row is all zero if the exit does not answer that image.
    """

    def __init__(self, spec: Spec, index: int, threshold: tuple[float, ...]) -> None:
        super().__init__(dtype="float32")
        self.spec, self.index, self.threshold = spec, index, threshold

    def call(self, inputs: list[KerasTensor]) -> KerasTensor:
        """Apply the stopping rule."""
        own, route = inputs[0], inputs[1] if self.spec.router else None
        done = stopping.answers(self.spec, self.index, own, route, self.threshold, ops)
        everywhere = stopping.over_all_classes(self.spec, self.index, own, route, ops)
        return everywhere * ops.cast(done[:, None], "float32")

    def get_config(self) -> dict[str, object]:
        """Return its name alone: it is translated, never saved."""
        return {"name": self.name}


def answering_segments(network: Network, threshold: tuple[float, ...]) -> dict[str, keras.Model]:
    """Return `network.segments()`, with each exit's own output replaced by an `ANSWER`."""
    spec, segments = network.spec, network.segments()
    for index, name in enumerate(spec.exit_names):
        inputs, outputs = dict(segments[name].input), dict(segments[name].output)
        given = [outputs.pop(name)]
        if spec.router:
            given.append(inputs.setdefault(ROUTE, keras.Input([len(spec.exits)], name=ROUTE)))
        answer = Answer(spec, index, threshold)(given)
        segments[name] = keras.Model(inputs, outputs | {ANSWER: answer})
    return segments
