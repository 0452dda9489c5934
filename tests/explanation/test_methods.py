import keras
import numpy as np
import pytest
import tensorflow as tf

from sceneadapt.explanation import methods
from sceneadapt.models.assembly import Network
from sceneadapt.spec.catalog import make_spec
from sceneadapt.spec.explanations import find_regions
from sceneadapt.spec.inputs import InputSpec

RANDOM = np.random.default_rng(0)


def test_cam_averages_to_the_logit_less_its_bias():
    network = Network(make_spec("resnet18", "abc", InputSpec(size=224), width=0.1))
    tensors, images = network.exits["final"], RANDOM.integers(0, 256, (2, 224, 224, 3), np.uint8)
    tensors.learned_layer.bias.assign([1, 2, 3])
    logits = network.between(["pixels"], [tensors.logits])({"pixels": images})[
        tensors.logits
    ].numpy()
    maps = methods.make_mapper("cam", network, network.spec.exits[0], "cpu")[0](images, [2, 0])
    assert maps.shape == (2, 7, 7)
    np.testing.assert_allclose(
        maps.mean(axis=(1, 2)), [logits[0, 2] - 3, logits[1, 0] - 1], atol=1e-3
    )


def test_cam_enlarges_an_image_whose_last_map_is_too_coarse_and_says_so():
    network = Network(make_spec("resnet18", "abc", InputSpec(size=150), width=0.1))
    mapper, note = methods.make_mapper("cam", network, network.spec.exits[0], "cpu")
    assert mapper(np.zeros((1, 150, 150, 3), np.uint8), [0]).shape == (1, 7, 7)
    assert "enlarged to 224 px" in note


@pytest.mark.parametrize(("index", "cells"), [(0, 28), (1, 14), (2, 7)])
def test_grad_cam_matches_a_computation_by_hand_at_each_exit_of_vgg16_star(index, cells):
    keras.utils.set_random_seed(0)
    groups = {"low": ["a", "b"], "middle": ["c", "d"], "high": ["e", "f"]}
    network = Network(make_spec("vgg16-star-c", "abcdef", InputSpec(), groups=groups, width=0.1))
    exit = network.spec.exits[index]
    stage, logits = network.exits[exit.name].stages[exit.stage], network.exits[exit.name].logits
    images = RANDOM.integers(0, 256, (2, 224, 224, 3), np.uint8)
    features = network.between(["pixels"], [stage])({"pixels": images})[stage]
    with tf.GradientTape() as tape:
        tape.watch(features)
        chosen = tf.linalg.diag_part(network.between([stage], [logits])({stage: features})[logits])
    weights = tape.gradient(chosen, features).numpy().mean(axis=(1, 2), keepdims=True)
    expected = np.maximum((weights * features.numpy()).sum(axis=-1), 0)
    found = methods.make_mapper("grad-cam", network, exit, "cpu")[0](images, [0, 1])
    assert found.shape == (2, cells, cells)
    assert expected.max() > 0
    np.testing.assert_allclose(found, expected, atol=1e-4 * expected.max())


def test_regions_are_the_separate_patches_above_half_the_peak():
    raw = np.zeros((7, 7), np.float32)
    raw[1, 1], raw[4:6, 4:6], raw[1, 5] = 1, 0.9, 0.4
    large, small = find_regions(raw, 70)
    assert (large[50, 50], small[15, 15], large[15, 15]) == (True, True, False)
    assert find_regions(-raw, 70) == []
