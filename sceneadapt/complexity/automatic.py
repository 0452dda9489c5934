"""Complexity without people: how much a scene holds, and how many kinds of thing.

Two measures count equally, and neither needs a label:

- `clutter`: the share of pixels on an edge. Clutter is what slows visual search.
- `variety`: the effective number of different things among an image's cells, as a pretrained
  network sees them. A dense forest is full of edges, but all of its cells are alike.
"""

import math
from collections.abc import Mapping, Sequence

import cv2
import numpy as np
from scipy.stats import rankdata

from sceneadapt.complexity.levels import Complexity, grade
from sceneadapt.data.scenes import Scene
from sceneadapt.models.devices import part_runner, require_device
from sceneadapt.spec.catalog import DEFAULT_MODEL, entry_named, make_spec
from sceneadapt.spec.inputs import IMAGENET_DEVIATION, IMAGENET_MEAN, InputSpec, PathLike
from sceneadapt.spec.model import PIXELS
from sceneadapt.spec.recipe import Recipe
from sceneadapt.storage.hub import fetch_weights
from sceneadapt.training.frozen_pass import sweep
from sceneadapt.training.initial_weights import start_network

SIZE = 128
_STAGE = "stage5"  # The deepest that still has 8 cells a side.
_SAMPLE = 500  # Images that give each feature's mean and deviation.


def score_automatically(
    scenes: Sequence[Scene], input_spec: InputSpec, weights: PathLike | None, device: str
) -> Complexity:
    """Score surveyed scenes with the default model's pretrained backbone."""
    require_device(device)
    record = entry_named(DEFAULT_MODEL).pretrained
    published = fetch_weights(record, weights) if record else {}
    spec = make_spec(DEFAULT_MODEL, ("a", "b"), input_spec.model_copy(update={"size": SIZE}))
    exit = spec.exits[-1].model_copy(update={"stage": _STAGE})
    spec = spec.model_copy(update={"exits": (exit,), "shared_to": None})
    network = start_network(spec, Recipe(), published, {})
    cells = network.exits[exit.name].stages[_STAGE]
    run = part_runner(network, SIZE, PIXELS, [cells], device)
    sample = sorted(scenes, key=lambda scene: scene.digest)[:: math.ceil(len(scenes) / _SAMPLE)]
    maps = np.vstack([known[cells] for *_, known in sweep("Sampling", sample, spec.input, [run])])
    centre, spread = maps.mean(axis=(0, 1, 2)), maps.std(axis=(0, 1, 2)) + 1e-6

    def measure(known: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
        return {
            "clutter": np.array([edge_density(image, spec.input) for image in known[PIXELS]]),
            "variety": variety((known[cells] - centre) / spread),
        }

    parts = [
        {name: known[name] for name in ("clutter", "variety")}
        for *_, known in sweep("Measuring complexity", scenes, spec.input, [run, measure])
    ]
    measures = {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
    # Ranks put the measures on one scale, and stop one odd image from stretching it.
    return grade(
        "automatic", scenes, np.sum([rankdata(one) for one in measures.values()], axis=0), measures
    )


def edge_density(image: np.ndarray, input_spec: InputSpec) -> float:
    """Return the share of a model's input that Canny's detector marks as edges."""
    standard = ((image - np.array(input_spec.mean)) / np.array(input_spec.deviation)).mean(axis=-1)
    grey = np.clip(standard * np.mean(IMAGENET_DEVIATION) + np.mean(IMAGENET_MEAN), 0, 255)
    return float(np.mean(cv2.Canny(grey.astype(np.uint8), 100, 200) > 0))


def variety(maps: np.ndarray) -> np.ndarray:
    """Return the Vendi score (Friedman and Dieng, 2023) of each of `[n, height, width, features]`.

    It is 1 if all cells point the same way, and `k` if equal shares point `k` unrelated ways.
    """
    cells = maps.reshape(len(maps), -1, maps.shape[-1])
    cells = cells / np.maximum(np.linalg.norm(cells, axis=2, keepdims=True), 1e-9)
    shares = np.linalg.eigvalsh(cells @ cells.swapaxes(1, 2) / cells.shape[1]).clip(1e-12)
    return np.exp(-np.sum(shares * np.log(shares), axis=1))
