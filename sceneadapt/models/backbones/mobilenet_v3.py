"""MobileNetV3-Large (Howard et al., 2019), laid out as timm lays it out."""

from collections.abc import Sequence

from keras import KerasTensor, layers

from sceneadapt.models.backbones.blocks import Block, LayerFactory, Stages, chain, residual

RELU, HARD = "relu", "hard_silu"

# A row a block: kernel, stride, expanded channels, output channels, squeezed channels, activation.
STAGES = (
    ((3, 1, 16, 16, 0, RELU),),
    ((3, 2, 64, 24, 0, RELU), (3, 1, 72, 24, 0, RELU)),
    ((5, 2, 72, 40, 24, RELU), (5, 1, 120, 40, 32, RELU), (5, 1, 120, 40, 32, RELU)),
    (
        (3, 2, 240, 80, 0, HARD),
        (3, 1, 200, 80, 0, HARD),
        (3, 1, 184, 80, 0, HARD),
        (3, 1, 184, 80, 0, HARD),
    ),
    ((3, 1, 480, 112, 120, HARD), (3, 1, 672, 112, 168, HARD)),
    ((5, 2, 672, 160, 168, HARD), (5, 1, 960, 160, 240, HARD), (5, 1, 960, 160, 240, HARD)),
)


def mobilenet_v3(factory: LayerFactory) -> Stages:
    """Return `stem` and `stage1` to `stage7`, at strides 2, 2, 4, 8, 16, 16, 32 and 32."""
    return _stages(factory, STAGES)


def mobilenet_v3_short(factory: LayerFactory) -> Stages:
    """Return the same without its last two blocks.

    They hold over half of the weights and are tuned to ImageNet's objects. Scenes are recognised
    at least as well without them.
    """
    return _stages(factory, (*STAGES[:-1], STAGES[-1][:1]))


def _stages(
    factory: LayerFactory, table: Sequence[Sequence[tuple[int, int, int, int, int, str]]]
) -> Stages:
    stages = {"stem": factory.conv("conv_stem", "bn1", 16, 3, 2, HARD)}
    channels = 16
    for index, rows in enumerate(table):
        blocks = []
        for position, (kernel, stride, expanded, out, squeezed, activation) in enumerate(rows):
            name = f"blocks.{index}.{position}"
            if expanded == channels:
                body = chain(
                    factory.conv(
                        f"{name}.conv_dw", f"{name}.bn1", None, kernel, stride, activation
                    ),
                    factory.conv(f"{name}.conv_pw", f"{name}.bn2", out, 1, activation=None),
                )
            else:
                if factory.expansion < 1:
                    # In whole vector registers.
                    expanded = round(expanded * factory.expansion / 16) * 16
                body = chain(
                    factory.conv(f"{name}.conv_pw", f"{name}.bn1", expanded, 1, 1, activation),
                    factory.conv(
                        f"{name}.conv_dw", f"{name}.bn2", None, kernel, stride, activation
                    ),
                    *(
                        [_squeeze_excite(factory, f"{name}.se", expanded, squeezed)]
                        if squeezed
                        else []
                    ),
                    factory.conv(f"{name}.conv_pwl", f"{name}.bn3", out, 1, activation=None),
                )
            blocks.append(residual(body) if stride == 1 and out == channels else body)
            channels = out
        stages[f"stage{index + 1}"] = chain(*blocks)
    stages["stage7"] = factory.conv("blocks.6.0.conv", "blocks.6.0.bn1", 960, 1, 1, HARD)
    return stages


def _squeeze_excite(factory: LayerFactory, name: str, channels: int, squeezed: int) -> Block:
    name = factory.prefix + name
    gate = chain(
        layers.GlobalAveragePooling2D(keepdims=True),
        layers.Conv2D(factory.channels(squeezed), 1, activation=RELU, name=f"{name}.conv_reduce"),
        layers.Conv2D(
            factory.channels(channels), 1, activation="hard_sigmoid", name=f"{name}.conv_expand"
        ),
    )
    multiply = layers.Multiply()

    def apply(x: KerasTensor) -> KerasTensor:
        return multiply([x, gate(x)])

    return apply
