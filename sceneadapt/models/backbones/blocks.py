"""The pieces that every backbone is made of.

A block owns its layers and can be applied many times, so exits at several scales share weights
inside one flat model. Layers carry timm's names, which is all that loading its weights needs.
"""

from collections.abc import Callable
from dataclasses import dataclass

from keras import KerasTensor, initializers, layers

Block = Callable[[KerasTensor], KerasTensor]
Stages = dict[str, Block]


def chain(*blocks: Block) -> Block:
    """Return a block that applies `blocks` in turn."""

    def apply(x: KerasTensor) -> KerasTensor:
        for block in blocks:
            x = block(x)
        return x

    return apply


def residual(body: Block, shortcut: Block | None = None) -> Block:
    """Return a block that adds `body`'s output to its input, or to `shortcut`'s output."""
    add = layers.Add()
    return lambda x: add([body(x), shortcut(x) if shortcut else x])


@dataclass(frozen=True)
class LayerFactory:
    """Makes convolutions in the style that one backbone was asked for.

    Attributes:
        width: Multiplies every channel count.
        batch_norm: Whether a BatchNorm follows each convolution. Without one it has a bias.
        prefix: Starts every layer's name, so that one model can hold several copies of a stage.
        expansion: The share of its hidden channels that an inverted residual block keeps.
    """

    width: float = 1.0
    batch_norm: bool = True
    prefix: str = ""
    expansion: float = 1.0

    def channels(self, count: int) -> int:
        """Return `count` at this factory's width."""
        return max(4, round(count * self.width))

    def conv(
        self,
        name: str,
        norm_name: str,
        filters: int | None,
        kernel: int,
        stride: int = 1,
        activation: str | None = "relu",
    ) -> Block:
        """Return a convolution with its normalisation. `filters=None` makes it depthwise."""
        blocks: list[Block] = []
        padding = "same"
        if stride > 1:
            # Keras pads a strided convolution on one side only; timm's weights expect both.
            padding = "valid"
            if kernel > 1:
                blocks.append(layers.ZeroPadding2D(kernel // 2))
        shared = {
            "strides": stride,
            "padding": padding,
            "use_bias": not self.batch_norm,
            "name": self.prefix + name,
        }
        if filters is None:
            # He's scaling by hand: Keras counts every channel as a depthwise filter's input, and
            # the signal then fades to nothing within a few blocks.
            he = initializers.RandomNormal(stddev=2**0.5 / kernel)
            blocks.append(layers.DepthwiseConv2D(kernel, depthwise_initializer=he, **shared))
        else:
            blocks.append(
                layers.Conv2D(
                    self.channels(filters), kernel, kernel_initializer="he_normal", **shared
                )
            )
        if self.batch_norm:
            norm_name = self.prefix + norm_name
            blocks.append(layers.BatchNormalization(momentum=0.9, epsilon=1e-5, name=norm_name))
        if activation:
            blocks.append(layers.Activation(activation))
        return chain(*blocks)
