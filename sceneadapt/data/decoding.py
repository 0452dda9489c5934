"""From a file to all of its bands, with their values untouched."""

import io
import os
from collections.abc import Callable

import cv2
import numpy as np
from PIL import BmpImagePlugin, Image, JpegImagePlugin, PngImagePlugin, WebPImagePlugin

from sceneadapt.core.outputs import PathLike
from sceneadapt.data.decoded import Decoded, damaged
from sceneadapt.data.rasters import open_raster, read_raster
from sceneadapt.errors import ImageError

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
_RASTER_DRIVERS = {b"II": "GTiff", b"MM": "GTiff", b"\0\0": "JP2OpenJPEG", b"\xffO": "JP2OpenJPEG"}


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


def _decode_picture(name: str, data: bytes, needed: int | None) -> Decoded:
    try:
        width, height = _HEADERS[data[:2]](io.BytesIO(data)).size
    except (OSError, SyntaxError, ValueError) as error:  # What Pillow raises for a bad header.
        raise damaged(name) from error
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
        raise damaged(name)
    return Decoded(name, values)
