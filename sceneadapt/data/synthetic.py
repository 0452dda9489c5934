"""Synthetic scenes, drawn from a seed, for the demo and for checking exports."""

from collections.abc import Callable
from pathlib import Path

import cv2
import numpy as np

Random = np.random.Generator
_SIDE = 128


def _ground(
    random: Random, colour: tuple[int, int, int], grain: int, roughness: float
) -> np.ndarray:
    coarse = random.normal(0, roughness, (grain, grain)).astype(np.float32)
    texture = cv2.resize(coarse, (_SIDE, _SIDE), interpolation=cv2.INTER_CUBIC)
    return (texture[..., None] + colour + random.normal(0, 12, 3)).astype(np.float32)


def _water(random: Random) -> np.ndarray:
    return _ground(random, (45, 85, 110), 6, 5)


def _forest(random: Random) -> np.ndarray:
    return _ground(random, (50, 90, 55), 40, 16)


def _farmland(random: Random) -> np.ndarray:
    image = _ground(random, (125, 130, 75), 8, 6)
    edges = np.cumsum(random.integers(12, 40, 10))
    strips = np.searchsorted(edges, np.arange(_SIDE))
    return image + random.normal(0, 18, (11, 3)).astype(np.float32)[strips]


def _river(random: Random) -> np.ndarray:
    image = _forest(random) if random.random() < 0.5 else _farmland(random)
    rows = np.arange(_SIDE)[:, None]
    course = random.uniform(30, 98) + 14 * np.sin(
        rows / random.uniform(12, 30) + random.uniform(0, 6)
    )
    wet = abs(np.arange(_SIDE) - course) < random.uniform(2, 12)
    return np.where(wet[..., None], _water(random), image)


def _houses(random: Random, fewest: int, most: int) -> np.ndarray:
    image = _ground(random, (105, 120, 90), 16, 9)
    for cell in random.permutation(64)[: random.integers(fewest, most)]:
        top, left = np.array(divmod(cell, 8)) * 16 + random.integers(0, 5, 2)
        roof = np.array((175, 140, 125)) + random.normal(0, 20) + random.normal(0, 8, 3)
        image[top : top + random.integers(6, 12), left : left + random.integers(6, 12)] = roof
    return image


SCENES: dict[str, Callable[[Random], np.ndarray]] = {
    "farmland": _farmland,
    "forest": _forest,
    "river": _river,
    "town": lambda random: _houses(random, 24, 60),
    "village": lambda random: _houses(random, 3, 24),
    "water": _water,
}


def draw(label: str, random: Random, size: int) -> np.ndarray:
    """Return a synthetic scene of one of `SCENES` as uint8 `[size, size, 3]`."""
    image = np.ascontiguousarray(np.rot90(SCENES[label](random), int(random.integers(4))))
    image = cv2.resize(image, (size, size), interpolation=cv2.INTER_AREA)
    return np.clip(image + random.normal(0, 3, image.shape), 0, 255).astype(np.uint8)


def write_scenes(folder: Path, per_class: int, size: int, seed: int = 0) -> None:
    """Write a folder of class folders of synthetic PNG scenes."""
    random = np.random.default_rng(seed)
    for label in SCENES:
        (folder / label).mkdir(parents=True)
        for number in range(per_class):
            encoded = cv2.imencode(".png", draw(label, random, size)[..., ::-1])[1]
            (folder / label / f"{label}_{number:04}.png").write_bytes(encoded.tobytes())
