"""ConvNeXt-Tiny (Liu et al., 2022), laid out as timm lays it out."""

import keras
from keras import KerasTensor, layers

from sceneadapt.models.backbones.blocks import Block, LayerFactory, Stages, chain, residual

STAGES = ((96, 3), (192, 3), (384, 9), (768, 3))  # A row a stage: channels and blocks.


@keras.saving.register_keras_serializable("sceneadapt")
class LayerScale(layers.Layer):
    """Multiplies each channel by a weight of its own."""

    def build(self, shape: tuple[int, ...]) -> None:
        """Start near zero, so that a new block changes little."""
        self.scale = self.add_weight(shape[-1:], keras.initializers.Constant(1e-6), name="scale")

    def call(self, x: KerasTensor) -> KerasTensor:
        """Scale `[n, height, width, channels]`."""
        return x * self.scale

    def compute_output_shape(self, shape: tuple[int, ...]) -> tuple[int, ...]:
        """Return the same shape."""
        return shape


def convnext_tiny(factory: LayerFactory) -> Stages:
    """Return `stem` and `stage1` to `stage4`, at strides 4, 4, 8, 16 and 32."""

    def norm(name: str) -> Block:
        return layers.LayerNormalization(epsilon=1e-6, name=factory.prefix + name)

    def conv(name: str, filters: int, kernel: int, activation: str | None = None) -> Block:
        name, filters = factory.prefix + name, factory.channels(filters)
        return layers.Conv2D(filters, kernel, kernel, activation=activation, name=name)

    def block(name: str, channels: int) -> Block:
        body = chain(
            layers.DepthwiseConv2D(7, padding="same", name=f"{factory.prefix}{name}.conv_dw"),
            norm(f"{name}.norm"),
            conv(f"{name}.mlp.fc1", 4 * channels, 1, "gelu"),
            conv(f"{name}.mlp.fc2", channels, 1),
            LayerScale(name=factory.prefix + name),
        )
        return residual(body)

    stages = {"stem": chain(conv("stem.0", STAGES[0][0], 4), norm("stem.1"))}
    for index, (channels, count) in enumerate(STAGES):
        name, blocks = f"stages.{index}", []
        if index:
            blocks += [norm(f"{name}.downsample.0"), conv(f"{name}.downsample.1", channels, 2)]
        blocks += [block(f"{name}.blocks.{n}", channels) for n in range(count)]
        stages[f"stage{index + 1}"] = chain(*blocks)
    return stages
