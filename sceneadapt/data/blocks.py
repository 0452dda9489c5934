"""Spatial blocks: neighbouring chips look alike, so they must not be split one by one."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from itertools import compress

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
    shapes = [-1 - i if scenes[i].shape is None else scenes[i].shape for i in placed]
    _, members, sizes = np.unique(np.array(shapes), return_inverse=True, return_counts=True)
    # All scenes of one shape go to the block of its middle.
    centres = np.column_stack([np.bincount(members, one) / sizes for one in centres.T])[members]
    chip = np.median([one.side for one in placed.values()])
    for side in _SIDES:
        cells = map(
            tuple, ((centres - centres.min(axis=0)) / (side * chip) + _SLIVER).astype(int).tolist()
        )
        by_class = defaultdict(set)
        for i, cell in zip(placed, cells, strict=True):
            blocks[i] = cell
            for name in scenes[i].labels or ("",):
                by_class[name].add(cell)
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
    scenes = list(scenes)
    pairs = [(VALIDATION, (TEST,)), (TRAIN, (VALIDATION, TEST))]
    # Where the earlier split's scene cannot move, the later one's gives way.
    for split, rivals in (*pairs, (VALIDATION, (TRAIN,)), (TEST, (TRAIN, VALIDATION))):
        others = [s for s in scenes if s.footprint and s.split in rivals]
        own = [i for i, s in enumerate(scenes) if s.footprint and s.split == split and movable[i]]
        for i in compress(own, overlapping([scenes[i] for i in own], others)):
            scenes[i] = replace(scenes[i], split=BUFFER)
    return scenes


def overlapping(scenes: Sequence[Scene], others: Sequence[Scene]) -> list[bool]:
    """Return whether each scene shares ground with any of `others`. All have footprints."""
    from scipy.spatial import KDTree

    if not scenes or not others:
        return [False] * len(scenes)
    if scenes[0].window:  # They are all of one size, in one raster, so this is exact.
        own, theirs = ([s.window.in_tiles for s in one if s.window] for one in (scenes, others))
        return (KDTree(theirs).query(own, p=np.inf)[0] < 1 - 1e-9).tolist()
    prints = [s.footprint for s in scenes if s.footprint]
    known = list({s.footprint for s in others if s.footprint})
    reach = 1.5 * max(one.side for one in (*known, *prints))
    tree = KDTree([one.centre for one in known])
    _, nearest = tree.query([one.centre for one in prints], _NEIGHBOURS, 0, 2, reach)
    return [
        any(_overlap(footprint, known[j]) for j in near if j < len(known))
        for footprint, near in zip(prints, nearest, strict=True)
    ]


def _overlap(one: Footprint, other: Footprint) -> bool:
    distance = np.linalg.norm(np.subtract(one.centre, other.centre))
    if one.crs != other.crs:
        return bool(distance < (1 - _SLIVER) * (one.side + other.side) / 2)
    a, b = one.bounds, other.bounds
    return all(
        min(a[axis + 2], b[axis + 2]) - max(a[axis], b[axis]) > _SLIVER * (a[axis + 2] - a[axis])
        for axis in (0, 1)
    )
