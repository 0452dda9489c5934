"""A model's answers. Metrics, reports and maps read only these."""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple

import numpy as np

from sceneadapt.errors import SettingError, require_extra
from sceneadapt.text import table

if TYPE_CHECKING:
    import pandas

    from sceneadapt.task import Task

STATUSES = ("ok", "unknown", "empty", "unreadable")
OK, UNKNOWN, EMPTY, UNREADABLE = range(len(STATUSES))
_ARRAYS = ("probabilities", "exit_indices", "status_indices", "novelties")


def require_top(top: object) -> None:
    """Refuse a number of likeliest classes that is none."""
    if not isinstance(top, int | np.integer) or top < 1:
        raise SettingError(f"--top is {top}. Give 1 or more.")


class Prediction(NamedTuple):
    """One image's answer. The confidence and the novelty are None if it was not run."""

    path: str
    label: str
    confidence: float | None
    exit: str
    status: str
    nearest: str
    novelty: float | None


@dataclass(frozen=True, repr=False, eq=False)
class Predictions:
    """The answers for some images, in the order in which they were given.

    Indexing and iterating give a `Prediction`. A slice, a list of rows or a mask gives these.

    Attributes:
        task: Whether an image has one label or several, and with what thresholds.
        classes: The class names, in the order of the probabilities.
        exit_names: The model's exits.
        probabilities: Float32 `[images, classes]`. A row is 0 if it was not run. With one label
            an image, any other sums to 1.
        exit_indices: Int `[images]`, the exit that answered, or -1.
        status_indices: Int `[images]`, each one's place in `STATUSES`.
        novelties: Float32 `[images]`, which rises with strangeness. Half of all familiar images
            lie below 0, and nine in ten below 1. It is 0 for an image that was not run.
        paths: Each image's path as it was given, or an empty string for an array.
        failures: For each image that could not be used, its index and the reason.
    """

    COLUMNS: ClassVar = Prediction._fields

    task: "Task"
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

    def __getitem__(self, rows: int | slice | Sequence[int] | np.ndarray) -> Any:
        if isinstance(rows, int | np.integer):
            return next(iter(self.take([range(len(self))[rows]])))
        return self.take(np.arange(len(self))[rows].tolist())

    def top(self, k: int) -> list[list[tuple[str, float]]]:
        """Return each image's `k` likeliest classes with their probabilities; none if not run.

        Example:
            >>> found.top(2)[0]
            [('river', 0.91), ('forest', 0.06)]
        """
        require_top(k)
        ranked = np.argsort(-self.probabilities, axis=1, kind="stable")[:, :k]
        values = np.take_along_axis(self.probabilities, ranked, 1).astype(float).round(6).tolist()
        return [
            [(self.classes[i], p) for i, p in zip(indices, own, strict=True) if exit >= 0]
            for indices, own, exit in zip(ranked.tolist(), values, self.exit_indices, strict=True)
        ]

    @classmethod
    def column_types(cls, top: int, classes: int) -> dict[str, str]:
        """Return `COLUMNS`, then two for each further one of the `top` likeliest classes, each
        with its Arrow type."""
        require_top(top)
        ranks = range(2, min(top, classes) + 1)
        names = *cls.COLUMNS, *(f"{name}_{n}" for n in ranks for name in ("nearest", "confidence"))
        return {n: "double" if n.startswith(("confidence", "novelty")) else "string" for n in names}

    def columns(self, top: int = 1) -> tuple[str, ...]:
        """Return the names of `column_types`."""
        return tuple(self.column_types(top, len(self.classes)))

    def rows(self, top: int = 1) -> Iterator[tuple[object, ...]]:
        """Yield the values of `columns` for each image."""
        if top == 1:
            yield from self
            return
        width = len(self.columns(top))
        for one, ranked in zip(self, self.top(top), strict=True):
            yield (*one, *itertools.chain(*ranked[1:]), *[None] * width)[:width]

    def to_pandas(self, top: int = 1) -> "pandas.DataFrame":
        """Return a DataFrame of `columns`, with a row an image."""
        pandas = require_extra("pandas", "pandas")
        return pandas.DataFrame(self.rows(top), columns=self.columns(top))

    @property
    def nearest_indices(self) -> np.ndarray:
        """Int `[images]`: the place in `classes` of each one's likeliest, or -1 if not run."""
        return np.where(self.exit_indices < 0, -1, self.probabilities.argmax(axis=1))

    @property
    def label_indices(self) -> np.ndarray:
        """Int `[images]`: `nearest_indices`, but -1 unless the status is `ok`."""
        return np.where(self.status_indices == OK, self.nearest_indices, -1)

    @property
    def guesses(self) -> list[str]:
        """What `labels` would be if no image were called unknown."""
        return self._names(self.exit_indices >= 0)

    @property
    def labels(self) -> list[str]:
        """Each image's class name, or names joined by `;`. Empty unless its status is `ok`."""
        return self._names(self.status_indices == OK)

    def _names(self, given: np.ndarray) -> list[str]:
        names = self.task.names(self.probabilities, self.classes)
        return [name * kept for name, kept in zip(names, given.tolist(), strict=True)]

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

    def __iter__(self) -> Iterator[Prediction]:
        sure, strange = (
            [value if run else None for value, run in zip(one, self.exit_indices >= 0, strict=True)]
            for one in (
                self.confidences.astype(float).round(6).tolist(),
                (self.novelties.astype(float).round(3) + 0).tolist(),
            )
        )
        columns = self.paths, self.labels, sure, self.exits, self.statuses, self.nearest, strange
        return map(Prediction._make, zip(*columns, strict=True))

    def __repr__(self) -> str:
        shown = list(self[:10])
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
