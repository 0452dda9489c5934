import keras
import numpy as np
import pytest
import tensorflow as tf

import sceneadapt
from sceneadapt.models.assembly import Network
from sceneadapt.models.costs import listed_costs
from sceneadapt.models.devices import part_runner
from sceneadapt.spec.catalog import make_spec
from sceneadapt.spec.inputs import InputSpec
from sceneadapt.spec.recipe import Recipe
from sceneadapt.task import OneLabel
from sceneadapt.training.initial_weights import start_network

LISTED = sceneadapt.list_models()
GROUPS = {"low": ["a", "b"], "middle": ["c", "d"], "high": ["e", "f"]}


@pytest.mark.parametrize("name", LISTED)
def test_the_listed_costs_are_those_of_the_built_model(name):
    assert listed_costs(name).items() <= LISTED[name].items()


def test_parameter_counts_are_those_that_the_papers_layers_give():
    millions = [round(LISTED[f"vgg16-star-{letter}"]["parameters"] / 1e6, 1) for letter in "abcd"]
    assert millions == [348.7, 143.5, 41.2, 16.1]
    assert LISTED["mobilenet-v1"]["parameters"] == 3_253_101
    # VGG-16's published 138,357,544 is for 1,000 classes.
    assert LISTED["vgg16"]["parameters"] == 138_357_544 - (1000 - 45) * 4097


@pytest.mark.parametrize("size", [1, 3, 5])
def test_an_inception_variant_changes_only_its_kernels(size):
    shapes = [
        {
            layer.name: tuple(layer.kernel.shape)
            for layer in sceneadapt.build_model(name, 2, size=32, width=0.1).layers
            if hasattr(layer, "kernel")
        }
        for name in ("googlenet", f"inception-{size}x{size}")
    ]
    for name, shape in shapes[0].items():
        changed = name.endswith((".a", ".b", ".c"))
        assert shapes[1][name] == ((size, size, *shape[2:]) if changed else shape)


@pytest.mark.parametrize(
    ("label", "level", "depth"), [(0, "low", 7), (3, "middle", 10), (4, "high", 13)]
)
def test_an_image_trains_only_its_own_head_and_the_layers_before_it(label, level, depth):
    network = Network(
        make_spec("vgg16-star-d", "abcdef", InputSpec(size=32), groups=GROUPS, width=0.25)
    )
    tables = {
        network.exits[exit.name].logits: network.spec.label_table(exit)
        for exit in network.spec.exits
    }
    targets = OneLabel().targets(tables, np.array([label]), balance=False)
    model = network.between(["pixels"], tables)
    with tf.GradientTape() as tape:
        logits = model({"pixels": np.random.default_rng(0).uniform(0, 255, (1, 32, 32, 3))})
        loss = sum(
            OneLabel().loss(targets[name][0], logits[name], 0.1, keras.ops) * targets[name][1]
            for name in tables
        )
    kernels = {layer.name: layer.kernel for layer in model.layers if hasattr(layer, "kernel")}
    moved = {name for name, gradient in tape.gradient(loss, kernels).items() if np.any(gradient)}
    trunk = sorted(
        (name for name in kernels if name.startswith("features")), key=lambda name: int(name[9:])
    )
    assert moved == {*trunk[:depth], f"{level}-fc1", f"{level}-learned"}


@pytest.mark.parametrize("name", LISTED)
def test_the_fast_runtime_computes_what_keras_does(name):
    routed = "star-" in name
    spec = make_spec(
        name, "abcdef", InputSpec(size=75), groups=GROUPS if routed else None, width=0.15
    )
    network = start_network(spec, Recipe(), {}, {})
    pixels = np.random.default_rng(0).integers(0, 256, (3, 75, 75, 3), np.uint8)
    exit = spec.exits[0]
    logits = network.exits[exit.name].logits
    expected = network.between(["pixels"], [logits])({"pixels": pixels})[logits].numpy()
    found = part_runner(network, exit.scale, "pixels", [logits], "cpu")({"pixels": pixels})[logits]
    np.testing.assert_allclose(found, expected, atol=1e-3 * np.ptp(expected))
