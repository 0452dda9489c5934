"""Scenes that are windows into a raster, which is opened once for them all."""

import functools
import threading
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from sceneadapt.data.decoded import Decoded
from sceneadapt.data.rasters import RasterReader, gdal_settings, open_dataset, place_of
from sceneadapt.redaction import redacted
from sceneadapt.storage.remote import for_gdal

_BLOCK = 1024  # As large as the blocks that rasters are stored in.


class Imagery:
    """One raster, or several files as one. Threads may share it, and it pickles.

    Attributes:
        name: What messages call it.
        files: All that it is read from.
        reader: For one thread at a time, within `gdal_settings`.
        place: Where it lies, if it says.
    """

    def __init__(self, name: str, source: str | bytes, files: Sequence[str] = ()) -> None:
        name, self._source = redacted(name), for_gdal(source) if isinstance(source, str) else source
        with gdal_settings():
            self.reader = RasterReader(raster := open_dataset(source, name), name)
            self.name, self.files, self.place = name, (*files, *raster.files), place_of(raster)
        self._lock = threading.Lock()

    def __reduce__(self) -> tuple[Any, ...]:
        return Imagery, (self.name, self._source)

    def step_for(self, shrinkage: float) -> int:
        """Return the step to read at, for pixels that will be shrunk by this factor anyway.

        Overviews may be stale or aliased, so they serve only where they save a download.
        """
        factors = self.reader.raster.overviews(1) if self.reader.is_remote else ()
        return max((one for one in factors if one <= shrinkage), default=1)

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
