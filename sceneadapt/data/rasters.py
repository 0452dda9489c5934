"""Reading rasters through GDAL, with rasterio, which is imported only when one is met."""

import functools
import os
import re
import sys
import warnings
import weakref
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from sceneadapt.data.bands import are_informative
from sceneadapt.data.decoded import MAX_BANDS, Decoded, damaged, is_transparency, require_small
from sceneadapt.data.ground import Place
from sceneadapt.data.nodata import MARGIN_LEVELS
from sceneadapt.errors import ImageError
from sceneadapt.redaction import redact_logs
from sceneadapt.spec.inputs import RGB, PathLike
from sceneadapt.storage import network, remote

if TYPE_CHECKING:
    from rasterio.io import DatasetReader

CACHE_BYTES = 96 * 2**20  # GDAL's own default is a twentieth of the machine's memory.
_GDAL_SETTINGS = {
    "GDAL_CACHEMAX": CACHE_BYTES,
    "GDAL_DISABLE_READDIR_ON_OPEN": "TRUE",  # Or reading a whole folder would be quadratic.
    "GDAL_ERROR_ON_LIBJPEG_WARNING": "TRUE",  # Or a truncated JPEG would end in grey.
    "GDAL_HTTP_MAX_RETRY": network.TRIES - 1,
    "GDAL_HTTP_RETRY_DELAY": network.FIRST_WAIT,
    "GDAL_HTTP_RETRY_CODES": ",".join(map(str, network.BUSY_STATUSES)),
    "GDAL_HTTP_LOW_SPEED_TIME": 30,
}
_UNNAMED = ("undefined", "gray", "grey", "alpha", "palette")
_SIDECARS = (".aux.xml", ".msk", ".ovr", ".hdr", ".tfw", ".wld", ".jgw", ".pgw", ".j2w")
_SAMPLED_ROWS = 17


def gdal_settings() -> AbstractContextManager[object]:
    """Return the context in which rasters are opened and read."""
    import rasterio

    warnings.filterwarnings("ignore", category=rasterio.errors.NotGeoreferencedWarning)
    redact_logs("rasterio._env", "rasterio._err", "rasterio._base")
    return rasterio.Env(**_GDAL_SETTINGS, **remote.gdal_endpoint())


def open_dataset(source: PathLike | bytes, name: str = "") -> "DatasetReader":
    """Open a file, or a raster or a VRT that is given as bytes, within `gdal_settings`."""
    import rasterio

    if not isinstance(source, bytes):
        path = os.fspath(source)
        # GDAL would ask a server for a dozen sidecars in turn, and hold up every thread meanwhile.
        alone = remote.is_remote(path) and not remote.has_any_beside(path, _SIDECARS)
        with (
            _blaming(source),
            rasterio.Env(GDAL_DISABLE_READDIR_ON_OPEN="EMPTY_DIR") if alone else nullcontext(),
        ):
            raster = rasterio.open(remote.for_gdal(path))
            _ = alone and raster.files  # Makes GDAL settle that list now.
            return raster
    with _blaming(name):
        raster = (file := rasterio.MemoryFile(source)).open()
    weakref.finalize(raster, file.close)
    return raster


@contextmanager
def open_raster(source: PathLike | bytes, name: str = "") -> Iterator["DatasetReader"]:
    """Open a stored or an encoded raster, turning GDAL's errors into `ImageError`."""
    with gdal_settings(), open_dataset(source, name) as raster:
        yield raster


def is_raster(path: str) -> bool:
    """Return whether GDAL can open a file as an image."""
    try:
        with open_raster(path) as raster:
            return bool(raster.count)
    except ImageError:
        return False


@contextmanager
def _blaming(path: PathLike) -> Iterator[None]:
    from rasterio.errors import RasterioError

    try:
        yield
    except UnicodeError as error:
        raise ImageError(f"{path} is not named in UTF-8, which GDAL needs. Rename it.") from error
    except RasterioError as error:
        if remote.is_remote(path):
            status = re.search(r"HTTP (?:response|error) code[^:]*: (\d+)", str(error))
            raise ImageError(
                f"{path} cannot be read as a raster{f' (HTTP {status[1]})' if status else ''}. "
                "Check the URL and the credentials, and that its server takes ranges."
            ) from None
        raise damaged(path) from error


def place_of(raster: "DatasetReader") -> Place | None:
    """Return where a raster lies. Without a transform, GDAL's stand-in of one is no place."""
    if not raster.crs or raster.transform.is_identity or raster.transform.is_degenerate:
        return None
    return Place(sys.intern(raster.crs.to_wkt()), tuple(raster.transform)[:6])


class RasterReader:
    """Reads a raster whole or by windows. What its bands mean is decided once, for all of it."""

    def __init__(self, raster: "DatasetReader", name: str) -> None:
        from rasterio.enums import MaskFlags

        if not raster.count:
            raise ImageError(f"{name} holds data sets, not bands. Save one as a GeoTIFF.")
        if raster.count > MAX_BANDS:
            raise ImageError(f"{name} has {raster.count:,} bands, over the limit of {MAX_BANDS:,}.")
        if raster.dtypes[0].startswith("complex"):
            raise ImageError(f"{name} holds complex numbers. Save their amplitude instead.")
        self.raster, self.name = raster, name
        self.dtype = np.result_type(*raster.dtypes)
        self._tags = tags = [one.name for one in raster.colorinterp]
        flags = raster.mask_flag_enums[0]  # A mask of the whole set may come from NODATA_VALUES.
        self._has_mask = MaskFlags.per_dataset in flags and MaskFlags.alpha not in flags
        self._palette = raster.colormap(1) if tags[0] == "palette" else None
        self._meaning = self._describe()

    def _describe(self) -> Decoded:
        """Return an image of no pixels, with all that the file says of them."""
        raster, nothing = self.raster, np.empty(0)
        if self._palette:
            return Decoded(self.name, nothing, RGB)
        descriptions = tuple((one or "").strip() for one in raster.descriptions)
        tags = tuple("" if tag in _UNNAMED else tag for tag in self._tags)
        described = are_informative(descriptions) or not any(tags)
        names = descriptions if described else tags
        units = tuple(zip((one or 1.0 for one in raster.scales), raster.offsets, strict=True))
        marks = [np.nan if one is None else one for one in raster.nodatavals]
        return Decoded(
            self.name,
            nothing,
            names if any(names) else (),
            described or tags[:3] != RGB,
            units if set(units) != {(1, 0)} and np.isfinite(units).all() else (),
            () if np.isnan(marks).all() else tuple(marks),
        )

    @functools.cached_property
    def is_remote(self) -> bool:
        """Whether any of its files is. Listing them takes time that a chip need not spend."""
        return any(map(remote.is_remote, self.raster.files))

    @property
    def _tagged_alpha(self) -> bool:
        return self._tags[-1] == "alpha" and self.raster.count > 1 and not self._palette

    def read_whole(self) -> Decoded:
        """Return the raster as one scene."""
        raster = self.raster
        require_small(self.name, raster.width, raster.height, raster.count)
        whole = self.read(slice(0, raster.height), slice(0, raster.width))
        alpha = self._tagged_alpha and is_transparency(whole.values[..., -1])
        return replace(whole, alpha=alpha, place=place_of(raster))

    def survey_edges(self) -> None:
        """Decide from a sample whether the last band is alpha and what the margin may hold.

        Call this before reading windows, which must not each decide for themselves.
        """
        raster = self.raster
        height, width = raster.shape
        alpha = self._tagged_alpha
        if alpha:
            columns = 256 if self.is_remote else 4096  # Few enough to come from an overview.
            for rows in (_SAMPLED_ROWS, columns // 4):
                with _blaming(self.name):
                    band = raster.read(
                        raster.count, out_shape=(min(rows, height), min(width, columns))
                    )
                if band.any():
                    break
            alpha = is_transparency(band)
        edge = self._edge_pixels()
        edge = edge[:, :-1] if self._tagged_alpha else edge
        # Black may also fill the holes of a mosaic, where white may be cloud or snow.
        levels = [one for one in MARGIN_LEVELS if not one or (edge == one).all(axis=1).any()]
        self._meaning = replace(self._meaning, alpha=alpha, margins=tuple(levels))

    def _edge_pixels(self) -> np.ndarray:
        """Return `[n, bands]` from round the raster. Of a remote one, few blocks are fetched."""
        height, width = self.raster.shape
        if self.is_remote and (factors := self.raster.overviews(1)):
            small = self.read(slice(0, height), slice(0, width), max(factors)).values
            return np.vstack([small[0], small[-1], small[:, 0], small[:, -1]])
        rows, edges = [0, height - 1], []
        if not self.is_remote:
            edges = [(row, slice(0, width)) for row in rows]
            rows = np.linspace(0, height - 1, _SAMPLED_ROWS).astype(int).tolist()
        edges += [(row, slice(column, column + 1)) for row in rows for column in (0, width - 1)]
        return np.vstack([self.read(slice(row, row + 1), part).values[0] for row, part in edges])

    def read(self, rows: slice, columns: slice, step: int = 1) -> Decoded:
        """Return all bands of a window, at every `step`th pixel."""
        raster, window = self.raster, ((rows.start, rows.stop), (columns.start, columns.stop))
        shape = tuple(len(range(one.start, one.stop, step)) for one in (rows, columns))
        values, masked = np.empty((*shape, raster.count), self.dtype), None
        with _blaming(self.name):
            if len(set(raster.dtypes)) == 1:
                raster.read(window=window, out=np.moveaxis(values, -1, 0))
            else:
                for band in raster.indexes:
                    values[..., band - 1] = raster.read(band, window=window, out_shape=shape)
            if self._has_mask:
                masked = raster.read_masks(1, window=window, out_shape=shape) == 0
        if self._palette:
            indices = values[..., 0]
            colours = np.array(list(self._palette.values()), np.uint8).take(indices, 0, mode="clip")
            clear = (colours[..., 3] == 0) | (indices == raster.nodata)
            if self._tags[-1] == "alpha":
                clear |= values[..., -1] == 0
            values, masked = colours[..., :3], clear if masked is None else masked | clear
        return replace(self._meaning, values=values, masked=masked)
