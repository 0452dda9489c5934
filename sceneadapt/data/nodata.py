"""The one rule for where an image has no data, in `predict`, `map`, training and exports."""

from dataclasses import replace
from types import ModuleType
from typing import Any

import numpy as np

from sceneadapt.data.decoded import Decoded
from sceneadapt.spec.inputs import NO_GUESS, Nodata

EMPTY_SHARE = 0.5  # An image or a cell with more of its pixels missing is empty.
HUGE = 1e30  # Float rasters often mark gaps with the type's extreme, and do not declare it.
MARGIN_LEVELS = (0, 255, 65535, -9999, -32768)
SMALLEST_MARGIN = 0.01  # Of the image. Less may be a white roof or a shadow in a corner.


def mark_gaps(decoded: Decoded, nodata: Nodata | None) -> Decoded:
    """Return an image whose mask also hides the value that the user named, or else its margin.

    Warping and mosaicking leave a flat margin, and often no tag to say so. In one or two bands,
    zero may well be a measurement, such as sea level, so nothing is guessed there.
    """
    values, hidden = decoded.values, None
    if nodata is None and values.shape[-1] >= 3:
        levels = MARGIN_LEVELS if decoded.margins is None else decoded.margins
        corners = values[:: max(1, len(values) - 1), :: max(1, values.shape[1] - 1)].tolist()
        for level in {one[0] for row in corners for one in row if len(set(one)) == 1} & {*levels}:
            if (margin := find_margin(_everywhere(values, level))).mean() >= SMALLEST_MARGIN:
                hidden = margin if hidden is None else hidden | margin
    elif nodata not in (None, NO_GUESS):
        if not decoded.nodata:
            return replace(decoded, nodata=(float(nodata),) * values.shape[-1])
        hidden = _everywhere(values, float(nodata))
    if hidden is None:
        return decoded
    return replace(decoded, masked=hidden if decoded.masked is None else hidden | decoded.masked)


def _everywhere(values: np.ndarray, level: float) -> np.ndarray:
    equal = values[..., 0] == level
    for band in range(1, values.shape[-1]):  # One at a time, since a scene may be very large.
        equal &= values[..., band] == level
    return equal


def find_margin(flat: Any, xp: ModuleType = np) -> Any:
    """Return which pixels have only flat ones between them and an edge, along both axes.

    That is all that lies outside a convex footprint, but no flat patch inside it.

    Args:
        flat: Bool `[..., height, width]`.
        xp: `numpy`, or `keras.ops` inside a graph.
    """
    content, margin = xp.logical_not(flat), flat
    for axis in (-2, -1):
        length = xp.shape(flat)[axis]
        places = xp.reshape(xp.arange(length), (-1, 1) if axis == -2 else (1, -1))
        first, last = (
            xp.expand_dims(xp.argmax(one, axis), axis) for one in (content, xp.flip(content, axis))
        )
        outside = (places < first) | (places >= length - last) | xp.all(flat, axis, keepdims=True)
        margin = margin & outside
    return margin


def find_missing(decoded: Decoded, stored_as: str = "") -> np.ndarray | None:
    """Return which values are no measurement, as bool `[height, width, bands]`; None if all are.

    `stored_as` is the type that the values of a widened array came from.
    """
    values, marks = decoded.values, []
    if values.dtype.kind == "f":
        marks.append(~(np.abs(values) < np.float32(HUGE)))
    if decoded.nodata:
        equal = values == (decoded.nodata[0] if len(set(decoded.nodata)) == 1 else decoded.nodata)
        dtype = stored_as if decoded.widened and stored_as else values.dtype.name
        if equal.any():
            whole = marks_whole_pixels(dtype, values.shape[-1])
            marks.append(equal.all(-1, keepdims=True) if whole else equal)
    if decoded.masked is not None:
        marks.append(decoded.masked[..., None])
    if not any(mark.any() for mark in marks):
        return None
    return np.logical_or.reduce([np.broadcast_to(mark, values.shape) for mark in marks])


def marks_whole_pixels(dtype: str, bands: int) -> bool:
    """Return whether a nodata value counts only where every band has it.

    In an unsigned picture it is also a real level, such as the red of dark water. A satellite's
    many bands each have gaps of their own.
    """
    return dtype.startswith("u") and bands <= 4


def is_empty(gaps: np.ndarray | None) -> bool:
    """Return whether an image, given as bool `[height, width]` of its gaps, has too few data."""
    return gaps is not None and bool(gaps.mean() > EMPTY_SHARE)
