"""Images of any kind as pictures that people can look at."""

import base64

import cv2
import numpy as np

from sceneadapt.data.bands import find_colours
from sceneadapt.data.decoding import decode
from sceneadapt.data.nodata import find_missing
from sceneadapt.data.reader import conform
from sceneadapt.data.scenes import Scene
from sceneadapt.spec.inputs import InputSpec, Reading


def displayable(values: np.ndarray, missing: np.ndarray | None = None) -> np.ndarray:
    """Return `[height, width, bands]` as uint8 RGB: the first three, stretched unless 8-bit."""
    bands = [0, 1, 2] if values.shape[-1] >= 3 else [0, 0, 0]
    values = np.ascontiguousarray(values[..., bands])
    if values.dtype == np.uint8:
        return values
    absent = np.zeros(values.shape, bool) if missing is None else missing[..., bands]
    low, high = np.percentile(values[~absent], (1, 99)) if not absent.all() else (0, 1)
    stretched = (np.where(absent, low, values) - low) / (high - low or 1)
    return np.rint(255 * stretched.clip(0, 1)).astype(np.uint8)


def preview(scene: Scene, side: int) -> np.ndarray:
    """Return a scene as uint8 RGB, no longer than `side` either way."""
    decoded = decode(scene, side)
    if colours := find_colours(decoded.band_names, decoded.values.shape[-1]):
        decoded = decoded.select(colours)
    return shrunk(displayable(decoded.values, find_missing(decoded)), side)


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
    settings = [cv2.IMWRITE_JPEG_QUALITY, 90] if suffix == ".jpg" else []
    return cv2.imencode(suffix, cv2.cvtColor(picture, cv2.COLOR_RGB2BGR), settings)[1].tobytes()


def as_data_uri(picture: np.ndarray) -> str:
    """Return uint8 RGB as a JPEG that lives inside a page."""
    return "data:image/jpeg;base64," + base64.b64encode(encode(picture, ".jpg")).decode()
