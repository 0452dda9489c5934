"""What a SavedModel and its clients agree on."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from sceneadapt.policy.chain import Answers
from sceneadapt.spec.inputs import InputSpec
from sceneadapt.spec.model import PIXELS, Spec
from sceneadapt.spec.predictions import STATUSES, UNKNOWN

IMAGE_BYTES, ANYTHING = "image_bytes", "anything"
# By the name of its one input.
SIGNATURES = {IMAGE_BYTES: "serving_default", PIXELS: "serving_pixels", ANYTHING: "serving_spec"}
UNREADABLE = "unreadable"  # The `exit` of an image that could not be decoded.
SERVER_BATCH = 32  # The images that a server runs together, and that the client sends at once.


def takes_encoded(input_spec: InputSpec) -> bool:
    """Whether a format that TensorFlow decodes can hold this model's images."""
    return input_spec.source_bands == 3 and input_spec.dtype in ("uint8", "uint16")


def with_source_bands(images: np.ndarray, input_spec: InputSpec) -> np.ndarray:
    """Return `[n, *input_spec.shape]` as `serving_pixels` takes it, with unused bands zero."""
    full = np.zeros((*images.shape[:-1], input_spec.source_bands), images.dtype)
    full[..., np.subtract(input_spec.bands, 1)] = images
    return full


def read_answers(spec: Spec, outputs: Mapping[str, Any]) -> Answers:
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
    # Exports of version 0.1 have only a label, and call nothing unknown.
    for row, name in zip(probabilities, outputs.get("nearest", outputs["label"]), strict=True):
        if name and row[spec.classes.index(name)] < row.max():
            raise ValueError("a label is not the likeliest class")
    novelties = np.array(outputs.get("novelty", 0 * exits), np.float32)
    unknown = np.equal(outputs.get("status", [""] * len(exits)), STATUSES[UNKNOWN])
    return Answers(exits, probabilities, novelties, unknown)
