"""Dividing scenes between training, validation and test."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from sceneadapt.data.scenes import SPLITS, TEST, TRAIN, VALIDATION, Scene, class_names
from sceneadapt.errors import DataError, listed


def complete_splits(
    scenes: Sequence[Scene],
    shares: Sequence[float],
    seed: int,
    earlier: Mapping[str, set[int]] | None = None,
) -> list[Scene]:
    """Give every surveyed scene a split, keeping those that the user gave.

    Scenes without one are dealt, class by class, to training and to whichever other splits the
    user left empty. Validation comes out of training if it would otherwise be empty. A group, and
    copies of one image, are dealt as one.

    Args:
        scenes: With their digests.
        shares: The weights of train, validation and test.
        seed: Decides the deal.
        earlier: The digests in each split of a model that training starts from. Those images are
            dealt to the same split again, so that none it learned from becomes a test image.
    """
    given = {scene.split for scene in scenes}
    wanted = {
        TRAIN: shares[0],
        VALIDATION: 0 if VALIDATION in given else shares[1],
        TEST: 0 if given - {""} else shares[2],
    }
    free = {""} if VALIDATION in given else {"", TRAIN}
    classes = {name: index for index, name in enumerate(class_names(scenes))}
    splits = [scene.split for scene in scenes]
    units = []
    for unit in _units(scenes):
        _require_one_split_a_group([scenes[i] for i in unit])
        loose = [i for i in unit if splits[i] in free]
        if fixed := [splits[i] for i in unit if splits[i] not in free]:
            for i in loose:
                splits[i] = splits[i] or fixed[0]
        else:
            units.append(unit)
    counts = [
        np.bincount([classes[scenes[i].label] for i in unit], minlength=len(classes))
        for unit in units
    ]
    homes = {
        digest: SPLITS.index(name)
        for name in reversed(SPLITS)
        if earlier and wanted[name]
        for digest in earlier[name]
    }
    pinned = [
        min((homes[scenes[i].digest] for i in unit if scenes[i].digest in homes), default=None)
        for unit in units
    ]
    dealt = _deal(counts, pinned, np.array(list(wanted.values())), seed)
    for unit, split in zip(units, dealt, strict=True):
        for i in unit:
            splits[i] = SPLITS[split]
    return [replace(scene, split=split) for scene, split in zip(scenes, splits, strict=True)]


def _units(scenes: Sequence[Scene]) -> list[list[int]]:
    """Return the sets of scenes joined by a group or a digest, in an order that ignores paths."""
    parent = list(range(len(scenes)))

    def root(i: int) -> int:
        while parent[i] != i:
            parent[i] = parent[parent[i]]
            i = parent[i]
        return i

    first: dict[object, int] = {}
    for i, scene in enumerate(scenes):
        # Every scene may have a blank tile, and those must not tie all the groups into one.
        digest = 0 if scene.blank and scene.group else scene.digest
        for key in filter(None, (digest, scene.group)):
            parent[root(i)] = root(first.setdefault(key, i))
    units = defaultdict(list)
    for i in sorted(range(len(scenes)), key=lambda i: scenes[i].digest):
        units[root(i)].append(i)
    return list(units.values())


def _require_one_split_a_group(unit: Sequence[Scene]) -> None:
    splits: dict[str, str] = {}
    for scene in unit:
        if (
            scene.group
            and scene.split
            and splits.setdefault(scene.group, scene.split) != scene.split
        ):
            raise DataError(
                f"The group {scene.group!r} has scenes in both {splits[scene.group]} and "
                f"{scene.split}. Keep a group in one split, or drop the split or the group column."
            )


def _deal(
    counts: list[np.ndarray], pinned: list[int | None], shares: np.ndarray, seed: int
) -> list[int]:
    """Return a split for each unit, given its count in each class: pinned units, then large
    ones, each to the split that is furthest below its share of the unit's classes."""
    order = np.random.default_rng(seed).permutation(len(counts))
    dealt = [0] * len(counts)
    if not counts:
        return dealt
    held = np.zeros((len(shares), len(counts[0])))
    open_splits = np.flatnonzero(shares)
    for unit in sorted(order, key=lambda unit: (pinned[unit] is None, -counts[unit].sum())):
        fullness = held[open_splits] @ (counts[unit] / counts[unit].sum()) / shares[open_splits]
        if pinned[unit] is not None:
            dealt[unit] = pinned[unit]
        elif held[0, counts[unit] > 0].all():  # Otherwise training needs it for a class it lacks.
            dealt[unit] = int(open_splits[fullness.argmin()])
        held[dealt[unit]] += counts[unit]
    return dealt


def require_trainable(scenes: Sequence[Scene]) -> None:
    """Refuse split scenes that no model could be trained and calibrated on."""
    if untrained := set(class_names(scenes)) - {s.label for s in scenes if s.split == TRAIN}:
        raise DataError(
            f"The training split has no images of {listed(sorted(untrained))}. "
            "Add some, or remove those classes."
        )
    if not any(scene.split == VALIDATION for scene in scenes):
        raise DataError(
            "There are too few distinct images or groups to set any aside for validation. "
            "Give each class at least two; twenty or more make a useful model."
        )
