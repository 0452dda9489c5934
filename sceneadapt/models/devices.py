"""Running parts of a network on the device that the user asked for."""

import math
import threading
from collections.abc import Iterable, Mapping

import keras
import numpy as np

from sceneadapt.errors import SettingError
from sceneadapt.inference.runtime import Graph, batch_for
from sceneadapt.models.assembly import Network
from sceneadapt.models.onnx_graph import to_onnx
from sceneadapt.policy.chain import Runner
from sceneadapt.spec.model import PIXELS

_LARGEST_BATCH, _BATCH_VALUES = 64, 2**24
_DEVICE = threading.Lock()


def require_device(device: str) -> None:
    """Refuse a GPU that Keras cannot see."""
    if device == "gpu" and not keras.distribution.list_devices("gpu"):
        raise SettingError(
            "--device gpu was asked for, but Keras sees no GPU. Install sceneadapt's gpu extra on "
            "a machine with an NVIDIA driver, or leave the option out."
        )


def keras_runner(model: keras.Model, device: str) -> Runner:
    """Return a function that runs a model with named inputs and outputs through Keras.

    Batches have one size, and a short one is padded: cuDNN tunes itself anew for each size that it
    meets. Threads take turns, so the device's memory holds only one batch.
    """
    model.jit_compile = False
    values = max(math.prod(one.shape[1:]) for one in model.input.values())
    batch = max(1, min(_LARGEST_BATCH, _BATCH_VALUES // values))

    def run_batch(arrays: Mapping[str, np.ndarray], start: int) -> Mapping[str, np.ndarray]:
        padded = {
            name: np.zeros((batch, *arrays[name].shape[1:]), arrays[name].dtype)
            for name in model.input
        }
        for name, array in padded.items():
            own = arrays[name][start : start + batch]
            array[: len(own)] = own
        with _DEVICE, keras.device(f"{device}:0"):
            return model.predict_on_batch(padded)

    def run(arrays: Mapping[str, np.ndarray]) -> Mapping[str, np.ndarray]:
        count = len(arrays[next(iter(model.input))])
        parts = [run_batch(arrays, start) for start in range(0, max(count, 1), batch)]
        return {name: np.concatenate([part[name] for part in parts])[:count] for name in parts[0]}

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
