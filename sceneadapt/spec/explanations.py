"""What an explanation holds, and what can be read from a map without a model."""

from dataclasses import dataclass

import cv2
import numpy as np

METHODS = ("cam", "grad-cam", "grad-cam++", "score-cam")
HOTTEST_SHARE = 0.2
_REGION_LEVEL = 0.5  # Of the map's peak.
_REGION_SHARE = 0.005  # Of the image; anything smaller is a speck.
_REGION_SIDE = 112


@dataclass(frozen=True, eq=False)
class Explanation:
    """Where a model found evidence for an image's likeliest classes.

    Attributes:
        path: The image's path as given, or an empty string for an array.
        labels: The classes that have a map: the answer's, and then the next likeliest.
        confidences: Their probabilities.
        exit: The exit that answered, or that was asked for.
        method: One of `METHODS`.
        source: In words, the layer and the look that the maps come from.
        maps: Float32 `[labels, cells, cells]`, as the method gives them.
        status: `ok`, or `unknown` if the image is like none of the classes.
    """

    path: str
    labels: tuple[str, ...]
    confidences: tuple[float, ...]
    exit: str
    method: str
    source: str
    maps: np.ndarray
    status: str = "ok"

    @property
    def label(self) -> str:
        """The first of those, whatever the status."""
        return self.labels[0]

    @property
    def confidence(self) -> float:
        """Its probability."""
        return self.confidences[0]

    @property
    def map(self) -> np.ndarray:
        """Its map, float32 `[cells, cells]`."""
        return self.maps[0]

    @property
    def regions(self) -> int:
        """How many separate regions that map responds to."""
        return len(find_regions(self.map, _REGION_SIDE))


def heat(raw: np.ndarray, height: int, width: int) -> np.ndarray:
    """Return a map's positive part at an image's size, as float32 from 0 to 1."""
    smooth = np.maximum(cv2.resize(raw, (width, height), interpolation=cv2.INTER_LINEAR), 0)
    return smooth / (smooth.max() or 1)


def find_regions(raw: np.ndarray, side: int) -> list[np.ndarray]:
    """Return each hot patch of a map as bool `[side, side]`, largest first.

    Hot is above half of the peak and within the hottest fifth. Without the second bound, a map that
    is warm all over would be one region as large as the image.
    """
    level = heat(raw, side, side)
    hot = (level >= max(_REGION_LEVEL, np.quantile(level, 1 - HOTTEST_SHARE))).astype(np.uint8)
    _, patches, statistics, _ = cv2.connectedComponentsWithStats(hot)
    areas = statistics[1:, cv2.CC_STAT_AREA]
    return [
        patches == 1 + i
        for i in np.argsort(-areas, kind="stable")
        if areas[i] >= _REGION_SHARE * side**2
    ]
