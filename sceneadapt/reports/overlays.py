"""Attention maps laid over their images, with captions."""

import functools
from collections.abc import Sequence
from pathlib import Path

import cv2
import matplotlib
import numpy as np
from PIL import Image, ImageDraw, ImageFont

from sceneadapt.reports.drawing import shortened
from sceneadapt.spec.explanations import Explanation, heat

_GAP = 4


def overlay(picture: np.ndarray, raw: np.ndarray) -> np.ndarray:
    """Return uint8 RGB `picture` tinted where the map is hot and dimmed elsewhere."""
    level = heat(raw, *picture.shape[:2])
    colours = cv2.applyColorMap(np.rint(255 * level).astype(np.uint8), cv2.COLORMAP_INFERNO)
    return cv2.addWeighted(picture, 0.55, cv2.cvtColor(colours, cv2.COLOR_BGR2RGB), 0.45, 0)


def captioned(picture: np.ndarray, *lines: str) -> np.ndarray:
    """Return a picture with lines of text on a dark band across its foot."""
    height, width = picture.shape[:2]
    font = _font(max(8, min(width, height) // 21))
    step = round(font.size * 1.25)
    shown = picture.copy()
    top = max(0, height - step * len(lines) - 3)
    shown[top:] //= 3
    image = Image.fromarray(shown)
    for number, line in enumerate(lines):
        ImageDraw.Draw(image).text((3, top + 1 + number * step), line, "white", font)
    return np.asarray(image)


def panel(picture: np.ndarray, explanation: Explanation, rank: int = 0) -> np.ndarray:
    """Return one class's overlay with its class, confidence and exit."""
    label, confidence = explanation.labels[rank], explanation.confidences[rank]
    shown = overlay(picture, explanation.maps[rank])
    lines = shortened(label), f"{confidence:.1%}, exit {explanation.exit}"
    return captioned(shown, *["Unknown, but nearest to"] * (explanation.status != "ok"), *lines)


def in_a_row(pictures: Sequence[np.ndarray]) -> np.ndarray:
    """Return pictures of one height side by side."""
    gap = np.full((len(pictures[0]), _GAP, 3), 255, np.uint8)
    return np.hstack([part for picture in pictures for part in (gap, picture)][1:])


def blanked(picture: np.ndarray, mask: np.ndarray) -> np.ndarray:
    """Return a picture that is grey where a mask of any size is true."""
    full = cv2.resize(mask.astype(np.uint8), picture.shape[1::-1], interpolation=cv2.INTER_NEAREST)
    return np.where(full[..., None], np.uint8(120), picture)


@functools.cache
def _font(size: int) -> ImageFont.FreeTypeFont:
    return ImageFont.truetype(Path(matplotlib.get_data_path(), "fonts/ttf/DejaVuSans.ttf"), size)
