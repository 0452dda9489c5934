"""Bringing an image's values into a model's units, or refusing those that cannot be."""

import functools
from collections.abc import Callable

import numpy as np

from sceneadapt.data.decoded import Decoded
from sceneadapt.data.nodata import find_missing
from sceneadapt.errors import ImageError
from sceneadapt.spec.inputs import InputSpec, Reading

Conversion = Callable[[np.ndarray], np.ndarray]
Units = tuple[tuple[float, float], ...]


def choose_conversion(
    decoded: Decoded, input_spec: InputSpec, reading: Reading
) -> Conversion | None:
    """Return what turns an image's stored values into the model's, or None if they are the same.

    Raises:
        ImageError: They are in other units, which would give confident nonsense.
    """
    if reading.value_range:
        return functools.partial(_stretch, reading.value_range, input_spec.value_range)
    eight_bit = decoded.values.dtype == np.uint8 and input_spec.dtype == "uint8"
    if eight_bit and not (decoded.units and input_spec.units and decoded.units != input_spec.units):
        return None
    sample = thinned(decoded, input_spec.dtype)
    if not sample.count():
        return None
    level = float(np.mean(np.abs(input_spec.mean) + input_spec.deviation))
    conversion = convert_units(decoded.units, input_spec.units, sample, level)
    if not eight_bit:
        present = np.ma.compressed(conversion(sample) if conversion else sample)
        _require_range(decoded, present, input_spec, conversion is not None)
    return conversion


def thinned(decoded: Decoded, stored_as: str = "", side: int = 32) -> np.ma.MaskedArray:
    """Return about `side` squared evenly spaced pixels, as masked `[n, bands]`."""
    height, width, bands = decoded.values.shape
    part = decoded.crop(*(slice(None, None, max(1, one // side)) for one in (height, width)))
    missing = find_missing(part, stored_as)
    return np.ma.array(part.values, mask=False if missing is None else missing).reshape(-1, bands)


def convert_units(
    given: Units, wanted: Units, sample: np.ma.MaskedArray, level: float
) -> Conversion | None:
    """Return the way from one declared scale and offset to another, or None if it is no change.

    A side that declares nothing holds either physical values or counts on the other side's scale.
    The two differ by that scale, typically 10,000 times, so the size of the values tells which.

    Args:
        given: The image's units.
        wanted: The model's.
        sample: Some of the image's pixels, as `[n, bands]`.
        level: The typical size of the model's values.
    """
    if given == wanted:
        return None
    (scale, offset), (own_scale, own_offset) = (
        np.transpose(units or [(1.0, 0.0)]) for units in (given, wanted)
    )
    ways = [(scale / own_scale, (offset - own_offset) / own_scale)]
    if not (given and wanted):
        ways.append((np.ones(1), offset / scale))
    size = float(np.abs(sample.astype(float)).mean()) or level
    gain, shift = min(ways, key=lambda way: abs(np.log(size * abs(way[0]).mean() / level)))
    if np.allclose(gain, 1) and not shift.any():
        return None
    gain, shift = gain.astype("float32"), shift.astype("float32")
    return lambda values: values.astype("float32") * gain + shift


def _stretch(
    given: tuple[float, float], wanted: tuple[float, float], values: np.ndarray
) -> np.ndarray:
    (low, high), (new_low, new_high) = given, wanted
    share = (np.clip(values.astype("float32"), low, high) - low) / (high - low)
    return share * (new_high - new_low) + new_low


def _require_range(
    decoded: Decoded, present: np.ndarray, input_spec: InputSpec, converted: bool
) -> None:
    low, high = float(present.min()), float(present.max())
    model_low, model_high = input_spec.value_range
    dtype = decoded.values.dtype.name
    if input_spec.dtype == "uint8":
        plain = decoded.widened or (converted and dtype.startswith("float"))
        fits = plain and 0 <= low <= high <= 255 and not 0 < high <= 2
    else:
        span = model_high - model_low
        too_far = not model_low - 10 * span <= present.mean(dtype=float) <= model_high + 10 * span
        # A dark image in the model's own type is only dark, unless it looks like reflectance.
        other_units = dtype != input_spec.dtype or (dtype.startswith("float") and high <= 2)
        too_narrow = other_units and not converted and 0 < max(high, -low) < span / 500
        fits = (converted or dtype != "uint8") and not too_narrow and not too_far
    if not fits:
        raise ImageError(
            f"{decoded.name} holds {dtype} values from {low:g} to {high:g}, but this model was "
            f"trained on {input_spec.dtype} from {model_low:g} to {model_high:g}. Give the stored "
            "values that match those ends with --value-range LOW,HIGH, the same for all images of "
            "one source."
        )
