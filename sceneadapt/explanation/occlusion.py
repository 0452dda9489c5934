"""Hiding parts of an image, to see how the map and the answer depend on them."""

import zlib
from collections.abc import Sequence

import cv2
import numpy as np

from sceneadapt.explanation.explainer import Explainer
from sceneadapt.spec.explanations import HOTTEST_SHARE, Explanation, find_regions
from sceneadapt.spec.inputs import InputSpec

MOST_REGIONS = 3


def hidden(image: np.ndarray, mask: np.ndarray, input_spec: InputSpec) -> np.ndarray:
    """Return a model's input with the bands' means, which it reads as zero, under `mask`."""
    blank = np.rint(input_spec.mean) if input_spec.dtype == "uint8" else np.array(input_spec.mean)
    return np.where(mask[..., None], blank.astype(image.dtype), image)


def occlude_regions(
    explainer: Explainer, image: np.ndarray, whole: Explanation
) -> list[tuple[np.ndarray, Explanation]]:
    """Hide the map's largest regions, one more each time; return each mask and its result."""
    input_spec = explainer.classifier.spec.input
    regions = find_regions(whole.map, input_spec.size)[:MOST_REGIONS]
    if not regions:
        return []
    masks = np.logical_or.accumulate(regions)
    batch = np.stack([hidden(image, mask, input_spec) for mask in masks])
    return list(zip(masks, explainer.explain(batch, [whole.path] * len(masks)), strict=True))


def confidence_falls(
    explainer: Explainer, images: np.ndarray, explanations: Sequence[Explanation]
) -> np.ndarray:
    """Return `[images, 2]`: the fall in each answer's probability without the hottest fifth of
    its map, and without a random fifth.

    The random fifth is the top of a map of noise with as many cells, so it comes in patches too.
    Scattered pixels would harm a network far more than any patch, and say nothing of the map.
    """
    spec = explainer.classifier.spec
    labels = [spec.classes.index(one.label) for one in explanations]
    before = np.array([one.confidence for one in explanations])
    noise = [
        np.random.default_rng(zlib.crc32(image.tobytes())).random(one.map.shape, np.float32)
        for image, one in zip(images, explanations, strict=True)
    ]
    falls = []
    for maps in ([one.map for one in explanations], noise):
        batch = [
            hidden(image, _hottest(raw, len(image)), spec.input)
            for image, raw in zip(images, maps, strict=True)
        ]
        falls.append(
            before - explainer.answer(np.stack(batch)).probabilities[range(len(labels)), labels]
        )
    return np.column_stack(falls)


def _hottest(raw: np.ndarray, side: int) -> np.ndarray:
    order = cv2.resize(raw, (side, side), interpolation=cv2.INTER_LINEAR).argsort(axis=None)
    mask = np.zeros(side * side, bool)
    mask[order[-round(HOTTEST_SHARE * side * side) :]] = True
    return mask.reshape(side, side)
