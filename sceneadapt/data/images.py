"""The one image reader: from a file or an array to what a model takes."""

from dataclasses import replace

import cv2
import numpy as np

from sceneadapt.core.outputs import PathLike
from sceneadapt.core.pixels import Pixels, Reading, shrinking_steps
from sceneadapt.data.decoded import Decoded
from sceneadapt.data.decoding import decode
from sceneadapt.errors import ImageError

Image = PathLike | np.ndarray
AS_TRAINED = Reading()


def read_image(image: Image, pixels: Pixels, reading: Reading = AS_TRAINED) -> np.ndarray:
    """Return an image as `pixels.shape` in `pixels.array_dtype`, not yet normalised.

    Args:
        image: A path, or an array of `[height, width, bands]` or `[height, width]`.
        pixels: What the model expects.
        reading: The user's choice of bands and range.
    """
    values, _ = conform(open_image(image, pixels.size), pixels, reading)
    return resize(values, pixels.size)


def open_image(image: Image, needed: int | None = None) -> Decoded:
    """Return a file as `decode` does, or an array in the same form."""
    return _from_array(image) if isinstance(image, np.ndarray) else decode(image, needed)


def _from_array(array: np.ndarray) -> Decoded:
    name = f"An array of shape {array.shape}"
    if array.ndim not in (2, 3) or not array.size or array.dtype.kind not in "uif":
        raise ImageError(f"{name} and type {array.dtype} is not [height, width, bands] of numbers.")
    values = np.atleast_3d(np.ma.getdata(array))
    masked = None
    if np.ma.is_masked(array):
        masked = np.asarray(np.atleast_3d(np.ma.getmaskarray(array)).all(-1))
    # Keras and NumPy hand 8-bit pictures on in wider types.
    widened = array.dtype.name in ("int32", "int64", "float32", "float64")
    return Decoded(name, values, alpha=values.shape[-1] in (2, 4), masked=masked, widened=widened)


def conform(
    decoded: Decoded, pixels: Pixels, reading: Reading = AS_TRAINED
) -> tuple[np.ndarray, np.ndarray | None]:
    """Choose the model's bands, check their range and put the mean in place of missing values.

    Returns:
        The values as `[height, width, bands]` in `pixels.array_dtype`, and bool `[height, width]`
        that is true where there was no data, or None if nothing was missing.
    """
    bands, alpha = _choose_bands(decoded, pixels, reading)
    values = decoded.values
    if bands != tuple(range(1, values.shape[-1] + 1)):
        values = values[..., np.subtract(bands, 1)]
    if decoded.nodata is None and pixels.nodata is not None:
        decoded = replace(decoded, nodata=pixels.nodata)
    missing = find_missing(decoded, values, alpha, pixels.dtype)
    if reading.value_range:
        (low, high), (new_low, new_high) = reading.value_range, pixels.value_range
        values = (np.clip(values.astype("float32"), low, high) - low) / (high - low)
        values = values * (new_high - new_low) + new_low
    elif values.dtype != np.uint8 or pixels.dtype != "uint8":
        _require_range(decoded, values.ravel() if missing is None else values[~missing], pixels)
    if missing is not None:
        values = np.where(missing, np.array(pixels.mean, "float32"), values)
    if pixels.dtype == "uint8" and values.dtype != np.uint8:
        values = np.rint(values)
    empty = None if missing is None else np.asarray(missing.all(-1))
    return np.ascontiguousarray(values, pixels.array_dtype), empty


def find_missing(
    decoded: Decoded, values: np.ndarray, alpha: bool, stored_as: str = ""
) -> np.ndarray | None:
    """Return which of `values`, some bands of `decoded`, are no measurement; None if all are.

    `stored_as` is the type that values in a widened array came from.
    """
    marks = []
    if values.dtype.kind == "f":
        # Float rasters often mark gaps with the type's extreme and do not declare it.
        marks.append(~(np.abs(values) < np.float32(1e30)))
    if decoded.nodata is not None:
        equal = values == decoded.nodata
        # In unsigned data nodata is also a real level, such as the red of dark water.
        unsigned = values.dtype.kind == "u" or (decoded.widened and stored_as.startswith("u"))
        marks.append(equal.all(-1, keepdims=True) if unsigned else equal)
    if decoded.masked is not None:
        marks.append(decoded.masked[..., None])
    if alpha:
        marks.append(decoded.values[..., -1:] == 0)
    if not any(mark.any() for mark in marks):
        return None
    return np.logical_or.reduce([np.broadcast_to(mark, values.shape) for mark in marks])


def _choose_bands(
    decoded: Decoded, pixels: Pixels, reading: Reading
) -> tuple[tuple[int, ...], bool]:
    """Return the bands to read, counted from 1, and whether the last band is alpha."""
    stored = decoded.values.shape[-1]
    measured = stored in reading.bands if reading.bands else stored == pixels.source_bands
    alpha = not measured and decoded.has_alpha()
    count = stored - alpha
    if reading.bands:
        if max(reading.bands) > count:
            raise ImageError(
                f"{decoded.name} has {count} bands, but --bands asks for band {max(reading.bands)}."
            )
        return reading.bands, alpha
    if count == pixels.source_bands:
        return pixels.bands, alpha
    if count == 1 and pixels.source_bands == 3:
        return (1,) * len(pixels.bands), alpha
    wanted = len(pixels.bands)
    if count < wanted:
        remedy = "Give it images like those that it was trained on."
    else:
        example = (4, 3, 2) if wanted == 3 and count > 4 else range(1, wanted + 1)
        remedy = f"Choose {wanted} with --bands, for example --bands {','.join(map(str, example))}."
    raise ImageError(
        f"{decoded.name} has {count} bands, but this model was trained on images with "
        f"{pixels.source_bands}. {remedy}"
    )


def _require_range(decoded: Decoded, present: np.ndarray, pixels: Pixels) -> None:
    """Refuse values in other units than the model's, which would give confident nonsense."""
    if not present.size:
        return
    low, high = float(present.min()), float(present.max())
    model_low, model_high = pixels.value_range
    dtype = decoded.values.dtype.name
    if pixels.dtype == "uint8":
        fits = decoded.widened and 0 <= low <= high <= 255 and not 0 < high <= 2
    else:
        span = model_high - model_low
        too_far = not model_low - 10 * span <= present.mean(dtype=float) <= model_high + 10 * span
        # A dark image in the model's own type is only dark, unless it looks like reflectance.
        other_units = dtype != pixels.dtype or (dtype.startswith("float") and high <= 2)
        too_narrow = other_units and 0 < max(high, -low) < span / 500
        fits = dtype != "uint8" and not too_narrow and not too_far
    if not fits:
        raise ImageError(
            f"{decoded.name} holds {dtype} values from {low:g} to {high:g}, but this model was "
            f"trained on {pixels.dtype} from {model_low:g} to {model_high:g}. Give the values that "
            "match those ends with --value-range LOW,HIGH, the same for all images of one source."
        )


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
    if (bands := values.shape[2]) > 4:  # The most that every OpenCV method takes.
        fours = (values[..., start : start + 4] for start in range(0, bands, 4))
        return np.dstack([_resampled(four, height, width, method) for four in fours])
    return cv2.resize(values, (width, height), interpolation=method).reshape(height, width, bands)
