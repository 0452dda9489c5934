"""The weights that a network starts from."""

import numpy as np
from keras import layers

from sceneadapt.core.catalog import entry_named
from sceneadapt.core.recipe import Recipe
from sceneadapt.core.spec import Spec
from sceneadapt.models.assembly import Network
from sceneadapt.models.pretrained import load_pretrained
from sceneadapt.models.weights import Weights, shared_name, variables


def start_network(
    spec: Spec, recipe: Recipe, published: Weights, earlier: Weights, prefix: str
) -> Network:
    """Assemble a network with random weights, under published ones, under an earlier model's."""
    network = Network(spec, prefix)
    own = network.model.layers
    if recipe.initial_deviation:
        random = np.random.default_rng(recipe.seed)
        for layer in own:
            if isinstance(layer, layers.Conv2D | layers.DepthwiseConv2D | layers.Dense):
                kernel = layer.weights[0]
                kernel.assign(random.normal(0, recipe.initial_deviation, kernel.shape))
    if published and (record := entry_named(spec.name).pretrained):
        load_pretrained(own, published, record)
    for name, variable in variables(own).items():
        # A stage that an exit now has to itself was shared in the earlier model, or was its own.
        array = earlier.get(name, earlier.get(prefix + shared_name(name)))
        if array is not None and array.shape == tuple(variable.shape):
            variable.assign(array)
    return network
