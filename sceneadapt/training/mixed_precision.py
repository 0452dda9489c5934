"""The copy of a model that gradient descent works on: on every device, in the chosen precision.

The network itself stays float32 and in one place, so whatever is saved or exported is too.
"""

from collections.abc import Collection

import keras
import tensorflow as tf
from keras import layers

from sceneadapt.spec.recipe import Recipe
from sceneadapt.training.kernels import fused_kind

_FEWEST_FOR_STATISTICS = 16  # With fewer images on a device, BatchNorm pools them all.
_AMPERE = (8, 0)  # The first GPUs that compute in bfloat16.


def choose_precision(wanted: str, device: str) -> str:
    """Return `float32`, `bfloat16` or `float16`, settling `auto` by the hardware."""
    if wanted != "auto" or device == "cpu":
        return "float32" if wanted == "auto" else wanted
    details = map(tf.config.experimental.get_device_details, tf.config.get_visible_devices("GPU"))
    recent = all(one.get("compute_capability", (0, 0)) >= _AMPERE for one in details)
    return "bfloat16" if recent else "float16"


def working_copy(
    model: keras.Model, recipe: Recipe, precision: str, device: str, replicas: int
) -> keras.Model:
    """Return a model with `model`'s layers and weights. Call this in the strategy's scope."""
    logits = {tensor._keras_history.operation.name for tensor in model.outputs}
    pooled = replicas > 1 and recipe.batch_size < _FEWEST_FOR_STATISTICS * replicas

    def copy(layer: layers.Layer) -> layers.Layer:
        config = layer.get_config()
        if precision != "float32" and not _needs_float32(layer, logits):
            config["dtype"] = f"mixed_{precision}"
        if isinstance(layer, layers.DepthwiseConv2D):
            # Pretrained depthwise filters gain nothing from their gradient, which is slow.
            config["trainable"] = not recipe.pretrained
        if isinstance(layer, layers.BatchNormalization) and pooled:
            return type(layer).from_config(config | {"synchronized": True})
        # Random weights take long to draw, and are about to be replaced.
        config |= {key: "zeros" for key in config if key.endswith("_initializer")}
        fuse = device == "cpu" and precision == "float32"
        return (fused_kind(layer) if fuse else type(layer)).from_config(config)

    copied = keras.models.clone_model(model, clone_function=copy)
    copied.set_weights(model.get_weights())
    return copied


def _needs_float32(layer: layers.Layer, logits: Collection[str]) -> bool:
    # Until they are normalised, 16-bit pixels overflow float16 and lose digits in bfloat16.
    return layer.name in logits or isinstance(layer, layers.Rescaling | layers.Resizing)
