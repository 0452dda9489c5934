"""Where a raster's cells and tiles lie."""

import itertools
import math
from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view


@dataclass(frozen=True)
class Grid:
    """Cells of `stride` pixels from the raster's corner, each with a tile centred on it.

    A tile that would cross the raster's edge is moved inside, so it holds only real pixels.
    """

    height: int
    width: int
    tile: int
    stride: int

    @property
    def shape(self) -> tuple[int, int]:
        """The rows and columns of cells."""
        return math.ceil(self.height / self.stride), math.ceil(self.width / self.stride)

    def cell(self, index: int, axis: int) -> slice:
        """Return the pixels of a row (axis 0) or a column (axis 1) of cells."""
        return slice(
            index * self.stride, min((index + 1) * self.stride, (self.height, self.width)[axis])
        )

    def tile_of(self, index: int, axis: int) -> slice:
        """Return the pixels of the tiles of a row or a column of cells."""
        length = (self.height, self.width)[axis]
        start = max(
            0, min(index * self.stride - (self.tile - self.stride) // 2, length - self.tile)
        )
        return slice(start, min(start + self.tile, length))

    @property
    def overlaps(self) -> np.ndarray:
        """The share of a cell's side that each tile around it covers, its own in the middle."""
        reach = math.ceil((self.tile - self.stride) / 2 / self.stride)
        distances = abs(np.arange(-reach, reach + 1))
        return np.minimum((self.tile / self.stride + 1) / 2 - distances, 1).astype(np.float32)


def averaged(rows: Iterable[np.ndarray], overlaps: np.ndarray) -> Iterator[np.ndarray]:
    """Yield each row of cells' mean of the tiles that cover them, holding only a few rows.

    Args:
        rows: Each row of tiles' probabilities, `[columns, classes]`, zero for a tile not run.
        overlaps: From `Grid.overlaps`.
    """
    reach = len(overlaps) // 2
    near: deque[np.ndarray | float] = deque([0.0] * reach, maxlen=len(overlaps))

    def mean() -> np.ndarray:
        total = np.asarray(sum(weight * row for weight, row in zip(overlaps, near, strict=True)))
        return total / np.maximum(total.sum(axis=1, keepdims=True), 1e-9)

    across: Iterable[np.ndarray | float] = (_along(row, overlaps) for row in rows)
    for row in itertools.chain(across, list(near)):
        near.append(row)
        if len(near) == len(overlaps):
            yield mean()


def _along(row: np.ndarray, overlaps: np.ndarray) -> np.ndarray:
    reach = len(overlaps) // 2
    padded = np.pad(row, ((reach, reach), (0, 0)))
    return sliding_window_view(padded, len(overlaps), axis=0) @ overlaps
