"""From a measure of each image to scores from 1 to 10, class means and three levels."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from sceneadapt.data.scenes import Scene, class_names
from sceneadapt.spec.model import LEVELS
from sceneadapt.text import table


@dataclass(frozen=True, repr=False, eq=False)
class Complexity:
    """The complexity of some labelled scenes.

    Attributes:
        source: `automatic`, or `study` for volunteers' logs.
        scenes: The images that have a score.
        scores: Float `[scenes]`, from 1 to 10.
        measures: What the scores were made of, by name, each as float `[scenes]`.
        classes: Each class's mean `score` and its `level`, simplest first.
        centres: The mean class score of each level.
    """

    source: str
    scenes: Sequence[Scene]
    scores: np.ndarray
    measures: Mapping[str, np.ndarray]
    classes: dict[str, dict[str, Any]]
    centres: dict[str, float]

    @property
    def groups(self) -> dict[str, list[str]]:
        """The classes at each level, as `build_model` takes them."""
        return {
            level: sorted(name for name, one in self.classes.items() if one["level"] == level)
            for level in LEVELS
        }

    def to_dict(self) -> dict[str, Any]:
        """Return the class scores, as `complexity score --json` prints them."""
        return {
            "source": self.source,
            "images": len(self.scenes),
            "classes": self.classes,
            "centres": self.centres,
        }

    def __repr__(self) -> str:
        rows = [(name, one["score"], one["level"]) for name, one in self.classes.items()]
        return table(("class", "score", "level"), rows)


def unit_range(values: np.ndarray) -> np.ndarray:
    """Stretch values to run from 0 to 1. Equal values all become a half; NaN stays NaN."""
    low, high = np.nanmin(values), np.nanmax(values)
    return (values - low) / (high - low) if high > low else values * 0 + 0.5


def grade(
    source: str, scenes: Sequence[Scene], raw: np.ndarray, measures: Mapping[str, np.ndarray]
) -> Complexity:
    """Scale one raw value an image to 1 to 10, and cluster the class means by K-means."""
    from sklearn.cluster import KMeans

    scores = 1 + 9 * unit_range(raw)
    labels = np.array([scene.label for scene in scenes])
    names = class_names(scenes)
    means = np.array([scores[labels == name].mean() for name in names])
    count = min(len(LEVELS), len(np.unique(means)))
    clusters = KMeans(count, n_init=30, random_state=0).fit(means[:, None])
    centres = clusters.cluster_centers_[:, 0]
    levels = {1: LEVELS[1:2], 2: LEVELS[::2], 3: LEVELS}[count]
    ranks = centres.argsort().argsort()
    classes = {
        names[i]: {"score": float(means[i]), "level": levels[ranks[clusters.labels_[i]]]}
        for i in means.argsort(kind="stable")
    }
    return Complexity(
        source,
        scenes,
        scores,
        measures,
        classes,
        dict(zip(levels, sorted(centres.tolist()), strict=True)),
    )
