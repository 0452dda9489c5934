"""What a map's bands hold: one class a cell, or a probability for each of several labels."""

import abc
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from rasterio.io import DatasetWriter

from sceneadapt.geo.legend import Legend
from sceneadapt.geo.mapping import CellRow
from sceneadapt.spec.model import Spec

Read = Callable[[int], np.ndarray]  # Gives one band, counted from 1.


class Layer(NamedTuple):
    """Cells that each show at most one entry of the legend.

    Attributes:
        places: Int, from `Legend.places`.
        confidences: In percent.
    """

    places: np.ndarray
    confidences: np.ndarray


@dataclass(frozen=True)
class MapBands(abc.ABC):
    """One layout of a map's GeoTIFF."""

    spec: Spec
    legend: Legend

    @property
    @abc.abstractmethod
    def names(self) -> tuple[str, ...]:
        """The bands' descriptions."""

    @abc.abstractmethod
    def values(self, row: CellRow) -> np.ndarray:
        """Return `[bands, columns]`, whatever lies in cells that are not mapped."""

    @abc.abstractmethod
    def tag(self, out: DatasetWriter) -> None:
        """Record in a file what its values mean."""

    @abc.abstractmethod
    def layers(self, read: Read) -> Iterator[Layer]:
        """Yield what the bands show. No entry of the legend is in two layers."""

    @abc.abstractmethod
    def palette(self) -> list[tuple[int, str, str]]:
        """Return each value of band 1, with its name and its colour."""


class ClassBands(MapBands):
    """The class, its confidence in percent, and the exit that answered."""

    @property
    def names(self) -> tuple[str, ...]:
        return "class", "confidence", "exit"

    def values(self, row: CellRow) -> np.ndarray:
        classes = np.take(
            self.legend.values, np.where(row.unknown, -1, row.probabilities.argmax(1))
        )
        return np.stack([classes, np.rint(100 * row.probabilities.max(axis=1)), row.exits])

    def tag(self, out: DatasetWriter) -> None:
        out.scales = 1, 0.01, 1
        out.update_tags(1, **{f"CLASS_{n}": name for n, name in enumerate(self.spec.classes)})
        out.update_tags(1, UNKNOWN=self.legend.values[-1])
        out.update_tags(3, **{f"EXIT_{n}": name for n, name in enumerate(self.spec.exit_names)})

    def layers(self, read: Read) -> Iterator[Layer]:
        yield Layer(self.legend.places(read(1)), read(2))

    def palette(self) -> list[tuple[int, str, str]]:
        return list(zip(self.legend.values, self.legend.names, self.legend.colours, strict=True))


class LabelBands(MapBands):
    """Each label's probability in percent. An unknown cell has its own value in every band."""

    @property
    def names(self) -> tuple[str, ...]:
        return self.spec.classes

    def values(self, row: CellRow) -> np.ndarray:
        # Rounded down, so that a value reaches its threshold only if the probability does.
        return np.where(row.unknown, self.legend.values[-1], np.floor(100 * row.probabilities.T))

    def tag(self, out: DatasetWriter) -> None:
        out.scales = [0.01] * len(self.names)
        for band, threshold in enumerate(self.spec.thresholds, 1):
            out.update_tags(band, THRESHOLD=round(100 * threshold), UNKNOWN=self.legend.values[-1])

    def layers(self, read: Read) -> Iterator[Layer]:
        nothing = len(self.legend.values)
        for place, threshold in enumerate(self.spec.thresholds):
            band = read(place + 1)
            yield Layer(
                np.where((band >= round(100 * threshold)) & (band <= 100), place, nothing), band
            )
        yield Layer(np.where(band == self.legend.values[-1], nothing - 1, nothing), 0 * band)

    def palette(self) -> list[tuple[int, str, str]]:
        greens = [
            (n, f"{n}%", f"#{255 - 2 * n:02x}{255 - n:02x}{255 - 2 * n:02x}") for n in range(101)
        ]
        return [*greens, (self.legend.values[-1], self.legend.names[-1], self.legend.colours[-1])]


def bands_for(spec: Spec, legend: Legend) -> MapBands:
    """Return the layout of a model's maps."""
    return (LabelBands if spec.thresholds else ClassBands)(spec, legend)
