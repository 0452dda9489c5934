"""Networks into model folders, and back."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import keras
import onnx
from safetensors.numpy import save

from sceneadapt.core.folder import WEIGHTS, ModelFolder, graph_file
from sceneadapt.core.spec import PIXELS
from sceneadapt.models.assembly import Network
from sceneadapt.models.onnx_graph import link_weights, to_onnx
from sceneadapt.models.weights import get_weights, set_weights


def write_network(network: Network, folder: Path) -> None:
    """Write the weights, and a graph for each exit that reads them from that one file."""
    folder.mkdir()
    (folder / WEIGHTS).write_bytes(save(get_weights(network.layers)))
    for name, segment in network.segments(shrunk_outside=True).items():
        graph = to_onnx(segment, {PIXELS: network.spec.pixels.array_dtype})
        link_weights(graph, folder / WEIGHTS)
        onnx.save(graph, folder / graph_file(name))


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
