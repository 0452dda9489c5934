"""The weights that a network starts from."""

import numpy as np
from keras import layers

from sceneadapt.errors import ModelError
from sceneadapt.models.assembly import Network
from sceneadapt.models.pretrained import from_timm
from sceneadapt.models.thinning import thinned
from sceneadapt.models.weights import Weights, shared_name, variables
from sceneadapt.spec.catalog import entry_named
from sceneadapt.spec.model import Spec
from sceneadapt.spec.recipe import Recipe


def start_network(spec: Spec, recipe: Recipe, published: Weights, earlier: Weights) -> Network:
    """Assemble a network with random weights, under published ones, under an earlier model's."""
    network = Network(spec)
    own = network.model.layers
    if recipe.initial_deviation:
        random = np.random.default_rng(recipe.seed)
        for layer in own:
            if isinstance(layer, layers.Conv2D | layers.DepthwiseConv2D | layers.Dense):
                kernel = layer.weights[0]
                kernel.assign(random.normal(0, recipe.initial_deviation, kernel.shape))
    record = entry_named(spec.name).pretrained
    wanted = variables(own)
    pretrained = (
        thinned(from_timm(own, published, record, spec.input.colours), wanted)
        if published and record
        else {}
    )
    # A stage that an exit now has to itself was shared in the earlier model, or was its own.
    inherited = {
        name: earlier.get(name, earlier.get(network.prefix + shared_name(name))) for name in wanted
    }
    fitting = {
        name: array
        for name, array in thinned(
            {n: a for n, a in inherited.items() if a is not None}, wanted
        ).items()
        if array.shape == tuple(wanted[name].shape)
    }
    for name, array in (pretrained | fitting).items():
        if array.shape != tuple(wanted[name].shape):
            raise ModelError(f"The pretrained weights give {name} the wrong shape, {array.shape}.")
        wanted[name].assign(array)
    return network
