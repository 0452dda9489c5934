"""A model's answers. Metrics, reports and maps read only these."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar

import numpy as np

from sceneadapt.text import table

STATUSES = ("ok", "unknown", "empty", "unreadable")
OK, UNKNOWN, EMPTY, UNREADABLE = range(len(STATUSES))
_ARRAYS = ("probabilities", "exit_indices", "status_indices", "novelties")


@dataclass(frozen=True, repr=False, eq=False)
class Predictions:
    """The answers for some images, in the order in which they were given.

    Attributes:
        classes: The class names, in the order of the probabilities.
        exit_names: The model's exits.
        probabilities: Float32 `[images, classes]`. A row sums to 1, or is 0 if it was not run.
        exit_indices: Int `[images]`, the exit that answered, or -1.
        status_indices: Int `[images]`, each one's place in `STATUSES`.
        novelties: Float32 `[images]`, which rises with strangeness. Half of all familiar images
            lie below 0, and nine in ten below 1. It is 0 for an image that was not run.
        paths: Each image's path as it was given, or an empty string for an array.
        failures: For each image that could not be used, its index and the reason.
    """

    COLUMNS: ClassVar = ("path", "label", "confidence", "exit", "status", "nearest", "novelty")

    classes: tuple[str, ...]
    exit_names: tuple[str, ...]
    probabilities: np.ndarray
    exit_indices: np.ndarray
    status_indices: np.ndarray
    novelties: np.ndarray
    paths: list[str]
    failures: dict[int, str] = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.exit_indices)

    @property
    def nearest_indices(self) -> np.ndarray:
        """Int `[images]`: the place in `classes` of each one's likeliest, or -1 if not run."""
        return np.where(self.exit_indices < 0, -1, self.probabilities.argmax(axis=1))

    @property
    def label_indices(self) -> np.ndarray:
        """Int `[images]`: each label's place in `classes`, or -1 unless the status is `ok`."""
        return np.where(self.status_indices == OK, self.nearest_indices, -1)

    @property
    def labels(self) -> list[str]:
        """Each image's class name, or an empty string unless its status is `ok`."""
        names = (*self.classes, "")
        return [names[index] for index in self.label_indices]

    @property
    def nearest(self) -> list[str]:
        """Each image's likeliest class, even if it is unknown. Empty if it was not run."""
        names = (*self.classes, "")
        return [names[index] for index in self.nearest_indices]

    @property
    def confidences(self) -> np.ndarray:
        """Float32 `[images]`: the probability of `nearest`, for imagery like the training set."""
        return self.probabilities.max(axis=1)

    @property
    def exits(self) -> list[str]:
        """The name of the exit that answered each image, or an empty string for a failed one."""
        names = (*self.exit_names, "")
        return [names[index] for index in self.exit_indices]

    @property
    def statuses(self) -> list[str]:
        """Each one's: `ok`, `unknown` (like no class), `empty` (no data) or `unreadable`."""
        return [STATUSES[index] for index in self.status_indices]

    def take(self, rows: Sequence[int]) -> "Predictions":
        """Return the answers for some of the images."""
        arrays = {name: getattr(self, name)[list(rows)] for name in _ARRAYS}
        return replace(
            self,
            **arrays,
            paths=[self.paths[row] for row in rows],
            failures={i: self.failures[row] for i, row in enumerate(rows) if row in self.failures},
        )

    def rows(self) -> Iterator[tuple[object, ...]]:
        """Return the values of `COLUMNS` for each image."""
        sure, strange = (
            [value if run else None for value, run in zip(one, self.exit_indices >= 0, strict=True)]
            for one in (
                self.confidences.astype(float).round(6).tolist(),
                (self.novelties.astype(float).round(3) + 0).tolist(),
            )
        )
        columns = self.paths, self.labels, sure, self.exits, self.statuses, self.nearest, strange
        return zip(*columns, strict=True)

    def __repr__(self) -> str:
        shown = [row for row, _ in zip(self.rows(), range(10), strict=False)]
        more = f"\n... and {len(self) - len(shown)} more" if len(self) > len(shown) else ""
        return table(self.COLUMNS, shown) + more


def joined(parts: Sequence[Predictions]) -> Predictions:
    """Return the answers of one or more parts, one after another."""
    arrays: dict[str, Any] = {
        name: np.concatenate([getattr(part, name) for part in parts]) for name in _ARRAYS
    }
    starts = np.cumsum([0, *map(len, parts)]).tolist()
    return replace(
        parts[0],
        **arrays,
        paths=[path for part in parts for path in part.paths],
        failures={
            start + index: reason
            for start, part in zip(starts, parts, strict=False)
            for index, reason in part.failures.items()
        },
    )
