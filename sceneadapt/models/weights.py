"""A network's weights as arrays by name."""

from collections.abc import Iterable, Mapping

import keras
import numpy as np
from keras import layers

from sceneadapt.errors import ModelError

Weights = dict[str, np.ndarray]
OWNER_MARK = "-"  # Follows the exit's name in the name of a layer that only that exit uses.


def weight_name(layer: layers.Layer, variable: keras.Variable) -> str:
    """Return the name under which a weight is stored."""
    return f"{layer.name}/{variable.name}"


def shared_name(name: str) -> str:
    """Return a layer's or a weight's name without the exit that owns it."""
    return name.rpartition(OWNER_MARK)[2]


def variables(network_layers: Iterable[layers.Layer]) -> dict[str, keras.Variable]:
    """Return the layers' variables by name."""
    return {
        weight_name(layer, variable): variable
        for layer in network_layers
        for variable in layer.weights
    }


def get_weights(network_layers: Iterable[layers.Layer]) -> Weights:
    """Return a copy of every weight."""
    return {name: np.array(one.numpy()) for name, one in variables(network_layers).items()}


def set_weights(network_layers: Iterable[layers.Layer], weights: Mapping[str, np.ndarray]) -> None:
    """Set every weight, or say which one is lacking."""
    for name, variable in variables(network_layers).items():
        if name not in weights or weights[name].shape != tuple(variable.shape):
            raise ModelError(f"The weights lack {name} of shape {tuple(variable.shape)}.")
        variable.assign(weights[name])
