"""ResNet-18 (He et al., 2016), laid out as timm lays it out."""

from keras import layers

from sceneadapt.models.backbones.blocks import Block, LayerFactory, Stages, chain, residual

# A row a stage of two blocks: channels, stride.
STAGES = ((64, 1), (128, 2), (256, 2), (512, 2))


def resnet18(factory: LayerFactory) -> Stages:
    """Return `stem` and `stage1` to `stage4`, at strides 4, 4, 8, 16 and 32."""
    # Zeros pad a maximum correctly here because they follow a ReLU.
    pool = chain(layers.ZeroPadding2D(1), layers.MaxPooling2D(3, 2))
    stages = {"stem": chain(factory.conv("conv1", "bn1", 64, 7, 2), pool)}
    for number, (channels, stride) in enumerate(STAGES, 1):
        stages[f"stage{number}"] = chain(
            _basic_block(factory, f"layer{number}.0", channels, stride),
            _basic_block(factory, f"layer{number}.1", channels, 1),
        )
    return stages


def _basic_block(factory: LayerFactory, name: str, channels: int, stride: int) -> Block:
    body = chain(
        factory.conv(f"{name}.conv1", f"{name}.bn1", channels, 3, stride),
        factory.conv(f"{name}.conv2", f"{name}.bn2", channels, 3, activation=None),
    )
    shortcut = None
    if stride > 1:
        shortcut = factory.conv(
            f"{name}.downsample.0", f"{name}.downsample.1", channels, 1, stride, activation=None
        )
    return chain(residual(body, shortcut), layers.Activation("relu"))
