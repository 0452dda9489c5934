"""Networks into model folders, and back."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

import keras
import numpy as np
import onnx
from safetensors.numpy import save

from sceneadapt.models.assembly import Network
from sceneadapt.models.onnx_graph import link_weights, to_onnx
from sceneadapt.models.weights import get_weights, set_weights
from sceneadapt.policy.novelty import Detector, to_arrays
from sceneadapt.spec.model import PIXELS
from sceneadapt.storage.model_folder import (
    NOVELTY,
    WEIGHTS,
    Card,
    ModelFolder,
    finish_folder,
    graph_file,
)


def write_model(
    folder: Path,
    network: Network,
    detectors: Mapping[str, Detector],
    card: Card,
    record: Mapping[str, np.ndarray],
) -> None:
    """Write a model folder: the weights, and a graph for each exit that reads them from there."""
    folder.mkdir()
    write_weights(folder, network.layers)
    (folder / NOVELTY).write_bytes(save(to_arrays(detectors)))
    for name, segment in network.segments(shrunk_outside=True).items():
        graph = to_onnx(segment, {PIXELS: network.spec.input.array_dtype})
        link_weights(graph, folder / WEIGHTS)
        onnx.save(graph, folder / graph_file(name))
    finish_folder(folder, card, record)


def write_weights(folder: Path, layers: Iterable[keras.Layer]) -> None:
    """Write the weights of a model folder."""
    (folder / WEIGHTS).write_bytes(save(get_weights(layers)))


def read_network(folder: ModelFolder) -> Network:
    """Assemble a stored model, in float32 whatever Keras's global policy is."""
    with float32_policy():
        network = Network(folder.card.spec)
    set_weights(network.layers, folder.weights())
    return network


@contextmanager
def float32_policy() -> Iterator[None]:
    """Build layers in float32 inside the block."""
    policy = keras.config.dtype_policy()
    keras.config.set_dtype_policy("float32")
    try:
        yield
    finally:
        keras.config.set_dtype_policy(policy)
