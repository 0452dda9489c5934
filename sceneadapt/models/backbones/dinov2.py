"""DINOv2-small (Oquab et al., 2024), a vision transformer, under its published weights' names."""

import math

import cv2
import keras
import numpy as np
from keras import KerasTensor, layers, ops

from sceneadapt.models.backbones.blocks import Block, LayerFactory, Stages, chain, residual

PATCH, HEADS, HEAD_CHANNELS, BLOCKS = 14, 6, 64, 12
_READ = (6, 9, 12)  # The blocks whose patches are read. Earlier ones add nothing to these.
_POSITIONS = 37  # Along a side, as they were trained.


@keras.saving.register_keras_serializable("sceneadapt")
class Tokens(layers.Layer):
    """From `[n, side, side, c]` to `[n, 1 + side * side, c]`: a class token, then the patches."""

    def build(self, shape: tuple[int, ...]) -> None:
        """The weights suit any side."""
        small, count = keras.initializers.RandomNormal(stddev=0.02), 1 + _POSITIONS**2
        self.first = self.add_weight((1, 1, shape[-1]), small, name="cls_token")
        self.table = self.add_weight((1, count, shape[-1]), small, name="position_embeddings")

    def offsets(self, side: int) -> KerasTensor:
        """Return what is added to each token, with the positions resized bicubically."""
        identity = np.eye(_POSITIONS, dtype="float32")
        resizing = cv2.resize(identity, (_POSITIONS, side), interpolation=cv2.INTER_CUBIC)
        rows = ops.matmul(resizing, ops.reshape(self.table[:, 1:], (_POSITIONS, -1)))
        cells = ops.matmul(resizing[None], ops.reshape(rows, (side, _POSITIONS, -1)))
        return ops.concatenate(
            [self.first + self.table[:, :1], ops.reshape(cells, (1, side**2, -1))], 1
        )

    def call(self, x: KerasTensor) -> KerasTensor:
        """Return the tokens."""
        _, side, _, channels = x.shape
        padded = ops.pad(ops.reshape(x, (-1, side**2, channels)), ((0, 0), (1, 0), (0, 0)))
        return padded + ops.cast(self.offsets(side), x.dtype)

    def compute_output_shape(self, shape: tuple[int, ...]) -> tuple[int, ...]:
        """Return the tokens' shape."""
        return shape[0], 1 + shape[1] ** 2, shape[3]


@keras.saving.register_keras_serializable("sceneadapt")
class Attention(layers.Layer):
    """Scaled dot-product attention in `HEADS` heads, with no weights of its own."""

    def call(self, parts: list[KerasTensor]) -> KerasTensor:
        """Take queries, keys and values, each `[n, tokens, c]`."""
        _, count, channels = parts[0].shape
        query, key, value = (
            ops.swapaxes(ops.reshape(one, (-1, count, HEADS, channels // HEADS)), 1, 2)
            for one in parts
        )
        shares = ops.softmax(query @ ops.swapaxes(key, 2, 3) * (HEADS / channels) ** 0.5)
        return ops.reshape(ops.swapaxes(shares @ value, 1, 2), (-1, count, channels))

    def compute_output_shape(self, shapes: list[tuple[int, ...]]) -> tuple[int, ...]:
        """Return the queries' shape."""
        return shapes[0]


@keras.saving.register_keras_serializable("sceneadapt")
class LayerScale(layers.Layer):
    """Multiplies each channel by a weight of its own."""

    def build(self, shape: tuple[int, ...]) -> None:
        """Start small, so that a new block changes little."""
        self.scale = self.add_weight(shape[-1:], keras.initializers.Constant(0.1), name="lambda1")

    def call(self, x: KerasTensor) -> KerasTensor:
        """Scale the last axis."""
        return x * self.scale

    def compute_output_shape(self, shape: tuple[int, ...]) -> tuple[int, ...]:
        """Return the same shape."""
        return shape


@keras.saving.register_keras_serializable("sceneadapt")
class TokenMap(layers.Layer):
    """Lays several blocks' patches out as one map, with the last class token in every cell."""

    def call(self, blocks: list[KerasTensor]) -> KerasTensor:
        """Take each block's `[n, tokens, c]`."""
        first = ops.tile(blocks[-1][:, :1], (1, blocks[-1].shape[1] - 1, 1))
        cells = ops.concatenate([*(one[:, 1:] for one in blocks), first], -1)
        return ops.reshape(cells, (-1, *self.compute_output_shape([b.shape for b in blocks])[1:]))

    def compute_output_shape(self, shapes: list[tuple[int, ...]]) -> tuple[int, ...]:
        """Return the map's shape."""
        batch, count, channels = shapes[0]
        return batch, math.isqrt(count), math.isqrt(count), channels * (len(shapes) + 1)


def dinov2_small(factory: LayerFactory) -> Stages:
    """Return `stem` and `stage1`, both at a stride of 14."""
    channels = HEADS * factory.channels(HEAD_CHANNELS)

    def norm(name: str) -> Block:
        return layers.LayerNormalization(epsilon=1e-6, name=factory.prefix + name)

    def dense(name: str, units: int = channels, activation: str | None = None) -> Block:
        return layers.Dense(units, activation, name=factory.prefix + name)

    def block(name: str) -> Block:
        parts = [dense(f"{name}.attention.attention.{one}") for one in ("query", "key", "value")]
        attention = Attention()
        branches = (
            (
                lambda x: attention([one(x) for one in parts]),
                dense(f"{name}.attention.output.dense"),
            ),
            (dense(f"{name}.mlp.fc1", 4 * channels, "gelu"), dense(f"{name}.mlp.fc2")),
        )
        scale = f"{factory.prefix}{name}.layer_scale"
        return chain(
            *(
                residual(chain(norm(f"{name}.norm{n}"), *branch, LayerScale(name=f"{scale}{n}")))
                for n, branch in enumerate(branches, 1)
            )
        )

    tokens, last_norm, as_map = (
        Tokens(name=f"{factory.prefix}embeddings"),
        norm("layernorm"),
        TokenMap(),
    )
    blocks = [block(f"encoder.layer.{number}") for number in range(BLOCKS)]

    def encoder(x: KerasTensor) -> KerasTensor:
        states = [tokens(x)]
        for one in blocks:
            states.append(one(states[-1]))
        return as_map([last_norm(states[number]) for number in _READ])

    name = f"{factory.prefix}embeddings.patch_embeddings.projection"
    return {"stem": layers.Conv2D(channels, PATCH, PATCH, name=name), "stage1": encoder}
