"""From a file to all of its bands, with their values untouched."""

import io
import os
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import cv2
import numpy as np
from PIL import BmpImagePlugin, Image, JpegImagePlugin, PngImagePlugin, WebPImagePlugin

from sceneadapt.core.outputs import PathLike
from sceneadapt.errors import ImageError

if TYPE_CHECKING:
    from rasterio.io import DatasetReader
    from rasterio.windows import Window

SUFFIXES = frozenset(
    {".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".bmp", ".webp", ".tif", ".tiff", ".jp2", ".j2k"}
)
MAX_VALUES = 300_000_000  # Pixels times bands: 10,000 px a side in RGB.
MAX_FILE_BYTES = 2**31
_FIRST_BYTES = 2**16

JPEG_START, PNG_START = b"\xff\xd8", b"\x89P"
# libjpeg can decode at these fractions of the size, which skips most of its work.
JPEG_REDUCTIONS = {
    8: cv2.IMREAD_REDUCED_COLOR_8,
    4: cv2.IMREAD_REDUCED_COLOR_4,
    2: cv2.IMREAD_REDUCED_COLOR_2,
}
_HEADERS: dict[bytes, Callable[[io.BytesIO], Image.Image]] = {
    JPEG_START: JpegImagePlugin.JpegImageFile,
    PNG_START: PngImagePlugin.PngImageFile,
    b"BM": BmpImagePlugin.BmpImageFile,
    b"RI": WebPImagePlugin.WebPImageFile,
}
_GDAL_SETTINGS = {
    "GDAL_DISABLE_READDIR_ON_OPEN": "TRUE",  # Or reading a whole folder would be quadratic.
    "GDAL_ERROR_ON_LIBJPEG_WARNING": "TRUE",  # Or a truncated JPEG would end in grey.
}
_RASTER_DRIVERS = {b"II": "GTiff", b"MM": "GTiff", b"\0\0": "JP2OpenJPEG", b"\xffO": "JP2OpenJPEG"}


@dataclass(frozen=True, slots=True)
class Decoded:
    """An image as it was stored.

    Attributes:
        name: What messages call it.
        values: `[height, width, bands]` in the file's own type. Colour is in RGB order.
        nodata: The value that marks a missing measurement, if any.
        alpha: Whether the file calls its last band alpha. GDAL says so of any fourth 8-bit band,
            near-infrared included, so this is a hint: see `has_alpha`.
        masked: Bool `[height, width]`, true where a stored mask hides the pixel.
        ground_metres: The ground that a side covers, if the file says.
        widened: Whether the type may be wider than the values were stored in.
    """

    name: str
    values: np.ndarray
    nodata: float | None = None
    alpha: bool = False
    masked: np.ndarray | None = None
    ground_metres: float | None = None
    widened: bool = False

    def has_alpha(self) -> bool:
        """Whether the last band holds transparency rather than a measurement."""
        if not self.alpha:
            return False
        band = self.values[..., -1]
        opaque = np.count_nonzero((band == 255) | (band == 65535))
        return bool(2 * opaque >= np.count_nonzero(band))


def decode(path: PathLike, needed: int | None = None) -> Decoded:
    """Decode a file by its content, whatever its name.

    Args:
        path: The file.
        needed: The size that the image will be shrunk to. A JPEG much larger than that is decoded
            at a half, a quarter or an eighth of its size.
    """
    try:
        with open(path, "rb", buffering=0) as file:
            size = os.fstat(file.fileno()).st_size
            # One read for a small file: every call hands the interpreter to another thread.
            data = file.read(min(size, _FIRST_BYTES))
            if (start := data[:2]) in _HEADERS:
                _require_small_file(path, size)
                return _decode_picture(
                    str(path), data + file.readall() if len(data) < size else data, needed
                )
    except OSError as error:
        raise ImageError(f"{path} cannot be read: {error.strerror}.") from error
    if start not in _RASTER_DRIVERS:
        what = "is not a JPEG, PNG, BMP, WebP, TIFF or JPEG 2000 image" if start else "is empty"
        raise ImageError(f"{path} {what}. Replace or remove it.")
    with open_raster(path, _RASTER_DRIVERS[start]) as raster:
        _require_small(str(path), raster.width, raster.height, raster.count)
        return read_raster(raster)


def _require_small_file(path: PathLike, size: int) -> None:
    if size > MAX_FILE_BYTES:
        raise ImageError(f"{path} is over the limit of {MAX_FILE_BYTES >> 30} GB for one scene.")


def _require_small(name: str, width: int, height: int, bands: int) -> None:
    if width * height * bands > MAX_VALUES:
        raise ImageError(
            f"{name} is {width} x {height} px with {bands} bands, over the limit of "
            f"{MAX_VALUES:,} values for one scene. Cut it into tiles."
        )


def _damaged(name: PathLike) -> ImageError:
    return ImageError(f"{name} is truncated or damaged. Replace or remove it.")


def _decode_picture(name: str, data: bytes, needed: int | None) -> Decoded:
    try:
        width, height = _HEADERS[data[:2]](io.BytesIO(data)).size
    except (OSError, SyntaxError, ValueError) as error:  # What Pillow raises for a bad header.
        raise _damaged(name) from error
    _require_small(name, width, height, 3)
    flags = cv2.IMREAD_COLOR_RGB | cv2.IMREAD_ANYDEPTH
    if needed and data.startswith(JPEG_START):
        for factor, reduced in JPEG_REDUCTIONS.items():
            if min(width, height) >= factor * needed:
                flags = reduced & ~cv2.IMREAD_COLOR_BGR | cv2.IMREAD_COLOR_RGB
                break
    # From memory, unlike from a path, OpenCV refuses a truncated JPEG.
    values = cv2.imdecode(np.frombuffer(data, np.uint8), flags)
    if values is None:
        raise _damaged(name)
    return Decoded(name, values)


@contextmanager
def open_raster(
    path: PathLike, driver: str | None = None, cache_megabytes: int | None = None
) -> Iterator["DatasetReader"]:
    """Open a local raster with rasterio, turning its errors into `ImageError`."""
    import rasterio

    warnings.filterwarnings("ignore", category=rasterio.errors.NotGeoreferencedWarning)
    cache = {"GDAL_CACHEMAX": cache_megabytes * 2**20} if cache_megabytes else {}
    with rasterio.Env(**_GDAL_SETTINGS, **cache):
        with _blaming(path):
            raster = rasterio.open(Path(path).absolute(), driver=driver)
        with raster:
            yield raster


@contextmanager
def _blaming(path: PathLike) -> Iterator[None]:
    from rasterio.errors import RasterioError

    try:
        yield
    except UnicodeError as error:
        raise ImageError(f"{path} is not named in UTF-8, which GDAL needs. Rename it.") from error
    except RasterioError as error:
        raise _damaged(path) from error


def read_raster(raster: "DatasetReader", window: "Window | None" = None) -> Decoded:
    """Read all bands of a raster, or of a window of it."""
    from rasterio.enums import ColorInterp, MaskFlags

    if raster.dtypes[0].startswith("complex"):
        raise ImageError(f"{raster.name} holds complex numbers. Save their amplitude instead.")
    shape = (window.height, window.width) if window else raster.shape
    values = np.empty((*shape, raster.count), np.result_type(*raster.dtypes))
    nodata, masked = raster.nodata, None
    with _blaming(raster.name):
        raster.read(window=window, out=np.moveaxis(values, -1, 0))
        if raster.mask_flag_enums[0] == [MaskFlags.per_dataset]:
            masked = raster.read_masks(1, window=window) == 0
    if raster.colorinterp[0] == ColorInterp.palette:
        colours = np.array(list(raster.colormap(1).values()), np.uint8)[values[..., 0]]
        values, masked, nodata = colours[..., :3], colours[..., 3] == 0, None
    metres = None if window else pixel_metres(raster)
    return Decoded(
        raster.name,
        values,
        nodata,
        alpha=raster.colorinterp[-1] == ColorInterp.alpha and values.shape[-1] == raster.count > 1,
        masked=masked,
        ground_metres=metres and metres * (values.shape[0] * values.shape[1]) ** 0.5,
    )


def pixel_metres(raster: "DatasetReader", row: int | None = None) -> float | None:
    """Return the side on the ground of a pixel midway along a row, or None if it is unknown."""
    from rasterio.warp import transform

    if not raster.crs or not (raster.crs.is_geographic or raster.crs.is_projected):
        return None
    # Map units are not metres in degrees, feet or Web Mercator, so measure on the globe.
    row = raster.height // 2 if row is None else row
    middle = raster.xy(np.add(row, (0, 0, 1)), np.add(raster.width // 2, (0, 1, 0)))
    try:
        east, north = np.radians(transform(raster.crs, "EPSG:4326", *middle))
    except Exception:  # Another planet, or off the projection. GDAL's errors have no public class.
        return None
    if not np.isfinite([east, north]).all():
        return None
    eastward = (east[1:] - east[0] + np.pi) % (2 * np.pi) - np.pi
    steps = np.array([eastward * np.cos(north[0]), north[1:] - north[0]])
    # The geometric mean of the WGS 84 ellipsoid's two radii of curvature at this latitude.
    radius = 6_356_752.3 / (1 - 0.00669438 * np.sin(north[0]) ** 2)
    return float(radius * abs(np.linalg.det(steps)) ** 0.5) or None
