"""Which scenes are copies of one another, or of those that a model has met."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence

import numpy as np

from sceneadapt.data.fingerprints import find_copies, stacked
from sceneadapt.data.scenes import BUFFER, TEST, TRAIN, VALIDATION, Scene

# A run's images: by split their uint64 digests, and under `fingerprints_of(split)` those too.
SplitRecord = Mapping[str, np.ndarray]
GROUND = "ground"  # In a record: the centre and the side of each window that was learned from.
_MOST_LEARNED_FIRST = (TRAIN, VALIDATION, BUFFER, TEST)


def fingerprints_of(split: str) -> str:
    """Return the key of a split's fingerprints in a `SplitRecord`."""
    return f"{split}_fingerprints"


def connected(count: int, links: Iterable[Sequence[int]]) -> list[int]:
    """Return, for each of `count` things, a number that all those linked to it share."""
    parent = list(range(count))

    def root(i: int) -> int:
        while parent[i] != i:
            parent[i] = parent[parent[i]]
            i = parent[i]
        return i

    for first, second in links:
        parent[root(first)] = root(second)
    return [root(i) for i in range(count)]


def number_copies(scenes: Sequence[Scene]) -> list[int]:
    """Return a number for each surveyed scene that only its copies share."""
    first: dict[int, int] = {}
    same = [(i, first.setdefault(scene.digest, i)) for i, scene in enumerate(scenes)]
    prints = stacked([scene.fingerprint for scene in scenes])
    links = (pair for pairs in (same, find_copies(prints, prints)) for pair in pairs)
    return connected(len(scenes), ((a, b) for a, b in links if a != b))


def sets_of_copies(scenes: Sequence[Scene], numbers: Sequence[int]) -> list[list[Scene]]:
    """Return each set of scenes that share a number from `number_copies`."""
    sets = defaultdict(list)
    for scene, number in zip(scenes, numbers, strict=True):
        sets[number].append(scene)
    return [copies for copies in sets.values() if len(copies) > 1]


def record_splits(
    scenes: Sequence[Scene], cross_validated: bool, earlier: SplitRecord | None
) -> SplitRecord:
    """Return the record of a run. All that it or its `--init` model learned counts as training."""
    counts_as = {VALIDATION: TRAIN} if cross_validated else {}
    record = {}
    for split in _MOST_LEARNED_FIRST:
        members = [scene for scene in scenes if counts_as.get(scene.split, scene.split) == split]
        record[split] = np.array([scene.digest for scene in members], np.uint64)
        record[fingerprints_of(split)] = stacked([scene.fingerprint for scene in members])
    learned = (s.footprint for s in scenes if s.window and s.split in (TRAIN, VALIDATION))
    record[GROUND] = np.array([(*one.centre, one.side) for one in learned if one]).reshape(-1, 4)
    if not earlier:
        return record
    record[GROUND] = np.unique(np.vstack([record[GROUND], earlier[GROUND]]), axis=0)
    for split in (TRAIN, VALIDATION):
        new = ~np.isin(earlier[split], np.concatenate([record[TRAIN], record[VALIDATION]]))
        for ours, theirs in ((TRAIN, split), (fingerprints_of(TRAIN), fingerprints_of(split))):
            record[ours] = np.concatenate([record[ours], earlier[theirs][new]])
    return record


def recorded_splits(scenes: Sequence[Scene], record: SplitRecord) -> list[str]:
    """Return the split of a run that each scene or a copy of it was in, or an empty string.

    An image with copies in several splits counts for the one that taught the model most. Any
    other window that lies on ground that it learned from is in the buffer.
    """
    digests = np.array([scene.digest for scene in scenes], np.uint64)
    prints = stacked([scene.fingerprint for scene in scenes])
    splits = np.full(len(scenes), "", object)
    for split in reversed(_MOST_LEARNED_FIRST):
        if split == BUFFER:
            splits[_on_ground(scenes, record[GROUND])] = split
        splits[np.isin(digests, record[split])] = split
        splits[find_copies(prints, record[fingerprints_of(split)])[:, 0]] = split
    return splits.tolist()


def _on_ground(scenes: Sequence[Scene], ground: np.ndarray) -> np.ndarray:
    """Return the rows of the windows whose centres lie within a side of a recorded one's."""
    placed = {i: s.footprint for i, s in enumerate(scenes) if s.window and s.footprint}
    if not placed or not len(ground):
        return np.zeros(0, int)
    from scipy.spatial import KDTree

    distances, nearest = KDTree(ground[:, :3]).query([one.centre for one in placed.values()])
    reach = 0.95 * (ground[nearest, 3] + [one.side for one in placed.values()]) / 2
    return np.array(list(placed))[distances < reach]
