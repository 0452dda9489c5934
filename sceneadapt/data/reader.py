"""The one image reader: from a scene to what a model takes."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from sceneadapt.data.bands import choose_bands
from sceneadapt.data.decoded import Decoded
from sceneadapt.data.decoding import decode, fetching
from sceneadapt.data.ground import scale_mismatch
from sceneadapt.data.nodata import find_missing, is_empty, mark_gaps
from sceneadapt.data.scenes import Scene
from sceneadapt.data.units import Conversion, choose_conversion
from sceneadapt.errors import ImageError
from sceneadapt.spec.inputs import NO_GUESS, InputSpec, Reading, shrinking_steps

AS_TRAINED = Reading()
_STRIP_VALUES = 2**24  # A larger scene is converted and narrowed a strip at a time.


@dataclass(frozen=True)
class Batch:
    """Some scenes as a model takes them.

    Attributes:
        pixels: `[n, size, size, bands]` of the scenes that can be classified, not yet normalised.
        rows: The place of each of those among all the scenes.
        empty: The places of those that have no data.
        failures: By place, why each other scene cannot be used.
    """

    pixels: np.ndarray
    rows: list[int]
    empty: list[int]
    failures: dict[int, str]


def read_batch(scenes: Sequence[Scene], input_spec: InputSpec, reading: Reading) -> Batch:
    """Read scenes for a model. One that cannot be used loses no other."""
    pixels = np.empty((len(scenes), *input_spec.shape), input_spec.array_dtype)
    rows: list[int] = []
    empty, failures = [], {}
    for row, scene in enumerate(fetching(scenes)):
        try:
            values, gaps = conform(decode(scene, input_spec.size), input_spec, reading)
        except ImageError as error:
            failures[row] = str(error)
            continue
        if is_empty(gaps):
            empty.append(row)
        else:
            pixels[len(rows)] = resize(values, input_spec.size)
            rows.append(row)
    return Batch(pixels[: len(rows)], rows, empty, failures)


def read_image(scene: Scene, input_spec: InputSpec, reading: Reading = AS_TRAINED) -> np.ndarray:
    """Return a scene as `input_spec.shape` in `input_spec.array_dtype`, not yet normalised."""
    values, _ = conform(decode(scene, input_spec.size), input_spec, reading)
    return resize(values, input_spec.size)


def conform(
    decoded: Decoded, input_spec: InputSpec, reading: Reading = AS_TRAINED
) -> tuple[np.ndarray, np.ndarray | None]:
    """Choose the model's bands, convert their units and put the mean in place of missing values.

    Returns:
        The values as `[height, width, bands]` in `input_spec.array_dtype`, and bool
        `[height, width]` that is true where there was no data, or None if nothing was missing.
        A very large scene that needs converting comes back narrower.

    Raises:
        ImageError: The image's bands, units or ground scale do not fit the model.
    """
    _require_bands_last(decoded, input_spec)
    if decoded.place and input_spec.ground_metres and not reading.any_scale:
        _require_scale(decoded, input_spec)
    decoded = decoded.select(choose_bands(decoded, input_spec, reading))
    decoded = mark_missing(decoded, input_spec, reading)
    conversion = choose_conversion(decoded, input_spec, reading)
    height, width, bands = decoded.values.shape
    plain = decoded.values.dtype == np.uint8 and decoded.masked is None and not decoded.nodata
    if decoded.values.size <= _STRIP_VALUES or (plain and not conversion):
        return _convert(decoded, conversion, input_spec)
    step = math.ceil(_STRIP_VALUES / (width * bands))
    narrow = input_spec.size if width >= 2 * input_spec.size else width
    parts, gaps = [], np.zeros((height, width), bool)
    for rows in (slice(top, top + step) for top in range(0, height, step)):
        values, missing = _convert(decoded.crop(rows), conversion, input_spec)
        parts.append(_resampled(values, len(values), narrow, cv2.INTER_AREA))
        gaps[rows] = False if missing is None else missing
    return np.vstack(parts), gaps


def _require_bands_last(decoded: Decoded, input_spec: InputSpec) -> None:
    first, second, last = decoded.values.shape
    expected = 1, input_spec.source_bands, input_spec.source_bands + 1
    if first < min(second, last) and last not in expected and decoded.name.startswith("An array"):
        raise ImageError(
            f"{decoded.name} has its bands first, as rasterio and PyTorch keep them. Transpose it "
            "to [height, width, bands] with np.moveaxis(array, -3, -1)."
        )


def _require_scale(decoded: Decoded, input_spec: InputSpec) -> None:
    height, width = decoded.values.shape[:2]
    size = decoded.place.pixel_size(height / 2, width / 2) if decoded.place else None
    side = math.sqrt(height * width)
    if size and (problem := scale_mismatch(math.sqrt(size[2]) * side, side, input_spec)):
        raise ImageError(
            f"{decoded.name} {problem}. Use `sceneadapt map` for a large raster, or pass "
            "--any-scale to classify it all the same."
        )


def mark_missing(decoded: Decoded, input_spec: InputSpec, reading: Reading) -> Decoded:
    """Return an image in which what the user, or else the model, calls missing is marked so."""
    if reading.nodata is not None:
        return mark_gaps(decoded, reading.nodata)
    if input_spec.nodata is not None and not (decoded.nodata and input_spec.guess_margins):
        decoded = mark_gaps(decoded, input_spec.nodata)
    return mark_gaps(decoded, None if input_spec.guess_margins else NO_GUESS)


def _convert(
    decoded: Decoded, conversion: Conversion | None, input_spec: InputSpec
) -> tuple[np.ndarray, np.ndarray | None]:
    missing, values = find_missing(decoded, input_spec.dtype), decoded.values
    if conversion:
        with np.errstate(over="ignore", invalid="ignore"):  # Only in values that are missing.
            values = conversion(values)
    if missing is not None:
        values = np.where(missing, np.array(input_spec.mean, "float32"), values)
    if input_spec.dtype == "uint8" and values.dtype != np.uint8:
        values = np.rint(values.clip(0, 255))
    gaps = None if missing is None else np.asarray(missing.all(-1))
    return np.ascontiguousarray(values, input_spec.array_dtype), gaps


def resize(values: np.ndarray, size: int) -> np.ndarray:
    """Resize `[height, width, bands]` to `[size, size, bands]` in the same type.

    A side that shrinks by half or more is averaged by area. Bilinear sampling does the rest: it
    still touches every pixel, and is several times faster.
    """
    height, width = (size if side >= 2 * size else side for side in values.shape[:2])
    return _resampled(
        _resampled(values, height, width, cv2.INTER_AREA), size, size, cv2.INTER_LINEAR
    )


def glance(images: np.ndarray, scale: int) -> np.ndarray:
    """Shrink `[n, size, size, bands]` to an exit's scale in float32, as the model's own layers do.

    The images go through OpenCV as one tall one. Shrinking never reaches across their borders.
    """
    count, size, _, bands = images.shape
    tall = images.reshape(count * size, size, bands).astype(np.float32)
    for side in shrinking_steps(size, scale):
        tall = _resampled(tall, count * side, side, cv2.INTER_LINEAR)
    return tall.reshape(count, scale, scale, bands)


def _resampled(values: np.ndarray, height: int, width: int, method: int) -> np.ndarray:
    if values.shape[:2] == (height, width):
        return values
    bands, most = values.shape[2], 4 if method == cv2.INTER_AREA else 128  # That OpenCV takes.
    if bands > most:
        groups = (values[..., start : start + most] for start in range(0, bands, most))
        return np.dstack([_resampled(group, height, width, method) for group in groups])
    return cv2.resize(values, (width, height), interpolation=method).reshape(height, width, bands)
