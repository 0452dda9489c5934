"""Spatial blocks: neighbouring chips look alike, so they must not be split one by one."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from sceneadapt.data.ground import Footprint
from sceneadapt.data.scenes import BUFFER, TEST, TRAIN, VALIDATION, Scene

Block = tuple[int, ...]

_SIDES = (32, 16, 8, 4, 2, 1)  # Of a block, in chips.
_ENOUGH = 20  # Blocks in all, to come near the shares that were asked for.
_ENOUGH_A_CLASS = 5
_NEIGHBOURS = 8
_SLIVER = 0.02  # Of a side. Chips that share less only touch.


def find_blocks(scenes: Sequence[Scene]) -> list[Block | None]:
    """Return each scene's block, or None for one that has no place.

    Blocks are as large as they can be while there are enough of them to deal. Scenes that all
    claim the same place were given a stand-in for one, and get no block.
    """
    placed = {i: scene.footprint for i, scene in enumerate(scenes) if scene.footprint}
    blocks: list[Block | None] = [None] * len(scenes)
    if len({one.centre for one in placed.values()}) < 2:
        return blocks
    centres = np.array([one.centre for one in placed.values()])
    chip = np.median([one.side for one in placed.values()])
    for side in _SIDES:
        cells = map(
            tuple, ((centres - centres.min(axis=0)) / (side * chip) + _SLIVER).astype(int).tolist()
        )
        by_class = defaultdict(set)
        for i, cell in zip(placed, cells, strict=True):
            blocks[i] = cell
            by_class[scenes[i].label].add(cell)
        spread = np.median(list(map(len, by_class.values())))
        needed = (
            min(_ENOUGH, len(placed) / 4),
            min(_ENOUGH_A_CLASS, len(placed) / len(by_class) / 2),
        )
        if len(set().union(*by_class.values())) >= needed[0] and spread >= needed[1]:
            break
    return blocks


def clear_overlaps(scenes: Sequence[Scene], movable: Sequence[bool]) -> list[Scene]:
    """Move to `BUFFER` each movable scene that shares ground with one of a later split.

    Chips that were cut with a sliding window overlap across the borders of blocks.
    """
    from scipy.spatial import KDTree

    scenes = list(scenes)
    for split, later in ((VALIDATION, (TEST,)), (TRAIN, (VALIDATION, TEST))):
        others = list({s.footprint for s in scenes if s.footprint and s.split in later})
        own = {
            i: s.footprint
            for i, s in enumerate(scenes)
            if s.footprint and s.split == split and movable[i]
        }
        if not others or not own:
            continue
        tree = KDTree([one.centre for one in others])
        reach = 1.5 * max(one.side for one in (*others, *own.values()))
        _, nearest = tree.query([one.centre for one in own.values()], _NEIGHBOURS, 0, 2, reach)
        for (i, footprint), near in zip(own.items(), nearest, strict=True):
            if any(_overlap(footprint, others[j]) for j in near if j < len(others)):
                scenes[i] = replace(scenes[i], split=BUFFER)
    return scenes


def _overlap(one: Footprint, other: Footprint) -> bool:
    distance = np.linalg.norm(np.subtract(one.centre, other.centre))
    if one.crs != other.crs:
        return bool(distance < (1 - _SLIVER) * (one.side + other.side) / 2)
    a, b = one.bounds, other.bounds
    return all(
        min(a[axis + 2], b[axis + 2]) - max(a[axis], b[axis]) > _SLIVER * (a[axis + 2] - a[axis])
        for axis in (0, 1)
    )
