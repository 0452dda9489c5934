"""Counting a model's parameters and multiply-adds."""

import math

import keras
from keras import layers

from sceneadapt.models.assembly import Network
from sceneadapt.spec.catalog import entry_named, make_spec
from sceneadapt.spec.inputs import InputSpec
from sceneadapt.spec.model import Spec

_CLASSES = [str(number) for number in range(45)]
_GROUPS = {"low": _CLASSES[:6], "middle": _CLASSES[6:15], "high": _CLASSES[15:22]}


def count_costs(model: keras.Model) -> dict[str, int]:
    """Return the trainable `parameters`, and the `multiply_adds` of convolutions and dense layers
    for one image through every output."""
    multiply_adds = 0
    for described in model.get_config()["layers"]:
        layer = model.get_layer(described["name"])
        if isinstance(layer, layers.Conv2D | layers.DepthwiseConv2D | layers.Dense):
            for call in described["inbound_nodes"]:
                shape = layer.compute_output_shape(tuple(call["args"][0]["config"]["shape"]))
                multiply_adds += math.prod(shape[1:-1]) * math.prod(layer.weights[0].shape)
    parameters = sum(math.prod(variable.shape) for variable in model.trainable_weights)
    return {"parameters": parameters, "multiply_adds": multiply_adds}


def spec_costs(spec: Spec) -> dict[str, int]:
    """Return the costs of a spec's model, allocating no weights."""
    with keras.StatelessScope(initialize_variables=False):
        return count_costs(Network(spec).model)


def listed_costs(name: str) -> dict[str, int]:
    """Return a model's costs at 224 px, with the papers' class counts."""
    classes = _CLASSES[:22] if entry_named(name).router else _CLASSES
    return spec_costs(make_spec(name, classes, InputSpec(), groups=_GROUPS))
