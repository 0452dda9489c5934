"""Heads: from a stage's output to the features that an exit's linear layer reads."""

import keras
from keras import KerasTensor, layers, ops

from sceneadapt.models.backbones.blocks import Block, LayerFactory, chain
from sceneadapt.spec.model import Head

# A row a head: how the map becomes a vector, the hidden layers' widths, activation and dropout.
_HEADS: dict[Head, tuple[str, tuple[int, ...], str, float]] = {
    "linear": ("average", (), "", 0),
    "evidence": ("average", (), "", 0),
    "mobilenet": ("average", (1280,), "hard_silu", 0),
    "googlenet": ("average", (), "", 0.4),
    "pooled": ("average", (1024,), "relu", 0),
    "flat": ("flatten", (1024,), "relu", 0.5),
    "vgg": ("flatten", (4096, 4096), "relu", 0.5),
    "lenet": ("flatten", (120, 84), "relu", 0),
}


def flattens(head: Head) -> bool:
    """Whether the head is tied to one size of map."""
    return _HEADS[head][0] == "flatten"


def pooling(head: Head) -> Block:
    """Return the weightless block that makes a vector of a map."""
    return layers.Flatten() if flattens(head) else layers.GlobalAveragePooling2D()


def hidden_layers(head: Head, factory: LayerFactory) -> list[Block]:
    """Return the layers between the pooled vector and the logits; there may be none."""
    _, widths, activation, dropout = _HEADS[head]
    blocks = []
    for number, width in enumerate(widths, 1):
        blocks.append(
            layers.Dense(
                factory.channels(width),
                activation,
                kernel_initializer="he_normal",
                name=f"{factory.prefix}fc{number}",
            )
        )
        if dropout:
            blocks.append(layers.Dropout(dropout))
    return blocks or [layers.Dropout(dropout)] * bool(dropout)


@keras.saving.register_keras_serializable("sceneadapt")
class Moments(layers.Layer):
    """The mean and the deviation over space of each channel: `[n, h, w, c]` to `[n, 2c]`."""

    EPSILON = 1e-3  # Keeps the root well behaved where a channel is constant.

    def call(self, x: KerasTensor) -> KerasTensor:
        """Return the means, then the deviations."""
        mean = ops.mean(x, axis=(1, 2), keepdims=True)
        variance = ops.mean(ops.square(x - mean), axis=(1, 2))
        return ops.concatenate([mean[:, 0, 0], ops.sqrt(variance + self.EPSILON)], axis=1)

    def compute_output_shape(self, shape: tuple[int, ...]) -> tuple[int, int]:
        """Return `[n, 2c]`."""
        return shape[0], 2 * shape[-1]


@keras.saving.register_keras_serializable("sceneadapt")
class BandStatistics(layers.Layer):
    """Each band's mean and roughness, then the logs of its contrast, roughness and structure.

    Roughness is the mean difference between diagonal neighbours, and its log sets a flat colour far
    from even the calmest water. Structure is the contrast between a few blocks, which noise lacks.
    """

    EPSILON = 1e-5  # Above rounding errors, and far below one grey level.
    POOLED = 0.1  # Of all bands' mean in each log: one coarse band alone is often flat.

    @staticmethod
    def block_side(side: int) -> int:
        """Return the side of the blocks of an image, which has about four along each of its own."""
        return max(1, side // 4)

    def call(self, x: KerasTensor) -> KerasTensor:
        """Measure normalised `[n, side, side, bands]`."""
        mean = ops.mean(x, axis=(1, 2), keepdims=True)
        blocks = ops.average_pool(x, block := self.block_side(x.shape[1]), block)
        differences = x - mean, x[:, :-1:2, :-1:2] - x[:, 1::2, 1::2], blocks - mean
        sizes = [ops.mean(ops.abs(one), axis=(1, 2)) + self.EPSILON for one in differences]
        logs = [ops.log(one + self.POOLED * ops.mean(one, 1, keepdims=True)) for one in sizes]
        return ops.concatenate([mean[:, 0, 0], sizes[1], *logs], axis=1)

    def compute_output_shape(self, shape: tuple[int, ...]) -> tuple[int, int]:
        """Return `[n, 5 * bands]`."""
        return shape[0], 5 * shape[-1]


SPECTRA, SPECTRA_FEATURES, _SPECTRA_SIDE = "spectra", 64, 16


def spectra_layer(name: str, scale: int) -> layers.Conv2D:
    """Return the layer that makes features of single pixels, on a thinned grid.

    They let a linear head tell materials apart by any of their bands. It is never trained.
    """
    stride = max(1, scale // _SPECTRA_SIDE)
    return layers.Conv2D(SPECTRA_FEATURES, 1, stride, activation="relu", name=name)


def centre_crops(side: int) -> list[Block]:
    """Return blocks that keep the middle half of a map's side, and its middle eighth."""
    return [layers.Cropping2D(min((side - 1) // 2, int(side * share))) for share in (1 / 4, 7 / 16)]


def side_classifier(factory: LayerFactory, side: int, classes: int) -> Block:
    """Return one of GoogLeNet's auxiliary classifiers, from a map of `side` cells to logits."""
    return chain(
        layers.AveragePooling2D(min(5, side), 3),
        factory.conv("conv", "bn", 128, 1),
        layers.Flatten(),
        layers.Dense(factory.channels(1024), "relu", name=f"{factory.prefix}fc"),
        layers.Dropout(0.7),
        layers.Dense(classes, name=f"{factory.prefix}logits"),
    )
