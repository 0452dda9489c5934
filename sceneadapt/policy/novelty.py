"""Novelty: how unlike the training images an image is, as one exit sees it.

An exit's graph gives a descriptor of each image: some vectors, then one or two sets of logits. No
one score of those finds every kind of stranger, so several are blended. All is written over `xp`,
which is `numpy` on the host and `keras.ops` inside an exported graph.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from types import ModuleType
from typing import Any, NamedTuple

import numpy as np

FEATURES, MOMENTS, BANDS = VECTORS = ("features", "moments", "bands")  # In a descriptor's order.
# Each alarm weighs some scores, and has a margin. The novelty is the highest alarm less its margin.
_ALARMS = (
    # Ground of another class is a little strange in every way.
    (0.0, {FEATURES: 0.9, "angle": 0.4, MOMENTS: 0.45, BANDS: 0.6, "logits": 0.75}),
    # Another sensor, a flat colour or noise may show in only one.
    (1.5, {MOMENTS: 1.0}),
    (1.5, {BANDS: 1.0}),
    (1.0, {"grain": 1.0, MOMENTS: 0.25}),
)
_TINY = 1e-6


class Distance(NamedTuple):
    """A Mahalanobis distance to the nearest class, whose covariance is round but for a few axes.

    Attributes:
        centre: `[d]`, the mean training vector.
        gain: `[d]`, which gives the centred vector a variance of one off those axes.
        axes: `[d, rank]`, each as long as the root of the share of its variance to take out.
        kernel: `[d, classes]`, for the whitened product with each class's mean.
        lengths: `[classes]`, the whitened length of those means.
    """

    centre: np.ndarray
    gain: np.ndarray
    axes: np.ndarray
    kernel: np.ndarray
    lengths: np.ndarray

    def scores(self, vectors: Any, xp: ModuleType = np) -> list[Any]:
        """Return the log of the squared distance and minus the cosine, each as `[n, 1]`."""
        centred = (vectors - self.centre) * self.gain
        power = _power(centred, xp) - _power(xp.matmul(centred, self.axes), xp)
        products = xp.matmul(centred, self.kernel)
        nearest = power - _largest(products * 2.0 - self.lengths**2, xp)
        cosine = _largest(products * (1 / self.lengths), xp) / xp.sqrt(xp.maximum(power, _TINY))
        return [xp.log(xp.maximum(nearest, _TINY)), cosine * -1.0]


def _power(vectors: Any, xp: ModuleType) -> Any:
    return xp.mean(vectors * vectors, axis=1, keepdims=True) * float(vectors.shape[1])


def _largest(values: Any, xp: ModuleType) -> Any:
    return xp.max(values, axis=1, keepdims=True)


def vector_scores(
    distances: Mapping[str, Distance], vectors: Mapping[str, Any], xp: ModuleType = np
) -> list[Any]:
    """Return the features' angle, the grain, and each vector's distance, each as `[n, 1]`.

    Grain is the log of roughness over structure, which are the last two fifths of `BANDS`.
    """
    found = {kind: distance.scores(vectors[kind], xp) for kind, distance in distances.items()}
    bands = vectors[BANDS].shape[1] // 5
    weights = np.repeat(np.array([0, 0, 0, 1, -1], "float32") / bands, bands)
    grain = xp.matmul(vectors[BANDS], weights[:, None])
    return [found[FEATURES][1], grain, *(far for far, _ in found.values())]


def logit_score(logits: Any, xp: ModuleType = np) -> Any:
    """Return minus the lead of the largest logit over their mean, as `[n, 1]`."""
    return xp.mean(logits, axis=1, keepdims=True) - _largest(logits, xp)


@dataclass(frozen=True)
class Detector:
    """Turns one exit's descriptors into novelties.

    Among familiar images the median novelty is 0 and a tenth lie above 1, at every exit.

    Attributes:
        distances: For each vector that the descriptor has.
        kernel: `[scores, alarms]`. The novelty is the largest of these linear maps of the scores.
        bias: `[alarms]`.
    """

    distances: Mapping[str, Distance]
    kernel: np.ndarray
    bias: np.ndarray

    @classmethod
    def calibrated(cls, distances: Mapping[str, Distance], scores: np.ndarray) -> "Detector":
        """Return the detector for these `[images, scores]` of held-out familiar images."""
        names = ["angle", "grain", *distances]
        names += ["logits"] * (scores.shape[1] - len(names))
        alarms = [(margin, [own.get(name, 0) for name in names]) for margin, own in _ALARMS]
        margins, weights = zip(*(alarm for alarm in alarms if any(alarm[1])), strict=True)
        kernel = np.transpose(weights * _standardising(scores)[0])
        gain, bias = _standardising(scores @ kernel)
        kernel, bias = kernel * gain, bias - margins
        gain, shift = _standardising((scores @ kernel + bias).max(axis=1))
        return cls(
            distances, (kernel * gain).astype("float32"), (bias * gain + shift).astype("float32")
        )

    def blend(self, scores: Any, xp: ModuleType = np) -> Any:
        """Return the novelty of `[n, scores]`, as `[n, 1]`."""
        return _largest(xp.matmul(scores, self.kernel) + self.bias, xp)

    def vectors(self, descriptors: Any) -> dict[str, Any]:
        """Return the vectors that `[n, d]` descriptors start with, by kind."""
        vectors, start = {}, 0
        for kind, distance in self.distances.items():
            vectors[kind] = descriptors[:, start : start + len(distance.centre)]
            start += len(distance.centre)
        return vectors

    def novelty(self, descriptors: Any, xp: ModuleType = np) -> Any:
        """Return the novelty of an exit's `[n, d]` descriptors, as `[n, 1]`."""
        scores = vector_scores(self.distances, self.vectors(descriptors), xp)
        start = sum(len(distance.centre) for distance in self.distances.values())
        classes = len(self.distances[FEATURES].lengths)
        for first in range(start, descriptors.shape[1], classes):
            scores.append(logit_score(descriptors[:, first : first + classes], xp))
        return self.blend(xp.concatenate(scores, axis=1), xp)


def _standardising(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the gain and the shift that take each column's median to 0 and its top tenth to 1."""
    median, high = np.quantile(values, (0.5, 0.9), axis=0)
    # A handful of images may agree by chance.
    gain = 1 / np.maximum(high - median, 0.01 + 0.5 * values.std(axis=0) + 0.5 / len(values))
    return gain, -median * gain


def to_arrays(detectors: Mapping[str, Detector]) -> dict[str, np.ndarray]:
    """Return each exit's detector as named arrays, to be stored."""
    arrays: dict[str, np.ndarray] = {}
    for exit, detector in detectors.items():
        arrays |= {f"{exit}/kernel": detector.kernel, f"{exit}/bias": detector.bias}
        for name, distance in detector.distances.items():
            arrays |= {f"{exit}/{name}/{key}": one for key, one in distance._asdict().items()}
    return {name: np.ascontiguousarray(array) for name, array in arrays.items()}


def from_arrays(arrays: Mapping[str, np.ndarray], exits: Sequence[str]) -> dict[str, Detector]:
    """Return the detectors that `to_arrays` stored."""
    return {
        exit: Detector(
            {
                name: Distance(*(arrays[f"{exit}/{name}/{key}"] for key in Distance._fields))
                for name in VECTORS
                if f"{exit}/{name}/centre" in arrays
            },
            arrays[f"{exit}/kernel"],
            arrays[f"{exit}/bias"],
        )
        for exit in exits
    }
