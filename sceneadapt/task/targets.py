"""Matching labels to a model's classes."""

import re
import unicodedata
from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from sceneadapt.errors import DataError, listed

if TYPE_CHECKING:
    from sceneadapt.data.scenes import Scene


def class_key(name: str) -> str:
    """Return what spellings of one class share: `Dense Residential` and `dense_residential`."""
    folded = unicodedata.normalize("NFC", name).strip().casefold()
    return re.sub(r"(?<=[^\W\d_])[\s_-]+(?=[^\W\d_])", "", folded)


def class_places(scenes: Sequence["Scene"], classes: Sequence[str]) -> dict[str, int]:
    """Return the place in a model's classes of each label that the scenes have."""
    places = {class_key(name): index for index, name in enumerate(classes)}
    labels = {name for scene in scenes for name in scene.labels}
    if unknown := sorted(label for label in labels if class_key(label) not in places):
        raise DataError(
            f"The model does not know the classes {listed(unknown)}. It knows "
            f"{listed(classes, 60)}. Rename or remove them, or train on them with --init."
        )
    return {label: places[class_key(label)] for label in labels}


def require_one_label(scenes: Sequence["Scene"], what: str) -> None:
    """Refuse data of several labels an image, saying `what` cannot take it."""
    if scenes and scenes[0].multilabel:
        raise DataError(f"This data has several labels an image, but {what} takes only one.")


def class_indices(scenes: Sequence["Scene"], classes: Sequence[str]) -> np.ndarray:
    """Return each scene's one place in a model's classes, as int `[scenes]`."""
    require_one_label(scenes, "this model")
    places = class_places(scenes, classes)
    return np.array([places[scene.label] for scene in scenes], int)


def emphasis(truth: np.ndarray) -> np.ndarray:
    """Return a weight for each image, by the root of its class's rarity. They average one.

    The full inverse would trade away more accuracy on common classes than it gains.
    """
    weights = np.bincount(truth)[truth] ** -0.5
    return weights / weights.mean()
