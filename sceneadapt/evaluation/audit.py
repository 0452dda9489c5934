"""What an audit of a data set's labels found."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from sceneadapt.data.scenes import Scene
from sceneadapt.task import Task
from sceneadapt.text import table

LIKELY_WRONG = 0.75  # The score from which a label is reported.
_NEIGHBOURS, _MOST_COMPARED, _FENCE = 3, 5000, 3.5


class Suspect(NamedTuple):
    """An image, the class that the rest of the data gives it, and how suspect its own label is.

    The score is the likeliest other labelling's share of the two's probability: from 0 to 1, and
    above a half where `suggested` differs from `label`.
    """

    path: str
    label: str
    suggested: str
    score: float


@dataclass(frozen=True, repr=False)
class Audit:
    """The findings.

    Attributes:
        suspects: Every image, most suspect first.
        copies: The paths in each set of copies of one image.
        outliers: Those of images that are like no others, strangest first.
        page: Where a person can confirm or correct them.
    """

    suspects: list[Suspect]
    copies: list[list[str]]
    outliers: list[str]
    page: Path

    @property
    def likely_wrong(self) -> list[Suspect]:
        """The suspects that are worth a person's time."""
        return [one for one in self.suspects if one.score >= LIKELY_WRONG]

    def to_dict(self) -> dict[str, Any]:
        """Return what `audit --json` prints."""
        wrong = [one._asdict() for one in self.likely_wrong]
        found = {"likely_wrong": wrong, "copies": self.copies, "outliers": self.outliers}
        return {"images": len(self.suspects), **found, "page": str(self.page)}

    def __repr__(self) -> str:
        wrong = self.likely_wrong
        return f"{table(Suspect._fields, wrong[:10])}\n\n" * bool(wrong) + (
            f"Of {len(self.suspects):,} images, {len(wrong):,} likely have a wrong label and "
            f"{len(self.outliers):,} are outliers. There are {len(self.copies):,} sets of copies.\n"
            f"Go through them in {self.page}"
        )


def rank_suspects(
    task: Task, scenes: Sequence[Scene], classes: Sequence[str], probabilities: np.ndarray
) -> list[Suspect]:
    """Return every scene, most suspect first, given out-of-sample `[scenes, classes]`."""
    odds = task.odds_against(probabilities, task.truth(scenes, classes))
    scores, likeliest = (1 + np.tanh(odds / 2)) / 2, task.names(probabilities, classes)
    return [
        Suspect(scenes[i].path, scenes[i].label, likeliest[i], round(float(scores[i]), 6))
        for i in np.argsort(-odds, kind="stable")
    ]


def find_outliers(features: np.ndarray) -> list[int]:
    """Return the rows whose nearest neighbours are unusually far away, furthest first."""
    if len(features) <= 2 * _NEIGHBOURS:
        return []
    spread = features.std(axis=0)
    centre, gain = features.mean(axis=0), 1 / (spread + 0.01 * np.median(spread) + 1e-6)
    others = (features[:: -(-len(features) // _MOST_COMPARED)] - centre) * gain
    lengths, far = np.sum(others**2, axis=1), []
    for start in range(0, len(features), 1000):
        some = (features[start : start + 1000] - centre) * gain
        squares = np.sum(some**2, axis=1, keepdims=True) + lengths - 2 * some @ others.T
        far.append(np.log(np.partition(squares, _NEIGHBOURS)[:, _NEIGHBOURS].clip(1e-3)))
    distances = np.concatenate(far)
    median, high = np.quantile(distances, (0.5, 0.84))
    strange = distances > median + _FENCE * max(high - median, 0.05)
    return [row for row in np.argsort(-distances, kind="stable").tolist() if strange[row]]
