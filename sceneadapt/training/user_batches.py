"""Batches of scenes for the user's own `model.fit`."""

from collections.abc import Sequence

import keras
import numpy as np
import tensorflow as tf

from sceneadapt.core.pixels import Pixels, Reading
from sceneadapt.core.recipe import Recipe
from sceneadapt.core.spec import PIXELS, Spec
from sceneadapt.core.workers import in_parallel
from sceneadapt.data.images import read_image
from sceneadapt.data.preparation import Prepared
from sceneadapt.data.scaling import learn_pixels
from sceneadapt.data.scenes import TRAIN
from sceneadapt.errors import DataError, SettingError
from sceneadapt.evaluation.scoring import class_indices
from sceneadapt.training.pipeline import Source, batches, make_targets


def scene_batches(
    data: Prepared, model: keras.Model, split: str, batch_size: int, seed: int, reading: Reading
) -> tf.data.Dataset:
    """Return `(pixels, targets, weights)` in the shape of `model`'s input and outputs."""
    scenes = data.split(split)
    if not scenes:
        raise DataError(f"This data has no {split} split.")
    pixels, classes, tables = _expectations(data, model, reading)
    reading.require_fit(pixels)
    # Here a misfit is a clear error; in tf.data it is not.
    read_image(scenes[0], pixels, reading)
    training = split == TRAIN

    def read(rows: np.ndarray, _: np.ndarray) -> dict[str, np.ndarray]:
        return {
            PIXELS: np.stack(
                list(in_parallel(lambda row: read_image(scenes[row], pixels, reading), rows))
            )
        }

    found = batches(
        Source({PIXELS: pixels.shape}, read, [PIXELS]),
        make_targets(tables, class_indices(scenes, classes), balance=training),
        batch_size,
        seed=seed if training else None,
        augment=training,
    )
    if isinstance(model.output, dict):
        return found.map(lambda inputs, labels, weights: (inputs[PIXELS], labels, weights))
    return found.map(lambda *parts: tuple(tf.nest.flatten(parts)))


def _expectations(
    data: Prepared, model: keras.Model, reading: Reading
) -> tuple[Pixels, Sequence[str], dict[str, list[int]]]:
    """Return a model's input, its classes, and each output's label table."""
    spec: Spec | None = getattr(model, "spec", None)
    if spec and not getattr(model, "numbered", False):
        return spec.pixels, spec.classes, {exit.name: spec.label_table(exit) for exit in spec.exits}
    # A model that does not name its classes takes the data's, in sorted order.
    outputs = model.output if isinstance(model.output, dict) else {"output": model.outputs[0]}
    _, height, width, bands = model.inputs[0].shape
    if not height or height != width:
        raise SettingError(f"The model takes {height} x {width} px, but must take a fixed square.")
    pixels = (
        spec.pixels
        if spec
        else learn_pixels(
            data.survey,
            data.split(TRAIN),
            height,
            Recipe(bands=reading.bands, nodata=reading.nodata),
        )
    )
    for output in outputs.values():
        if (output.shape[-1], bands) != (len(data.classes), len(pixels.bands)):
            raise DataError(
                f"The model has {output.shape[-1]} classes and {bands} bands, but the data has "
                f"{len(data.classes)} and {len(pixels.bands)}. Build it to match."
            )
    return pixels, data.classes, {name: list(range(len(data.classes))) for name in outputs}
