"""Complexity without people: from the images, and from how a network learns them.

Two measures count equally, and neither has a parameter that is fitted to a list of levels:

- `clutter`: the share of pixels on an edge. Clutter is what slows visual search.
- `depth_needed`: how badly a classifier on the network's first stages places an image that it was
  not fitted to. The paper finds that simple scenes are learned from shallow features.
"""

from collections.abc import Mapping, Sequence

import cv2
import numpy as np
from scipy.special import log_softmax
from scipy.stats import rankdata

from sceneadapt.complexity.levels import Complexity, grade
from sceneadapt.data.copies import number_copies
from sceneadapt.data.scenes import Scene, class_names
from sceneadapt.data.splits import deal_folds
from sceneadapt.models.devices import part_runner, require_device
from sceneadapt.spec.catalog import DEFAULT_MODEL, entry_named, make_spec
from sceneadapt.spec.inputs import IMAGENET_DEVIATION, IMAGENET_MEAN, InputSpec, PathLike
from sceneadapt.spec.model import PIXELS
from sceneadapt.spec.recipe import Recipe
from sceneadapt.storage.hub import fetch_weights
from sceneadapt.task import OneLabel
from sceneadapt.task.targets import class_indices
from sceneadapt.training.discriminant import held_out_logits
from sceneadapt.training.frozen_pass import sweep
from sceneadapt.training.initial_weights import start_network

SIZE = 128
_SHALLOW = "stage2"
_FOLDS = 5


def score_automatically(
    scenes: Sequence[Scene], input_spec: InputSpec, weights: PathLike | None, device: str
) -> Complexity:
    """Score surveyed scenes with the default model's pretrained backbone."""
    require_device(device)
    record = entry_named(DEFAULT_MODEL).pretrained
    published = fetch_weights(record, weights) if record else {}
    classes = class_names(scenes)
    spec = make_spec(DEFAULT_MODEL, ("a", "b"), input_spec.model_copy(update={"size": SIZE}))
    exit = spec.exits[-1].model_copy(update={"stage": _SHALLOW})
    spec = spec.model_copy(update={"exits": (exit,), "shared_to": None})
    network = start_network(spec, Recipe(), published, {})
    moments = str(network.exits[exit.name].moments)

    def edges(known: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
        return {"clutter": np.array([edge_density(image, spec.input) for image in known[PIXELS]])}

    runners = [part_runner(network, SIZE, PIXELS, [moments], device), edges]
    parts = [
        {name: values for name, values in known.items() if name != PIXELS}
        for *_, known in sweep("Measuring complexity", scenes, spec.input, runners)
    ]
    found = {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
    folds = np.array(deal_folds(scenes, number_copies(scenes), [True] * len(scenes), _FOLDS, 0))
    measures = {
        "clutter": found["clutter"],
        "depth_needed": held_out_loss(found[moments], class_indices(scenes, classes), folds),
    }
    # Ranks put the measures on one scale, and stop one odd image from stretching it.
    return grade(
        "automatic", scenes, np.sum([rankdata(one) for one in measures.values()], axis=0), measures
    )


def edge_density(image: np.ndarray, input_spec: InputSpec) -> float:
    """Return the share of a model's input that Canny's detector marks as edges."""
    standard = ((image - np.array(input_spec.mean)) / np.array(input_spec.deviation)).mean(axis=-1)
    grey = np.clip(standard * np.mean(IMAGENET_DEVIATION) + np.mean(IMAGENET_MEAN), 0, 255)
    return float(np.mean(cv2.Canny(grey.astype(np.uint8), 100, 200) > 0))


def held_out_loss(features: np.ndarray, truth: np.ndarray, folds: np.ndarray) -> np.ndarray:
    """Return each row's cross-entropy under a discriminant fitted to the other folds."""
    logits = held_out_logits(OneLabel(), features, truth, truth.max() + 1, folds)
    return -log_softmax(logits, axis=1)[np.arange(len(truth)), truth]
