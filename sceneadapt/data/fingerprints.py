"""Finding copies of an image that were saved again, resized, mirrored or turned.

A fingerprint holds the signs of the lowest 16 x 16 cosine frequencies of the grey image. Saving
again flips a few of them, where two different images differ in about half. Mirroring negates every
other row or column of them, and turning also transposes them.
"""

import math
from collections.abc import Iterator, Sequence

import cv2
import numpy as np

BYTES = 32
_SIDE, _KEPT = 64, 16
_MOST_DIFFERENT = 32  # Bits of the 256.
_LOOKUPS = 16  # Each finds a pair that agrees in one random choice of bits.
_CROWD = 4  # Of images that agree in those bits, the first few stand for all.
_ODD = np.arange(_KEPT) % 2 == 1


def fingerprint(grey: np.ndarray) -> bytes:
    """Return the fingerprint of `[height, width]`, or none if it has too little detail."""
    small = cv2.resize(grey, (_SIDE, _SIDE), interpolation=cv2.INTER_AREA).astype(np.float32)
    waves = cv2.dct(small - small.mean())[:_KEPT, :_KEPT]
    sizes = np.abs(waves)
    if 2 * np.count_nonzero(sizes > 1e-4 * sizes.max()) < sizes.size or not np.ptp(small):
        return b""
    waves[0, 0] = 0
    return np.packbits(waves > 0).tobytes()


def stacked(fingerprints: Sequence[bytes]) -> np.ndarray:
    """Return fingerprints as uint8 `[n, BYTES]`, with zeros for an image that has none."""
    joined = b"".join(one or bytes(BYTES) for one in fingerprints)
    return np.frombuffer(joined, np.uint8).reshape(-1, BYTES)


def find_copies(images: np.ndarray, originals: np.ndarray) -> np.ndarray:
    """Return int `[pairs, 2]`: a row of `images`, and a row of `originals` that it is a copy of.

    Both are from `stacked`. Time and memory grow in step with their length. Where an image has
    many copies, the pairs link them all but do not list every two.
    """
    asking, known = (np.flatnonzero(one.any(axis=1)) for one in (images, originals))
    if not len(asking) or not len(known):
        return np.zeros((0, 2), int)
    originals, views = originals[known], list(_views(images[asking]))
    bits = math.ceil(math.log2(len(known))) + 2
    random, found = np.random.default_rng(0), np.zeros(0, np.int64)
    for _ in range(_LOOKUPS):
        chosen = 1 + random.permutation(8 * BYTES - 1)[:bits]
        keys = _keys(originals, chosen)
        order, counts = np.argsort(keys, kind="stable"), np.bincount(keys, minlength=2**bits)
        starts, pairs = np.cumsum(counts) - counts, [found]
        for view in views:
            keys = _keys(view, chosen)
            for rank in range(_CROWD):
                rows = np.flatnonzero(counts[keys] > rank)
                others = order[starts[keys[rows]] + rank]
                differing = view[rows].view(np.uint64) ^ originals[others].view(np.uint64)
                near = np.bitwise_count(differing).sum(axis=1) <= _MOST_DIFFERENT
                pairs.append(rows[near] * len(known) + others[near])
        found = np.unique(np.concatenate(pairs))
    return np.column_stack([asking[found // len(known)], known[found % len(known)]])


def _views(fingerprints: np.ndarray) -> Iterator[np.ndarray]:
    signs = np.unpackbits(fingerprints, axis=1).reshape(-1, _KEPT, _KEPT)
    for packed in (fingerprints, np.packbits(signs.swapaxes(1, 2).reshape(len(signs), -1), axis=1)):
        for rows, columns in ((False, False), (True, False), (False, True), (True, True)):
            yield packed ^ np.packbits((_ODD[:, None] & rows) ^ (_ODD & columns))


def _keys(fingerprints: np.ndarray, bits: np.ndarray) -> np.ndarray:
    keys = np.zeros(len(fingerprints), np.int32)
    for bit in bits.tolist():
        keys = keys << 1 | fingerprints[:, bit // 8] >> 7 - bit % 8 & 1
    return keys
