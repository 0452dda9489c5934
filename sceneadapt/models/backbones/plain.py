"""Networks that are one stack of convolutions and pools."""

from collections.abc import Sequence

from keras import layers

from sceneadapt.models.backbones.blocks import LayerFactory, Stages, chain

VGG_CHANNELS = (64, 128, 256, 512, 512)


def vgg(
    factory: LayerFactory, depths: Sequence[int], channels: Sequence[int] = VGG_CHANNELS
) -> Stages:
    """Return a VGG (Simonyan and Zisserman, 2015): stage `n` is `depths[n - 1]` convolutions and
    a pool."""
    stages = {}
    index = 0  # timm numbers a layer by its place in a list that counts ReLUs and pools too.
    for number, (depth, filters) in enumerate(zip(depths, channels, strict=False), 1):
        blocks = []
        for _ in range(depth):
            blocks.append(factory.conv(f"features.{index}", f"features.{index}.bn", filters, 3))
            index += 2
        stages[f"stage{number}"] = chain(*blocks, layers.MaxPooling2D(2))
        index += 1
    return stages


# A row a stage: its convolutions as channels, kernel and stride.
ALEXNET = (((96, 11, 4),), ((256, 5, 1),), ((384, 3, 1), (384, 3, 1), (256, 3, 1)))
LENET = (((6, 5, 1),), ((16, 5, 1),))


def stack(
    factory: LayerFactory, table: Sequence[Sequence[tuple[int, int, int]]], pool: int
) -> Stages:
    """Return a stage for each row of `table`, ending in a max pool of that size at stride 2."""
    return {
        f"stage{number}": chain(
            *(
                factory.conv(f"conv{number}.{place}", f"bn{number}.{place}", *row)
                for place, row in enumerate(rows)
            ),
            layers.MaxPooling2D(pool, 2),
        )
        for number, rows in enumerate(table, 1)
    }
