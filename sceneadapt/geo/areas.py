"""The area of each class, as mapped and as corrected for the model's errors."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from sceneadapt.data.scenes import Scene
from sceneadapt.errors import DataError
from sceneadapt.geo.grid import Grid
from sceneadapt.geo.legend import Legend
from sceneadapt.task.metrics import Z_95
from sceneadapt.task.targets import class_key

AREA_COLUMNS = ("value", "class", "cells", "share", "square_kilometres")
AreaRow = tuple[int, str, int, float, float | None]


class Estimate(NamedTuple):
    """A class's true area in square kilometres, and its 95% interval."""

    name: str
    test_scenes: int
    estimate: float
    low: float
    high: float


def estimate_areas(
    band: np.ndarray, grid: Grid, legend: Legend, areas: Sequence[AreaRow], scenes: Sequence[Scene]
) -> list[Estimate]:
    """Compare a map's class band with the labels at the centres of test scenes.

    Labels of classes that the model lacks give the true area of the legend's last entry, unknown.
    """
    (down, across), count = grid, len(legend.names)
    confusion, mapped = np.zeros((count + 1, count)), np.zeros(count)
    for value, *_, area in areas:
        mapped[legend.places(value)] = area
    places = {class_key(name): place for place, name in enumerate(legend.names)}
    for scene in scenes:
        window, truth = scene.window, places.get(class_key(scene.label), -1)
        assert window
        row = (window.row + window.height // 2 - down.first) // down.stride
        column = (window.column + window.width // 2 - across.first) // across.stride
        if 0 <= row < down.cells and 0 <= column < across.cells:
            confusion[legend.places(band[row, column]), truth] += 1
    if not confusion[:-1].any():
        raise DataError("No test label lies on a mapped cell. Leave out --labels, or give others.")
    columns = confusion[:-1].sum(axis=0).astype(int), *corrected(mapped, confusion[:-1])
    rows = zip(legend.names, *(one.tolist() for one in columns), strict=True)
    *found, other = (Estimate(*row) for row in rows)
    return sorted(found + [other] * bool(other.estimate), key=lambda one: -one.estimate)


def corrected(mapped: np.ndarray, confusion: np.ndarray) -> tuple[np.ndarray, ...]:
    """Return each class's estimated area and the ends of its interval.

    These are equations 9 to 11 of Olofsson et al. (2014), with the map's classes as strata. A
    stratum with fewer than two labels has no variance, so the interval allows it to be anything.

    Args:
        mapped: `[strata]`, their areas. The first are the classes themselves.
        confusion: `[strata, classes]`, counts of test labels.
    """
    counts = confusion.sum(axis=1, keepdims=True)
    shares = np.where(counts, confusion / np.maximum(counts, 1), np.eye(*confusion.shape))
    known = counts[:, 0] > 1
    variance = mapped[known] ** 2 @ (shares * (1 - shares) / np.maximum(counts - 1, 1))[known]
    sampled, half = mapped[known] @ shares[known], Z_95 * np.sqrt(variance)
    high = np.minimum(sampled + half + mapped[~known].sum(), mapped.sum())
    return mapped @ shares, np.maximum(sampled - half, 0), high
