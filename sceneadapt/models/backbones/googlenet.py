"""GoogLeNet (Szegedy et al., 2015), and its variants with one kernel size."""

from keras import KerasTensor, layers

from sceneadapt.models.backbones.blocks import Block, LayerFactory, Stages, chain

# A row a module, in channels: 1x1; reduction and 3x3; reduction and 5x5; projection after the pool.
MODULES = {
    "3a": (64, 96, 128, 16, 32, 32),
    "3b": (128, 128, 192, 32, 96, 64),
    "4a": (192, 96, 208, 16, 48, 64),
    "4b": (160, 112, 224, 24, 64, 64),
    "4c": (128, 128, 256, 24, 64, 64),
    "4d": (112, 144, 288, 32, 64, 64),
    "4e": (256, 160, 320, 32, 128, 128),
    "5a": (256, 160, 320, 32, 128, 128),
    "5b": (384, 192, 384, 48, 128, 128),
}


def googlenet(factory: LayerFactory, kernels: tuple[int, int, int] = (3, 5, 1)) -> Stages:
    """Return `stem` and a stage for each module, `inception3a` to `inception5b`.

    Args:
        factory: Makes the convolutions.
        kernels: The sizes in each module's second layer, after its two reductions and its pool.
    """
    stages = {
        "stem": chain(
            _conv(factory, "conv1", 64, 7, 2),
            _pool(2),
            _conv(factory, "conv2.reduce", 64, 1),
            _conv(factory, "conv2", 192, 3),
        )
    }
    for module, widths in MODULES.items():
        block = _inception(factory, f"inception{module}", widths, kernels)
        stages[f"inception{module}"] = chain(_pool(2), block) if module.endswith("a") else block
    return stages


def _conv(factory: LayerFactory, name: str, filters: int, kernel: int, stride: int = 1) -> Block:
    return factory.conv(name, f"{name}.bn", filters, kernel, stride)


def _pool(stride: int) -> Block:
    return layers.MaxPooling2D(3, stride, padding="same")


def _inception(
    factory: LayerFactory, name: str, widths: tuple[int, ...], kernels: tuple[int, int, int]
) -> Block:
    direct, reduce_a, wide_a, reduce_b, wide_b, pooled = widths
    firsts = (
        _conv(factory, f"{name}.a.reduce", reduce_a, 1),
        _conv(factory, f"{name}.b.reduce", reduce_b, 1),
        _pool(1),
    )
    branches = [_conv(factory, f"{name}.direct", direct, 1)] + [
        chain(first, _conv(factory, f"{name}.{letter}", filters, kernel))
        for first, letter, filters, kernel in zip(
            firsts, "abc", (wide_a, wide_b, pooled), kernels, strict=True
        )
    ]
    join = layers.Concatenate()

    def apply(x: KerasTensor) -> KerasTensor:
        return join([branch(x) for branch in branches])

    return apply
