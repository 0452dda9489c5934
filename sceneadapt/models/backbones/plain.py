"""Networks that are one stack of convolutions and pools."""

from collections.abc import Sequence

from keras import layers

from sceneadapt.models.backbones.blocks import Kit, Stages, chain

VGG_CHANNELS = (64, 128, 256, 512, 512)


def vgg(kit: Kit, depths: Sequence[int], channels: Sequence[int] = VGG_CHANNELS) -> Stages:
    """Return a VGG (Simonyan and Zisserman, 2015): stage `n` is `depths[n - 1]` convolutions and
    a pool."""
    stages = {}
    index = 0  # timm numbers a layer by its place in a list that counts ReLUs and pools too.
    for number, (depth, filters) in enumerate(zip(depths, channels, strict=False), 1):
        blocks = []
        for _ in range(depth):
            blocks.append(kit.conv(f"features.{index}", f"features.{index}.bn", filters, 3))
            index += 2
        stages[f"stage{number}"] = chain(*blocks, layers.MaxPooling2D(2))
        index += 1
    return stages
