"""Finding labels that the rest of a data set speaks against, with no model of it to start from."""

from collections.abc import Sequence

import numpy as np

from sceneadapt.data.scenes import Scene
from sceneadapt.models.devices import part_runner
from sceneadapt.models.weights import Weights
from sceneadapt.spec.catalog import DEFAULT_MODEL, make_spec
from sceneadapt.spec.inputs import InputSpec
from sceneadapt.spec.model import PIXELS
from sceneadapt.spec.recipe import Recipe
from sceneadapt.task.loss import to_probabilities
from sceneadapt.training.discriminant import held_out_logits
from sceneadapt.training.frozen_pass import sweep
from sceneadapt.training.initial_weights import start_network

_VIEWS, _ROUNDS = 2, 3
_STAGE = "stage6"


def frozen_features(
    scenes: Sequence[Scene], input_spec: InputSpec, published: Weights, device: str
) -> np.ndarray:
    """Return the default backbone's moments, as float32 `[scenes, d]` averaged over a few views."""
    spec = make_spec(DEFAULT_MODEL, ("a", "b"), input_spec)
    exit = spec.exits[-1].model_copy(update={"stage": _STAGE})
    spec = spec.model_copy(update={"exits": (exit,), "shared_to": None})
    network = start_network(spec, Recipe(), published, {})
    moments = str(network.exits[exit.name].moments)
    features = np.zeros((len(scenes), *network.shape(moments)), np.float32)
    views = [[part_runner(network, exit.scale, PIXELS, [moments], device)]] * _VIEWS
    for _, rows, known in sweep("Reading features", scenes, spec.input, *views):
        features[rows] += known[moments] / _VIEWS
    return features


def judge_labels(features: np.ndarray, truth: np.ndarray, folds: np.ndarray) -> np.ndarray:
    """Return each image's probabilities, `[n, classes]`, from the other folds' images.

    Wrong labels blur the classes, so each round learns without those that the last one doubted.
    """
    rows, teaching = np.arange(len(truth)), np.ones(len(truth), bool)
    for _ in range(_ROUNDS):
        probabilities = to_probabilities(held_out_logits(features, truth, folds, teaching))
        support = probabilities[rows, truth] / probabilities.max(axis=1)
        best = np.zeros((folds.max() + 2, truth.max() + 1))
        np.maximum.at(best, (folds, truth), support)
        teaching = (support > 0.2) | (support == best[folds, truth])  # No class may vanish.
    return probabilities
