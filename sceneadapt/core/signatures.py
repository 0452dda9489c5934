"""What a SavedModel and its clients agree on."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from sceneadapt.core.pixels import Pixels
from sceneadapt.core.spec import PIXELS, Spec

IMAGE_BYTES, ANYTHING = "image_bytes", "anything"
# By the name of its one input.
SIGNATURES = {IMAGE_BYTES: "serving_default", PIXELS: "serving_pixels", ANYTHING: "serving_spec"}
UNREADABLE = "unreadable"  # The `exit` of an image that could not be decoded.
SERVER_BATCH = 32  # The most images in one request to a server that batches.


def takes_encoded(pixels: Pixels) -> bool:
    """Whether a format that TensorFlow decodes can hold this model's images."""
    return pixels.source_bands == 3 and pixels.dtype in ("uint8", "uint16")


def with_source_bands(images: np.ndarray, pixels: Pixels) -> np.ndarray:
    """Return `[n, *pixels.shape]` as `serving_pixels` takes it: bands that it drops are zero."""
    full = np.zeros((*images.shape[:-1], pixels.source_bands), images.dtype)
    full[..., np.subtract(pixels.bands, 1)] = images
    return full


def read_answers(spec: Spec, outputs: Mapping[str, Any]) -> tuple[np.ndarray, np.ndarray]:
    """Return a signature's outputs as `run_chain` gives them, with -1 for an unreadable image.

    Raises:
        ValueError: They are not the outputs of a model with this spec.
    """
    exits = np.array(
        [
            -1 if name in (UNREADABLE, "") else spec.exit_names.index(name)
            for name in outputs["exit"]
        ]
    )
    probabilities = np.array(outputs["probabilities"], np.float32)
    if probabilities.shape != (len(exits), len(spec.classes)):
        raise ValueError("the probabilities are of other classes")
    for row, label, exit in zip(probabilities, outputs["label"], exits, strict=True):
        if exit >= 0 and row[spec.classes.index(label)] < row.max():
            raise ValueError("a label is not the likeliest class")
    return probabilities, exits.astype(np.int8)
