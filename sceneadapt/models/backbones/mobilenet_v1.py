"""MobileNetV1 (Howard et al., 2017), laid out as timm lays it out."""

from sceneadapt.models.backbones.blocks import Block, LayerFactory, Stages, chain

# A row a stage: channels, blocks, the first block's stride.
STAGES = ((64, 1, 1), (128, 2, 2), (256, 2, 2), (512, 6, 2), (1024, 2, 2))


def mobilenet_v1(factory: LayerFactory) -> Stages:
    """Return `stem` and `stage1` to `stage5`, at strides 2, 2, 4, 8, 16 and 32."""
    stages = {"stem": factory.conv("conv_stem", "bn1", 32, 3, 2, "relu6")}
    for index, (channels, depth, stride) in enumerate(STAGES):
        stages[f"stage{index + 1}"] = chain(
            *(
                _separable(factory, f"blocks.{index}.{place}", channels, 1 if place else stride)
                for place in range(depth)
            )
        )
    return stages


def _separable(factory: LayerFactory, name: str, channels: int, stride: int) -> Block:
    return chain(
        factory.conv(f"{name}.conv_dw", f"{name}.bn1", None, 3, stride, "relu6"),
        factory.conv(f"{name}.conv_pw", f"{name}.bn2", channels, 1, 1, "relu6"),
    )
