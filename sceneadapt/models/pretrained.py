"""Loading published PyTorch weights into a network, by layer name."""

from collections.abc import Iterable, Sequence

import numpy as np
from keras import layers

from sceneadapt.errors import ModelError
from sceneadapt.models.weights import Weights, shared_name, weight_name
from sceneadapt.spec.catalog import Pretrained

_LATER_BANDS = 0.25  # Their weight together in a colour, beside 1 for the colour's first band.
_TIMM_NAMES = {
    "kernel": "weight",
    "gamma": "weight",
    "bias": "bias",
    "beta": "bias",
    "moving_mean": "running_mean",
    "moving_variance": "running_var",
}


def from_timm(
    network_layers: Iterable[layers.Layer],
    published: Weights,
    record: Pretrained,
    colours: Sequence[int] | None,
) -> Weights:
    """Return every weight of the backbone, and the head's hidden layers where they fit, under
    these layers' names and in Keras's layout."""
    hidden = {f"fc{number}": name for number, name in enumerate(record.hidden, 1)}
    found: Weights = {}
    for layer in network_layers:
        name = shared_name(layer.name)
        if isinstance(layer, layers.Dense) and "." not in name:  # One of the head's.
            weights = _hidden_layer(layer, published, hidden.get(name))
            if name in hidden and not weights:
                hidden = {}  # The layers after one that does not fit would only read noise.
            found |= weights
            continue
        for variable in layer.weights:
            key = f"{name}.{_TIMM_NAMES.get(variable.name, variable.name)}"
            array = published.get(key)
            if array is None or array.ndim != len(variable.shape):
                raise ModelError(
                    f"The pretrained weights have no {key} that fits this model. They must be laid "
                    f"out as model.safetensors of {record.repository} is."
                )
            if array.ndim == 4:
                depthwise = isinstance(layer, layers.DepthwiseConv2D)
                array = array.transpose((2, 3, 0, 1) if depthwise else (2, 3, 1, 0))
                array = array if found else adapt_stem(array, variable.shape[2], colours)
            found[weight_name(layer, variable)] = array.T if array.ndim == 2 else array
    return found


def _hidden_layer(layer: layers.Dense, published: Weights, name: str | None) -> Weights:
    # timm stores these as convolutions; Keras flattens a map with its channels last.
    kernel = published.get(f"{name}.weight", np.zeros((0, 0, 0, 0))).transpose(2, 3, 1, 0)
    if (np.prod(kernel.shape[:3]), kernel.shape[3]) != tuple(layer.kernel.shape):
        return {}
    return {
        weight_name(layer, layer.kernel): kernel.reshape(layer.kernel.shape),
        weight_name(layer, layer.bias): published[f"{name}.bias"],
    }


def adapt_stem(kernel: np.ndarray, bands: int, colours: Sequence[int] | None = None) -> np.ndarray:
    """Turn a `[height, width, 3, filters]` kernel into one for `bands` bands.

    Bands take the three colours' weights in turn, shared out so that an image that is the same in
    every band gets the response that a grey picture got. Red, green and blue, which are at the
    places `colours` or else come first, keep most of the weight: near-infrared is bright where red
    is dark, and at equal shares the two would cancel.
    """
    places = np.arange(max(bands, 3))
    links = np.zeros((3, bands), kernel.dtype)
    links[places % 3, places % bands] = 1
    links[:, 3:] *= _LATER_BANDS / np.maximum(links[:, 3:].sum(axis=1, keepdims=True), 1)
    if colours:
        links[:, [*colours, *(band for band in range(bands) if band not in colours)]] = links.copy()
    return np.einsum("hwcf,cb->hwbf", kernel, links / links.sum(axis=1, keepdims=True))
