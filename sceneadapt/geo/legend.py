"""A map's legend: the value, the name and the colour of each class, and of unknown cells."""

import colorsys
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

UNKNOWN_NAME = "(unknown)"
_UNKNOWN_COLOUR = "#3a3a3a"


@dataclass(frozen=True)
class Legend:
    """The entries of a map's class band. The last is that of unknown cells.

    Attributes:
        dtype: Of the map. Its largest value marks cells without data.
        values: In the band.
        names: For people.
        colours: As `#rrggbb`.
    """

    dtype: str
    values: tuple[int, ...]
    names: tuple[str, ...]
    colours: tuple[str, ...]

    @property
    def nodata(self) -> int:
        """The value of a cell without data."""
        return int(np.iinfo(self.dtype).max)

    def places(self, band: np.ndarray | int) -> Any:
        """Return each cell's entry, or one past the last for a cell without data."""
        return np.searchsorted(self.values, band)


def make_legend(classes: Sequence[str]) -> Legend:
    """Return the legend for a model's classes."""
    dtype = "uint8" if len(classes) < 255 else "uint16"
    shades = ((0.45, 0.65), (0.7, 0.7), (0.3, 0.55))
    spread = (colorsys.hls_to_rgb(i * 0.618034 % 1, *shades[i % 3]) for i in range(len(classes)))
    colours = ["#" + bytes(round(255 * part) for part in colour).hex() for colour in spread]
    values = *range(len(classes)), int(np.iinfo(dtype).max) - 1
    return Legend(dtype, values, (*classes, UNKNOWN_NAME), (*colours, _UNKNOWN_COLOUR))
