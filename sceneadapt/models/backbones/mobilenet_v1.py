"""MobileNetV1 (Howard et al., 2017), laid out as timm lays it out."""

from sceneadapt.models.backbones.blocks import Block, Kit, Stages, chain

# A row a stage: channels, blocks, the first block's stride.
STAGES = ((64, 1, 1), (128, 2, 2), (256, 2, 2), (512, 6, 2), (1024, 2, 2))


def mobilenet_v1(kit: Kit) -> Stages:
    """Return `stem` and `stage1` to `stage5`, at strides 2, 2, 4, 8, 16 and 32."""
    stages = {"stem": kit.conv("conv_stem", "bn1", 32, 3, 2, "relu6")}
    for index, (channels, depth, stride) in enumerate(STAGES):
        stages[f"stage{index + 1}"] = chain(
            *(
                _separable(kit, f"blocks.{index}.{place}", channels, 1 if place else stride)
                for place in range(depth)
            )
        )
    return stages


def _separable(kit: Kit, name: str, channels: int, stride: int) -> Block:
    return chain(
        kit.conv(f"{name}.conv_dw", f"{name}.bn1", None, 3, stride, "relu6"),
        kit.conv(f"{name}.conv_pw", f"{name}.bn2", channels, 1, 1, "relu6"),
    )
