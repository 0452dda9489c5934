"""From a scene to all of its bands, with their values untouched."""

import io
import math
import os
import re
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from dataclasses import replace

import cv2
import numpy as np
import simplejpeg
from PIL import BmpImagePlugin, ExifTags, Image, JpegImagePlugin, PngImagePlugin, WebPImagePlugin

from sceneadapt.data.band_files import band_of
from sceneadapt.data.decoded import Decoded, damaged, is_transparency, require_small
from sceneadapt.data.plain_tiffs import MOST_BYTES, TIFF_STARTS, decode_plain_tiff
from sceneadapt.data.rasters import RasterReader, open_raster
from sceneadapt.data.scenes import Scene
from sceneadapt.errors import ImageError, RemoteError
from sceneadapt.redaction import redacted
from sceneadapt.spec.inputs import RGB
from sceneadapt.storage import remote
from sceneadapt.storage.network import waiters

# A file with one of these names must hold one of these formats. GDAL is asked about any other.
SUFFIXES = frozenset(
    {".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".bmp", ".webp", ".tif", ".tiff", ".jp2", ".j2k"}
)
MAX_FILE_BYTES, MAX_REMOTE_BYTES = 2**31, 2**28
_FIRST_BYTES = 2**16

JPEG_START, PNG_START = b"\xff\xd8", b"\x89P"
# libjpeg can decode at these fractions of the size, which skips most of its work.
JPEG_REDUCTIONS = (8, 4, 2)
# Warnings that sound files draw: padding that cameras leave, and odd values in headers.
_HARMLESS = re.compile(
    r"\b\d extraneous bytes|before marker 0x(?!d[0-79])|JFIF|Adobe|SOS parameters|ICC|subsampling"
)
# By EXIF orientation from 1: whether to swap the axes, then whether to reverse rows and columns.
EXIF_TURNS = (
    (0, 0, 0),
    (0, 0, 1),
    (0, 1, 1),
    (0, 1, 0),
    (1, 0, 0),
    (1, 0, 1),
    (1, 1, 1),
    (1, 1, 0),
)
_HEADERS: dict[bytes, Callable[[io.BytesIO], Image.Image]] = {
    JPEG_START: JpegImagePlugin.JpegImageFile,
    PNG_START: PngImagePlugin.PngImageFile,
    b"BM": BmpImagePlugin.BmpImageFile,
    b"RI": WebPImagePlugin.WebPImageFile,
}
_RASTER_STARTS = (*TIFF_STARTS, b"\0\0", b"\xffO")  # TIFF and JPEG 2000.


def decode(scene: Scene, needed: int | None = None) -> Decoded:
    """Decode a scene, wherever its pixels are. A file is known by its content.

    Args:
        scene: The scene.
        needed: The size that the image will be shrunk to. A JPEG much larger than that is decoded
            at a half, a quarter or an eighth of its size.
    """
    content = scene.content
    if isinstance(content, Decoded):
        return content
    if isinstance(content, np.ndarray):
        return _from_array(content)
    if isinstance(content, Future):
        return _decode_remote(scene.url, content.result, needed)
    if content is not None:
        name = f"An encoded image of {len(content):,} bytes"
        if content[:2] in _HEADERS:
            return _decode_picture(name, content, needed)
        return _decode_raster(content, name, content[:2], is_named_image=True)
    if scene.window:
        return scene.window.read()
    if scene.band_files:
        return _stack(scene)
    return _decode_file(scene.url or scene.path, needed)


def fetching(scenes: Sequence[Scene]) -> Sequence[Scene]:
    """Start to fetch the remote files among some scenes, and return scenes that wait for them."""
    return [
        replace(scene, content=waiters().submit(remote.fetch, scene.url, MAX_REMOTE_BYTES))
        if scene.url and scene.content is None and not scene.band_files and remote.as_url(scene.url)
        else scene
        for scene in scenes
    ]


def _decode_remote(path: str, fetch: Callable[[], bytes], needed: int | None) -> Decoded:
    try:
        data, name = fetch(), redacted(path)
    except RemoteError as error:
        raise ImageError(str(error)) from None
    if data[:2] in _HEADERS:
        return _decode_picture(name, data, needed)
    if data[:2] in TIFF_STARTS and (values := decode_plain_tiff(name, data)) is not None:
        return Decoded(name, values, RGB)
    # Other formats lie in several files, which only GDAL can find.
    whole = os.path.splitext(remote.without_query(path))[1].casefold() in ("", *SUFFIXES)
    return _decode_raster(data if whole or data[:2] in TIFF_STARTS else path, name, data[:2], whole)


def _from_array(array: np.ndarray) -> Decoded:
    name = f"An array of shape {array.shape}"
    if array.ndim not in (2, 3) or not array.size or array.dtype.kind not in "uif":
        raise ImageError(f"{name} and type {array.dtype} is not [height, width, bands] of numbers.")
    values, masked = np.atleast_3d(np.ma.getdata(array)), None
    if np.ma.is_masked(array):
        masked = np.asarray(np.atleast_3d(np.ma.getmaskarray(array)).all(-1))
    alpha = values.shape[-1] in (2, 4) and is_transparency(values[..., -1])
    # Keras and NumPy hand 8-bit pictures on in wider types.
    widened = array.dtype.name in ("int32", "int64", "float32", "float64")
    return Decoded(name, values, alpha=alpha, masked=masked, widened=widened)


def _decode_file(path: str, needed: int | None) -> Decoded:
    if remote.is_remote(path) and remote.as_url(path):
        return _decode_remote(path, lambda: remote.fetch(path, MAX_REMOTE_BYTES), needed)
    if remote.is_remote(path):
        return _decode_raster(path, redacted(path), TIFF_STARTS[0], is_named_image=False)
    try:
        with open(path, "rb", buffering=0) as file:
            size = os.fstat(file.fileno()).st_size
            # One read for a small file: every call hands the interpreter to another thread.
            data = file.read(min(size, _FIRST_BYTES))
            is_named_image = os.path.splitext(path)[1].casefold() in SUFFIXES
            # A headerless raster, such as ENVI's, may start with any two bytes.
            if data[:2] in _HEADERS and (is_named_image or not _has_header_file(path)):
                if size > MAX_FILE_BYTES:
                    raise ImageError(f"{path} is over the limit of 2 GB for one scene.")
                whole = data + file.readall() if len(data) < size else data
                return _decode_picture(path, whole, needed)
            if data[:2] in TIFF_STARTS and size <= MOST_BYTES:
                values = decode_plain_tiff(path, data + file.readall())
                if values is not None:
                    return Decoded(path, values, RGB)
    except FileNotFoundError as error:
        raise ImageError(f"{path} does not exist. Check the path.") from error
    except IsADirectoryError as error:
        raise ImageError(f"{path} is a folder that holds no images.") from error
    except (OSError, UnicodeError) as error:
        raise ImageError(f"{path} cannot be read: {getattr(error, 'strerror', error)}.") from error
    return _decode_raster(path, path, data[:2], is_named_image)


def _has_header_file(path: str) -> bool:
    return any(os.path.exists(f"{stem}.hdr") for stem in (path, os.path.splitext(path)[0]))


def _decode_raster(source: str | bytes, name: str, start: bytes, is_named_image: bool) -> Decoded:
    unknown = ImageError(
        f"{name} is {'not an image of a known format' if start else 'empty'}. Replace or remove it."
    )
    if not start or (is_named_image and start not in _RASTER_STARTS):
        raise unknown
    opened = False
    try:
        with open_raster(source, name) as raster:
            opened = True
            return RasterReader(raster, name).read_whole()
    except ImageError:
        if opened or start in _RASTER_STARTS:
            raise
        raise unknown from None


def _decode_picture(name: str, data: bytes, needed: int | None) -> Decoded:
    try:
        return (
            _decode_jpeg(name, data, needed)
            if data[:2] == JPEG_START
            else _decode_other(name, data)
        )
    except ImageError:
        raise
    except (
        OSError,
        SyntaxError,
        ValueError,
        KeyError,
    ) as error:  # What the decoders raise for bad data.
        raise damaged(name) from error


def _decode_jpeg(name: str, data: bytes, needed: int | None) -> Decoded:
    """Decode with libjpeg's warnings as errors. It would paint over lost data, and only warn."""
    height, width, colours, _ = simplejpeg.decode_jpeg_header(data, strict=False)
    require_small(name, width, height, 3)
    fits = (one for one in JPEG_REDUCTIONS if needed and min(height, width) >= one * needed)
    factor = next(fits, 1)
    size = {"min_height": math.ceil(height / factor), "min_width": math.ceil(width / factor)}
    try:
        values = simplejpeg.decode_jpeg(data, **size)
    except ValueError as error:
        if not _HARMLESS.search(str(error)):
            raise
        values = simplejpeg.decode_jpeg(data, strict=False, **size)
    if data.find(b"Exif\0\0", 0, _FIRST_BYTES) >= 0:
        values = _upright(values, JpegImagePlugin.JpegImageFile(io.BytesIO(data)))
    return Decoded(name, values, RGB, grey=colours == "Gray")


def _decode_other(name: str, data: bytes) -> Decoded:
    header = _HEADERS[data[:2]](io.BytesIO(data))
    require_small(name, *header.size, 3)
    transparent = header.has_transparency_data
    flags = cv2.IMREAD_UNCHANGED if transparent else cv2.IMREAD_COLOR_RGB | cv2.IMREAD_ANYDEPTH
    values, masked = cv2.imdecode(np.frombuffer(data, np.uint8), flags), None
    if values is None:
        raise damaged(name)
    if transparent:  # With an alpha band, OpenCV gives BGR and ignores the orientation.
        values = _upright(np.atleast_3d(values), header)
        if values.shape[-1] == 4 and is_transparency(values[..., 3]):
            masked = values[..., 3] == 0
        values = values.take([2, 1, 0] if values.shape[-1] >= 3 else [0, 0, 0], axis=-1)
    return Decoded(name, values, RGB, masked=masked, grey=Image.getmodebase(header.mode) == "L")


def _upright(values: np.ndarray, header: Image.Image) -> np.ndarray:
    orientation = header.getexif().get(ExifTags.Base.Orientation) if "exif" in header.info else 1
    swap, rows, columns = dict(enumerate(EXIF_TURNS, 1)).get(orientation or 1, EXIF_TURNS[0])
    return (values.swapaxes(0, 1) if swap else values)[:: 1 - 2 * rows, :: 1 - 2 * columns]


def _stack(scene: Scene) -> Decoded:
    """Join a scene's band files, enlarging the coarser ones to the finest."""
    parts = [_decode_file(path, None) for path in scene.band_files]
    finest = max(parts, key=lambda part: part.values.shape[0] * part.values.shape[1])
    height, width = finest.values.shape[:2]
    require_small(scene.path, width, height, len(parts))
    values = np.empty((height, width, len(parts)), np.result_type(*(p.values for p in parts)))
    masks = []
    for index, part in enumerate(parts):
        if part.values.shape[-1] - part.alpha > 1 and not part.grey:
            raise ImageError(f"{part.name} is named as one band of a scene, but holds several.")
        band = part.select((1,))
        rows, columns = (
            np.arange(side) * own // side
            for side, own in zip((height, width), band.values.shape, strict=False)
        )
        values[..., index] = band.values[np.ix_(rows, columns)][..., 0]
        if band.masked is not None:
            masks.append(band.masked[np.ix_(rows, columns)])
    units = tuple((part.units or [(1.0, 0.0)])[0] for part in parts)
    nodata = tuple((part.nodata or [np.nan])[0] for part in parts)
    return replace(
        Decoded(scene.path, values, tuple(map(band_of, scene.band_files)), described=True),
        units=units if any(part.units for part in parts) else (),
        nodata=nodata if any(part.nodata for part in parts) else (),
        masked=np.logical_or.reduce(masks) if masks else None,
        place=finest.place,
    )
