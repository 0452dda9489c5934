"""Dividing scenes between training, validation and test."""

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Iterator, Sequence
from dataclasses import replace

import numpy as np

from sceneadapt.data.blocks import clear_overlaps, find_blocks
from sceneadapt.data.copies import connected
from sceneadapt.data.scenes import (
    BUFFER,
    NO_FOLD,
    SPLITS,
    TEST,
    TRAIN,
    VALIDATION,
    Scene,
    class_names,
)
from sceneadapt.errors import DataError, listed, warn

Unit = list[int]  # Scenes that must share a split.


class _Strata:
    """What units are dealt by: their scenes' labels, where having none counts as one.

    With several labels an image, the rarest decide, as in iterative stratification (Sechidis et
    al., 2011). The common ones even out by themselves.
    """

    def __init__(self, scenes: Sequence[Scene], units: Sequence[Unit]) -> None:
        self.counts = [_count_labels(scenes[i] for i in unit) for unit in units]
        self.totals, self._sizes = _count_labels(scenes), list(map(len, units))
        several = any(scene.multilabel for scene in scenes)
        power, self._lack = (3, -1) if several else (0, 0)  # To lack a label then weighs extra.
        self._weights = {name: total**-power for name, total in self.totals.items()}

    def order(self, seed: int) -> list[int]:
        """Return the units, hardest to place first: rare, then large, then by chance."""
        order = np.random.default_rng(seed).permutation(len(self.counts)).tolist()
        rarity = [self._weights[self.rarest(unit)[0]] for unit in range(len(order))]
        return sorted(order, key=lambda unit: (-rarity[unit], -self._sizes[unit]))

    def rarest(self, unit: int) -> list[str]:
        """Return the labels that count most in a unit. With one label an image, that is all."""
        most = max(map(self._weights.__getitem__, self.counts[unit]))
        return [name for name in self.counts[unit] if self._weights[name] == most]

    def fullness(self, unit: int, held: Counter[str]) -> float:
        """Return how much of a unit's classes a split or a fold already holds."""
        own = self.counts[unit].items()
        return sum((held[name] or self._lack) * n * self._weights[name] for name, n in own)


def _count_labels(scenes: Iterable[Scene]) -> Counter[str]:
    return Counter(name for scene in scenes for name in scene.labels or ("",))


def complete_splits(
    scenes: Sequence[Scene],
    copies: Sequence[int],
    shares: Sequence[float],
    seed: int,
    earlier: Sequence[str] | None = None,
) -> list[Scene]:
    """Give every surveyed scene a split, keeping those that the user gave.

    Scenes without one are dealt, class by class, to training and to whichever other splits the
    user left empty. Validation comes out of training if it would otherwise be empty. A group,
    copies of one image, and a block of georeferenced scenes without a group are dealt as one.

    Args:
        scenes: With their digests and footprints.
        copies: A number for each that only its copies share.
        shares: The weights of train, validation and test.
        seed: Decides the deal.
        earlier: Each scene's split in a model that training starts from. It is dealt to the same
            one again, so that none that the model learned from becomes a test image.
    """
    given = {scene.split for scene in scenes}
    wanted = {
        TRAIN: shares[0],
        VALIDATION: 0 if VALIDATION in given else shares[1],
        TEST: 0 if given - {""} else shares[2],
    }
    wanted = {split: share for split, share in wanted.items() if share}
    free = {""} if VALIDATION in given else {"", TRAIN}
    splits = [scene.split for scene in scenes]
    loose = [split in free for split in splits]
    # Scenes that an earlier model placed stay where they were, whatever lies beside them.
    blocked = [
        i
        for i, s in enumerate(scenes)
        if loose[i] and not s.group and not (earlier and earlier[i] in wanted)
    ]
    found = find_blocks([scenes[i] for i in blocked])
    blocks = {i: block for i, block in zip(blocked, found, strict=True) if block}
    units, pinned = [], []
    for unit in _units(scenes, copies, blocks):
        _require_one_split_a_group([scenes[i] for i in unit])
        if fixed := [splits[i] for i in unit if not loose[i]]:
            for i in unit:
                splits[i] = splits[i] or fixed[0]
        else:
            units.append(unit)
            before = {earlier[i] for i in unit} if earlier else set()
            pinned.append(next((split for split in wanted if split in before), None))
    dealt = _deal(_Strata(scenes, units), pinned, wanted, seed)
    for unit, split in zip(units, dealt, strict=True):
        for i in unit:
            splits[i] = split
    if TEST in wanted and TEST not in splits and VALIDATION in splits:
        warn(f"There is no test split. {_too_few(len(units))}")
    scenes = [
        s if s.split == split else replace(s, split=split)
        for s, split in zip(scenes, splits, strict=True)
    ]
    return clear_overlaps(scenes, [i in blocks for i in range(len(scenes))]) if blocks else scenes


def deal_folds(
    scenes: Sequence[Scene], copies: Sequence[int], free: Sequence[bool], count: int, seed: int
) -> list[int]:
    """Return a fold for each scene, class by class, keeping together what a split would.

    A scene gets `NO_FOLD` if it is not `free`, or if its class could not be learned without it.
    """
    ungrouped = [i for i, scene in enumerate(scenes) if not scene.group]
    found = find_blocks([scenes[i] for i in ungrouped])
    blocks = {i: block for i, block in zip(ungrouped, found, strict=True) if block}
    units = [unit for unit in _units(scenes, copies, blocks) if all(free[i] for i in unit)]
    folds, strata = [NO_FOLD] * len(scenes), _Strata(scenes, units)
    held: list[Counter[str]] = [Counter() for _ in range(count)]
    for unit in strata.order(seed):
        counts = strata.counts[unit]
        fullness = [
            (strata.fullness(unit, one), one.total(), fold)
            for fold, one in enumerate(held)
            if all(one[name] + n < strata.totals[name] for name, n in counts.items())
        ]
        if fullness:
            *_, fold = min(fullness)
            held[fold].update(counts)
            for i in units[unit]:
                folds[i] = fold
    return folds


def _units(
    scenes: Sequence[Scene], copies: Sequence[int], blocks: dict[int, tuple[int, ...]]
) -> list[Unit]:
    """Return the sets of scenes that must share a split, in an order that ignores their paths."""

    def links() -> Iterator[tuple[int, int]]:
        first: dict[Hashable, int] = {}
        for i, scene in enumerate(scenes):
            # Every area may have a blank tile, and those must not tie all the areas into one.
            tied = not (scene.blank and (scene.group or i in blocks))
            shape = None if scene.shape is None else ("shape", scene.shape)
            for key in (copies[i] if tied else None, scene.group or blocks.get(i), shape):
                if key is not None:
                    yield i, first.setdefault(key, i)

    numbers, units = connected(len(scenes), links()), defaultdict(list)
    for i in sorted(range(len(scenes)), key=lambda i: scenes[i].digest):
        units[numbers[i]].append(i)
    return list(units.values())


def _require_one_split_a_group(unit: Sequence[Scene]) -> None:
    splits: dict[str, str] = {}
    for scene in (scene for scene in unit if scene.group and scene.split):
        if splits.setdefault(scene.group, scene.split) != scene.split:
            raise DataError(
                f"The group {scene.group!r} has scenes in both {splits[scene.group]} and "
                f"{scene.split}. Keep a group in one split, or drop the split or the group column."
            )


def _deal(
    strata: _Strata, pinned: list[str | None], shares: dict[str, float], seed: int
) -> list[str]:
    """Return a split for each unit: pinned ones first, and then each to the split that is furthest
    below its share of the unit's classes."""
    order = sorted(strata.order(seed), key=lambda unit: pinned[unit] is None)
    dealt = [TRAIN] * len(order)
    held: dict[str, Counter[str]] = {split: Counter() for split in SPLITS}
    left = strata.totals.copy()
    for unit in order:
        left.subtract(counts := strata.counts[unit])
        needed = [*strata.rarest(unit), *(name for name in counts if not left[name])]
        if split := pinned[unit]:
            dealt[unit] = split
        elif all(held[TRAIN][name] for name in needed):  # Otherwise training needs it.
            fullness = {
                split: strata.fullness(unit, held[split]) / share for split, share in shares.items()
            }
            dealt[unit] = min(fullness, key=fullness.__getitem__)
        held[dealt[unit]].update(counts)
    # With few units, a split may have got none while training has some that it can spare.
    for split in (split for split in shares if not held[split]):
        for unit in reversed(order):
            counts = strata.counts[unit]
            spare = all(held[TRAIN][name] > count for name, count in counts.items())
            if pinned[unit] is None and (
                spare if dealt[unit] == TRAIN else dealt.count(dealt[unit]) > 1
            ):
                held[dealt[unit]].subtract(counts)
                dealt[unit] = split
                break
    return dealt


def _too_few(units: int | None = None) -> str:
    count = f"There are only {units} such sets, and training" if units else "Training"
    return (
        "Copies of an image, scenes of one group and georeferenced scenes of one place stay "
        f"together. {count} needs some of every class. Add images from other groups or places, or "
        "give the splits in a manifest."
    )


def require_trainable(scenes: Sequence[Scene]) -> None:
    """Refuse split scenes that no model could be trained and calibrated on."""
    trained = class_names(scene for scene in scenes if scene.split == TRAIN)
    if untrained := set(class_names(scenes)) - set(trained):
        overlap = " that lie clear of the other splits" * any(s.split == BUFFER for s in scenes)
        raise DataError(
            f"The training split has no images of {listed(sorted(untrained))}{overlap}. "
            "Add some, or remove those classes."
        )
    if all(scene.fold == NO_FOLD for scene in scenes):
        raise DataError(
            f"There are too few distinct images to set any aside for validation. {_too_few()} "
            "Twenty or more a class make a useful model."
        )
