"""Images of any kind as pictures that people can look at."""

import base64
from collections.abc import Sequence

import cv2
import numpy as np

from sceneadapt.data.bands import find_colours
from sceneadapt.data.decoded import Decoded
from sceneadapt.data.decoding import decode
from sceneadapt.data.nodata import find_missing, mark_gaps
from sceneadapt.data.reader import conform
from sceneadapt.data.scenes import Scene
from sceneadapt.parallel import in_parallel
from sceneadapt.spec.inputs import InputSpec, Reading


def displayable(values: np.ndarray, missing: np.ndarray | None = None) -> np.ndarray:
    """Return `[height, width, bands]` as uint8 RGB: the first three, stretched unless 8-bit."""
    bands = [0, 1, 2] if values.shape[-1] >= 3 else [0, 0, 0]
    values = np.ascontiguousarray(values[..., bands])
    if values.dtype == np.uint8:
        return values
    absent = np.zeros(values.shape, bool) if missing is None else missing[..., bands]
    step = max(1, len(values) // 256)
    sample = values[::step][~absent[::step].any(axis=-1)]
    # Each band has its own stretch, since haze brightens blue the most.
    low, high = np.percentile(sample, (1, 99), axis=0) if len(sample) else np.array([[0], [1]])
    low, span = low.astype("float32"), np.where(high > low, high - low, 1).astype("float32")
    stretched = (np.where(absent, low, values) - low) / span
    return np.rint(255 * stretched.clip(0, 1)).astype(np.uint8)


def preview(scene: Scene, side: int) -> np.ndarray:
    """Return a scene as uint8 RGB, no longer than `side` either way."""
    return shrunk(natural(decode(scene, side)), side)


def previews(scenes: Sequence[Scene], side: int) -> list[np.ndarray]:
    """Return scenes as uint8 RGB `[side, side, 3]`, stretched alike so that they compare."""

    def read(scene: Scene) -> np.ndarray:
        values, missing = _colour_bands(decode(scene, side), None)
        values = values if values.dtype == np.uint8 else values.astype("float32")
        if missing is not None and values.dtype != np.uint8:
            values[missing] = np.nan
        return cv2.resize(values, (side, side), interpolation=cv2.INTER_AREA)

    pictures = list(in_parallel(read, scenes))
    if others := [i for i, one in enumerate(pictures) if one.dtype != np.uint8]:
        tall = np.vstack([pictures[i] for i in others])
        for i, one in zip(
            others, np.split(displayable(tall, np.isnan(tall)), len(others)), strict=True
        ):
            pictures[i] = one
    return pictures


def natural(decoded: Decoded, bands: tuple[int, ...] | None = None) -> np.ndarray:
    """Return an image as uint8 RGB: in true colour if its bands are known, or in three of them."""
    return displayable(*_colour_bands(decoded, bands))


def _colour_bands(
    decoded: Decoded, bands: tuple[int, ...] | None
) -> tuple[np.ndarray, np.ndarray | None]:
    count = decoded.values.shape[-1] - decoded.alpha
    bands = bands if bands and len(bands) == 3 else find_colours(decoded.band_names, count)
    shown = decoded.select(bands or ((1, 2, 3) if count >= 3 else (1, 1, 1)))
    # Eight bits of many bands are a satellite's, which fill little of their range.
    values = shown.values.astype("float32") if count > 4 else shown.values
    return values, find_missing(mark_gaps(shown, None))


def as_picture(scene: Scene, input_spec: InputSpec, reading: Reading) -> np.ndarray:
    """Return a scene as uint8 RGB at its own size, in the bands that a model takes as colours."""
    values, _ = conform(decode(scene), input_spec, reading)
    return displayable(values[..., input_spec.colours] if input_spec.colours else values)


def shrunk(picture: np.ndarray, side: int) -> np.ndarray:
    """Return a picture no longer than `side` either way."""
    height, width = picture.shape[:2]
    if (factor := side / max(height, width)) >= 1:
        return picture
    size = max(1, round(width * factor)), max(1, round(height * factor))
    return cv2.resize(picture, size, interpolation=cv2.INTER_AREA)


def encode(picture: np.ndarray, suffix: str) -> bytes:
    """Return uint8 RGB as the bytes of a `.jpg` or `.png` file."""
    settings = [cv2.IMWRITE_JPEG_QUALITY, 85] if suffix == ".jpg" else []
    return cv2.imencode(suffix, cv2.cvtColor(picture, cv2.COLOR_RGB2BGR), settings)[1].tobytes()


def as_data_uri(picture: np.ndarray, suffix: str = ".jpg") -> str:
    """Return uint8 RGB as a JPEG or a PNG that lives inside a page."""
    kind = "jpeg" if suffix == ".jpg" else "png"
    return f"data:image/{kind};base64," + base64.b64encode(encode(picture, suffix)).decode()
