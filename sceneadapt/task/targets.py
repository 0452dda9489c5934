"""From labels to what a model is trained to give."""

import re
import unicodedata
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

import numpy as np

from sceneadapt.errors import DataError, listed

if TYPE_CHECKING:
    from sceneadapt.data.scenes import Scene

# By output: each image's int32 class there, and its float32 weight in that output's loss.
Targets = dict[str, tuple[np.ndarray, np.ndarray]]


def class_key(name: str) -> str:
    """Return what spellings of one class share: `Dense Residential` and `dense_residential`."""
    folded = unicodedata.normalize("NFC", name).strip().casefold()
    return re.sub(r"(?<=[^\W\d_])[\s_-]+(?=[^\W\d_])", "", folded)


def class_indices(scenes: Sequence["Scene"], classes: Sequence[str]) -> np.ndarray:
    """Return each scene's place in a model's classes, matching by name, as int `[scenes]`."""
    places = {class_key(name): index for index, name in enumerate(classes)}
    by_label = {label: places.get(class_key(label), -1) for label in {s.label for s in scenes}}
    if unknown := sorted(label for label, index in by_label.items() if index < 0):
        raise DataError(
            f"The model does not know the classes {listed(unknown)}. It knows "
            f"{listed(classes, 60)}. Rename or remove them, or train on them with --init."
        )
    return np.array([by_label[scene.label] for scene in scenes], int)


def emphasis(truth: np.ndarray) -> np.ndarray:
    """Return a weight for each image, by the root of its class's rarity. They average one.

    The full inverse would trade away more accuracy on common classes than it gains.
    """
    weights = np.bincount(truth)[truth] ** -0.5
    return weights / weights.mean()


def make_targets(tables: Mapping[str, Sequence[int]], truth: np.ndarray, balance: bool) -> Targets:
    """Give each output its labels, and a weight of zero for images of classes that it lacks.

    Args:
        tables: By output, each class's index there or -1.
        truth: Int `[images]`.
        balance: Weigh rare classes up.
    """
    emphases = emphasis(truth) if balance else np.ones(len(truth))
    targets = {}
    for name, table in tables.items():
        labels = np.array(table, np.int32)[truth]
        weights = emphases * (labels >= 0)
        # Keras refuses a negative label even at weight zero, and divides a loss by the whole batch.
        targets[name] = np.maximum(labels, 0), (weights / (weights.mean() or 1)).astype(np.float32)
    return targets
