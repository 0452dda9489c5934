"""Running parts of a network on the device that the user asked for."""

from collections.abc import Iterable, Mapping

import keras
import numpy as np

from sceneadapt.errors import SettingError
from sceneadapt.inference.runtime import Graph, batch_for
from sceneadapt.models.assembly import Network
from sceneadapt.models.onnx_graph import to_onnx
from sceneadapt.policy.chain import Runner
from sceneadapt.spec.model import PIXELS


def require_device(device: str) -> None:
    """Refuse a GPU that Keras cannot see."""
    if device == "gpu" and not keras.distribution.list_devices("gpu"):
        raise SettingError(
            "--device gpu was asked for, but Keras sees no GPU. Install sceneadapt's gpu extra on "
            "a machine with an NVIDIA driver, or leave the option out."
        )


def keras_runner(model: keras.Model, device: str) -> Runner:
    """Return a function that runs a model with named inputs and outputs through Keras."""
    model.jit_compile = False  # XLA would compile again for every number of images left.

    def run(arrays: Mapping[str, np.ndarray]) -> Mapping[str, np.ndarray]:
        with keras.device(f"{device}:0"):
            return model.predict_on_batch({n: arrays[n].astype("float32") for n in model.input})

    return run


def part_runner(
    network: Network, scale: int, start: str, outputs: Iterable[str], device: str
) -> Runner:
    """Return the fastest way from one named tensor to others at the same scale, with the weights
    as they are now."""
    if device == "gpu":
        return keras_runner(network.between([start], outputs), device)
    part = network.between([network.spec.input_at(scale) if start == PIXELS else start], outputs)
    graph = to_onnx(part, {PIXELS: network.spec.input.array_dtype})
    return Graph(graph.SerializeToString(), batch_for(scale))
