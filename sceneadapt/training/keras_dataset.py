"""Batches of scenes for the user's own `model.fit`."""

from collections.abc import Sequence

import keras
import numpy as np
import tensorflow as tf

from sceneadapt.data.preparation import Prepared
from sceneadapt.data.reader import read_image
from sceneadapt.data.scenes import TRAIN
from sceneadapt.data.statistics import learn_input_spec
from sceneadapt.errors import DataError, SettingError
from sceneadapt.parallel import in_parallel
from sceneadapt.spec.inputs import InputSpec, Reading
from sceneadapt.spec.model import PIXELS, Spec
from sceneadapt.spec.recipe import Recipe
from sceneadapt.task import task_of
from sceneadapt.training.pipeline import Source, batches, finished


def scene_batches(
    data: Prepared, model: keras.Model, split: str, batch_size: int, seed: int, reading: Reading
) -> tf.data.Dataset:
    """Return `(input_spec, targets, weights)` in the shape of `model`'s input and outputs."""
    scenes = data.split(split)
    if not scenes:
        raise DataError(f"This data has no {split} split.")
    input_spec, classes, tables = _expectations(data, model, reading)
    reading.require_fit(input_spec)
    # Here a misfit is a clear error; in tf.data it is not.
    read_image(scenes[0], input_spec, reading)
    training = split == TRAIN
    task = task_of(model.spec) if hasattr(model, "spec") else data.task

    def read(rows: np.ndarray, _: np.ndarray) -> dict[str, np.ndarray]:
        return {
            PIXELS: np.stack(
                list(in_parallel(lambda row: read_image(scenes[row], input_spec, reading), rows))
            )
        }

    found = batches(
        Source({PIXELS: (input_spec.shape, input_spec.array_dtype)}, read, [PIXELS]),
        task.targets(tables, task.truth(scenes, classes), balance=training),
        batch_size,
        seed=seed if training else None,
        augment=training,
    ).map(lambda inputs, *rest: (finished(inputs), *rest))
    if isinstance(model.output, dict):
        return found.map(lambda inputs, labels, weights: (inputs[PIXELS], labels, weights))
    return found.map(lambda *parts: tuple(tf.nest.flatten(parts)))


def _expectations(
    data: Prepared, model: keras.Model, reading: Reading
) -> tuple[InputSpec, Sequence[str], dict[str, list[int]]]:
    """Return a model's input, its classes, and each output's label table."""
    spec: Spec | None = getattr(model, "spec", None)
    if spec and not getattr(model, "numbered", False):
        return spec.input, spec.classes, {exit.name: spec.label_table(exit) for exit in spec.exits}
    # A model that does not name its classes takes the data's, in sorted order.
    outputs = model.output if isinstance(model.output, dict) else {"output": model.outputs[0]}
    _, height, width, bands = model.inputs[0].shape
    if not height or height != width:
        raise SettingError(f"The model takes {height} x {width} px, but must take a fixed square.")
    input_spec = (
        spec.input
        if spec
        else learn_input_spec(
            data.survey,
            data.split(TRAIN),
            height,
            Recipe(bands=reading.bands, nodata=reading.nodata),
        )
    )
    for output in outputs.values():
        if (output.shape[-1], bands) != (len(data.classes), len(input_spec.bands)):
            raise DataError(
                f"The model has {output.shape[-1]} classes and {bands} bands, but the data has "
                f"{len(data.classes)} and {len(input_spec.bands)}. Build it to match."
            )
    return input_spec, data.classes, {name: list(range(len(data.classes))) for name in outputs}
