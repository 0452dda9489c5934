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
from sceneadapt.task import Task
from sceneadapt.training.discriminant import held_out_logits
from sceneadapt.training.frozen_pass import sweep
from sceneadapt.training.initial_weights import start_network

_ROUNDS = 3
_MANY = 5000  # Images, past which a second view of each is not worth its time.
_DOUBTED = 5  # The odds against a label from which it no longer teaches.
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
    views = [[part_runner(network, exit.scale, PIXELS, [moments], device)]]
    views *= 1 if len(scenes) > _MANY else 2
    for _, rows, known in sweep("Reading features", scenes, spec.input, *views):
        features[rows] += known[moments] / len(views)
    return features


def judge_labels(
    task: Task, features: np.ndarray, truth: np.ndarray, classes: int, folds: np.ndarray
) -> np.ndarray:
    """Return each image's probabilities, `[n, classes]`, from the other folds' images.

    Wrong labels blur the classes, so each round learns without those that the last one doubted.
    """
    teaching, (rows, labels) = np.ones(len(truth), bool), task.members(truth, classes).nonzero()
    for _ in range(_ROUNDS):
        logits = held_out_logits(task, features, truth, classes, folds, teaching)
        odds = task.odds_against(probabilities := task.to_probabilities(logits), truth)
        best = np.full((folds.max() + 2, classes), np.inf)
        np.minimum.at(best, (folds[rows], labels), odds[rows])
        teaching = odds < np.log(_DOUBTED)
        teaching[rows[odds[rows] == best[folds[rows], labels]]] = True  # No class may vanish.
    return probabilities
