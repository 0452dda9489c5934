"""Choosing which images to label next."""

import numpy as np

from sceneadapt.spec.predictions import UNKNOWN, Predictions

_MOST_CANDIDATES = 4000  # Their likeness to one another is held at once.
_WIDTH = 0.25  # Of the kernel, in cosine distance.
_DOUBT = 4  # The power of its doubt by which an image counts.


def doubts(found: Predictions) -> np.ndarray:
    """Return how unsure the model is of each image, from 0 to 1. An unknown image has the most."""
    return np.where(found.status_indices == UNKNOWN, 1, found.task.doubt(found.probabilities))


def most_useful(vectors: np.ndarray, doubt: np.ndarray, count: int) -> list[int]:
    """Return the rows that are each like the most doubtful images that no earlier one is like.

    This is uncertainty herding (Bae et al., 2025). The least sure images alone would be odd ones,
    and much like one another.

    Args:
        vectors: `[n, d]`, of unit length.
        doubt: `[n]`, from `doubts`.
        count: How many to choose.
    """
    # Of a large pool, a sample that favours doubt.
    keys = np.random.default_rng(0).random(len(doubt)) ** (1 / (doubt + 0.02))
    rows = np.sort(np.argsort(-keys)[: max(_MOST_CANDIDATES, 2 * count)])
    some, weights = vectors[rows].astype("float32"), doubt[rows].astype("float32") ** _DOUBT + 1e-6
    gains = np.exp((some @ some.T - 1) / _WIDTH)  # What choosing a row would add to each cover.
    totals, chosen = gains @ weights, []
    for _ in range(min(count, len(rows))):
        chosen.append(best := int(totals.argmax()))
        touched = np.flatnonzero(gains[best])
        after = np.maximum(gains[:, touched] - gains[best, touched], 0)
        totals -= (gains[:, touched] - after) @ weights[touched]
        gains[:, touched], totals[best] = after, -np.inf
    return rows[chosen].tolist()
