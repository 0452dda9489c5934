"""The weights that a network starts from."""

import numpy as np
from keras import layers

from sceneadapt.errors import ModelError
from sceneadapt.models.assembly import Network
from sceneadapt.models.heads import SPECTRA
from sceneadapt.models.pretrained import from_timm
from sceneadapt.models.thinning import thinned
from sceneadapt.models.weights import Weights, shared_name, variables
from sceneadapt.spec.catalog import entry_named
from sceneadapt.spec.inputs import InputSpec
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
    for layer in (layer for layer in own if shared_name(layer.name) == SPECTRA):
        layer.set_weights(_spectra_weights(spec.input, layer.filters))
    record = entry_named(spec.name).pretrained
    own = [layer for layer in own if shared_name(layer.name) != SPECTRA]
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


def _spectra_weights(input_spec: InputSpec, features: int) -> list[np.ndarray]:
    """Return a kernel and a bias of random cuts through the cloud of normalised pixels.

    Bands mostly rise and fall together, so half-whitening turns the cuts towards their differences.
    """
    random, covariance = np.random.default_rng(0), np.eye(len(input_spec.bands))
    if known := input_spec.band_means:
        covariance = known.covariance / np.outer(input_spec.deviation, input_spec.deviation)
    variances, axes = np.linalg.eigh(covariance)
    kernel = (axes * variances**-0.25) @ axes.T @ random.normal(size=(len(axes), features))
    kernel /= np.sqrt(np.sum(kernel * (covariance @ kernel), axis=0))
    centre = (np.subtract(known.centre, input_spec.mean) / input_spec.deviation) if known else 0
    return [kernel[None, None], random.uniform(-1, 1, features) - np.sum(kernel.T * centre, axis=1)]
