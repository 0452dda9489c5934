"""Scenes that are windows into a raster, which is opened once for them all."""

import functools
import threading
from collections.abc import Sequence
from dataclasses import dataclass, replace

from sceneadapt.data.decoded import Decoded
from sceneadapt.data.rasters import RasterReader, gdal_settings, open_dataset, place_of

_BLOCK = 1024  # As large as the blocks that rasters are stored in.


class Imagery:
    """One raster, or several files as one. Threads may share it.

    Attributes:
        name: What messages call it.
        files: All that it is read from.
        reader: For one thread at a time, within `gdal_settings`.
        place: Where it lies, if it says.
    """

    def __init__(self, name: str, source: str | bytes, files: Sequence[str] = ()) -> None:
        with gdal_settings():
            self.reader = RasterReader(raster := open_dataset(source, name), name)
            self.name, self.files, self.place = name, (*files, *raster.files), place_of(raster)
        self._lock = threading.Lock()

    @functools.cached_property
    def _surveyed(self) -> RasterReader:
        self.reader.survey_edges()
        return self.reader

    def read(self, rows: slice, columns: slice, step: int = 1) -> Decoded:
        """Return all bands of a window, at every `step`th pixel."""
        # One handle, so that GDAL's cache decodes each block of the file once.
        with self._lock, gdal_settings():
            return self._surveyed.read(rows, columns, step)


@dataclass(frozen=True, slots=True)
class Window:
    """A rectangle of some imagery's pixels, from its top left corner."""

    imagery: Imagery
    row: int
    column: int
    height: int
    width: int

    @property
    def reading_order(self) -> tuple[int, ...]:
        """A key that keeps windows of one stored block together. Decoding one may take seconds."""
        return self.row // _BLOCK, self.column // _BLOCK, self.row, self.column

    @property
    def in_tiles(self) -> tuple[float, float]:
        """Its corner, counted in windows of its own size."""
        return self.row / self.height, self.column / self.width

    def read(self) -> Decoded:
        """Return its pixels, with their place."""
        decoded = self.imagery.read(
            slice(self.row, self.row + self.height), slice(self.column, self.column + self.width)
        )
        place = self.imagery.place
        return replace(decoded, place=place and place.shifted(self.row, self.column))
