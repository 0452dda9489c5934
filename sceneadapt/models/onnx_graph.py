"""Writing a Keras model as an ONNX graph, layer by layer.

The stock converters trace the model through TensorFlow, which takes seconds a graph, and training
makes several. Reading the layers takes milliseconds, and lets graphs share one weights file.
"""

import json
import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import keras
import numpy as np
import onnx
from keras import layers
from onnx import helper, numpy_helper

from sceneadapt.models.backbones.dinov2 import HEADS, Attention, LayerScale, TokenMap, Tokens
from sceneadapt.models.heads import BandStatistics, Moments
from sceneadapt.models.weights import weight_name

OPSET, IR_VERSION = 17, 8
_TO_CHANNELS_FIRST, _TO_CHANNELS_LAST = (0, 3, 1, 2), (0, 2, 3, 1)
_ACTIVATIONS: dict[str, tuple[str, dict[str, Any]]] = {
    "relu": ("Relu", {}),
    "hard_silu": ("HardSwish", {}),
    "hard_sigmoid": ("HardSigmoid", {"alpha": 1 / 6, "beta": 0.5}),
    "sigmoid": ("Sigmoid", {}),
    "softmax": ("Softmax", {"axis": -1}),
}
# The functions of `keras.ops` that the policy calls. Its reductions are all over axis 1.
_OPERATIONS: dict[str, tuple[str, dict[str, Any]]] = {
    **{"Add": ("Add", {}), "Subtract": ("Sub", {}), "Multiply": ("Mul", {})},
    **{"Greater": ("Greater", {}), "GreaterEqual": ("GreaterOrEqual", {})},
    **{"LessEqual": ("LessOrEqual", {}), "LogicalAnd": ("And", {}), "Maximum": ("Max", {})},
    **{"TrueDivide": ("Div", {}), "Log": ("Log", {}), "Sqrt": ("Sqrt", {})},
    "Minimum": ("Min", {}),
    "Matmul": ("MatMul", {}),
    "Concatenate": ("Concat", {"axis": 1}),
    "Mean": ("ReduceMean", {"axes": [1]}),
    "Max": ("ReduceMax", {"axes": [1]}),
    "Cast": ("Cast", {"to": onnx.TensorProto.FLOAT}),
}


def to_onnx(model: keras.Model, input_dtypes: dict[str, str]) -> onnx.ModelProto:
    """Translate a model whose inputs and outputs are dicts. Maps stay channels-last at both ends.

    Args:
        model: A flat functional model.
        input_dtypes: The type of each input that is not float32.
    """
    graph = _Writer()
    values: dict[int, str] = {}

    def value(x: Any) -> str:
        if not isinstance(x, keras.KerasTensor):
            return graph.constant(x)
        if id(x) not in values:
            operation, call, _ = x._keras_history
            if isinstance(operation, layers.InputLayer):
                found = graph.node("Cast", [operation.name], to=onnx.TensorProto.FLOAT)
                found = graph.transposed(found, _TO_CHANNELS_FIRST) if x.ndim == 4 else found
            elif type(operation).__name__ == "GetItem":
                whole, (_, columns) = operation._inbound_nodes[call].arguments.args
                found = graph.sliced(value(whole), [columns.start], [columns.stop], [1], [1])
            else:
                first, *others = operation._inbound_nodes[call].arguments.args
                given = [*first, *others] if isinstance(first, list) else [first, *others]
                inputs = list(map(value, given))
                if isinstance(operation, layers.Layer):
                    found = _translate(operation, graph, inputs, given[0].shape)
                else:
                    kind, attributes = _OPERATIONS[type(operation).__name__]
                    found = graph.node(kind, inputs, **attributes)
            values[id(x)] = found
        return values[id(x)]

    for name, output in model.output.items():
        x = (
            graph.transposed(value(output), _TO_CHANNELS_LAST)
            if output.ndim == 4
            else value(output)
        )
        graph.nodes.append(helper.make_node("Identity", [x], [name]))
    inputs = [_port(name, x, input_dtypes.get(name, "float32")) for name, x in model.input.items()]
    outputs = [_port(name, x, "float32") for name, x in model.output.items()]
    return helper.make_model(
        helper.make_graph(graph.nodes, "segment", inputs, outputs, list(graph.constants.values())),
        opset_imports=[helper.make_opsetid("", OPSET)],
        ir_version=IR_VERSION,
        producer_name="sceneadapt",
    )


def link_weights(model: onnx.ModelProto, weights: Path) -> None:
    """Make the graph read its weights from a safetensors file that will lie beside it."""
    with weights.open("rb") as file:
        header = json.loads(file.read(int.from_bytes(file.read(8), "little")))
        start = file.tell()
    for tensor in model.graph.initializer:
        if tensor.name in header:
            begin, end = header[tensor.name]["data_offsets"]
            onnx.external_data_helper.set_external_data(
                tensor, weights.name, start + begin, end - begin
            )
            tensor.ClearField("raw_data")


def _port(name: str, tensor: keras.KerasTensor, dtype: str) -> onnx.ValueInfoProto:
    kind = helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
    return helper.make_tensor_value_info(name, kind, ["batch", *tensor.shape[1:]])


class _Writer:
    """Collects nodes and constants, and names their values."""

    def __init__(self) -> None:
        self.nodes: list[onnx.NodeProto] = []
        self.constants: dict[str, onnx.TensorProto] = {}
        self._channels_last: dict[str, str] = {}  # What each map was transposed from, if anything.

    def node(self, kind: str, inputs: Sequence[str], **attributes: Any) -> str:
        name = f"{kind}:{len(self.nodes)}"
        self.nodes.append(helper.make_node(kind, inputs, [name], **attributes))
        return name

    def constant(self, array: Any, dtype: str = "float32", name: str = "") -> str:
        name = name or f"constant:{len(self.constants)}"
        if name not in self.constants:
            self.constants[name] = numpy_helper.from_array(np.asarray(array, dtype), name)
        return name

    def weight(self, layer: layers.Layer, variable: keras.Variable) -> str:
        return self.constant(variable.numpy(), name=weight_name(layer, variable))

    def transposed(self, x: str, order: Sequence[int]) -> str:
        if order == _TO_CHANNELS_LAST and x in self._channels_last:
            return self._channels_last[x]
        result = self.node("Transpose", [x], perm=order)
        if order == _TO_CHANNELS_FIRST:
            self._channels_last[result] = x
        return result

    def reshaped(self, x: str, *shape: int) -> str:
        """Reshape all but the batch."""
        return self.node("Reshape", [x, self.constant([0, *shape], "int64")])

    def rows(self, x: str, shape: Sequence[int]) -> str:
        """Return a map as `[n, height, width * channels]`.

        Vector units idle on three channels but fill up on whole rows.
        """
        return self.reshaped(self.transposed(x, _TO_CHANNELS_LAST), shape[1], shape[2] * shape[3])

    def sliced(self, x: str, *starts_ends_axes_steps: Sequence[int]) -> str:
        return self.node("Slice", [x, *(self.constant(a, "int64") for a in starts_ends_axes_steps)])

    def activated(self, x: str, layer: layers.Layer) -> str:
        if layer.activation.__name__ == "linear":
            return x
        if layer.activation.__name__ == "relu6":
            return self.node("Clip", [x, self.constant(0), self.constant(6)])
        if layer.activation.__name__ == "gelu":
            gate = self.node("Erf", [self.node("Div", [x, self.constant(2**0.5)])])
            gated = self.node("Mul", [x, self.node("Add", [gate, self.constant(1)])])
            return self.node("Mul", [gated, self.constant(0.5)])
        kind, attributes = _ACTIVATIONS[layer.activation.__name__]
        return self.node(kind, [x], **attributes)


def _translate(layer: layers.Layer, graph: _Writer, inputs: list[str], shape: Sequence[int]) -> str:
    """Add the nodes for one call of `layer` on `inputs`, the first of which has `shape`."""
    x = inputs[0]
    if isinstance(layer, Tokens | Attention | TokenMap):
        return _of_tokens(layer, graph, inputs, shape)
    weights = [graph.weight(layer, variable) for variable in layer.weights]
    match layer:
        case layers.Conv2D() | layers.DepthwiseConv2D():
            depthwise = isinstance(layer, layers.DepthwiseConv2D)
            kernel = graph.transposed(weights[0], (2, 3, 0, 1) if depthwise else (3, 2, 0, 1))
            window = _window(layer, layer.kernel_size, shape)
            group = shape[-1] if depthwise else 1
            x = graph.node("Conv", [x, kernel, *weights[1:]], group=group, **window)
            return graph.activated(x, layer)
        case layers.Dense() if len(shape) > 2:
            x = graph.node("Add", [graph.node("MatMul", [x, weights[0]]), weights[1]])
            return graph.activated(x, layer)
        case layers.Dense():
            return graph.activated(graph.node("Gemm", [x, *weights]), layer)
        case layers.BatchNormalization():
            return graph.node("BatchNormalization", [x, *weights], epsilon=layer.epsilon)
        case layers.LayerNormalization():
            return graph.node("LayerNormalization", [x, *weights], epsilon=layer.epsilon)
        case LayerScale():
            return graph.node("Mul", [x, *weights])
        case layers.Activation():
            return graph.activated(x, layer)
        case layers.Add():
            return graph.node("Add", inputs)
        case layers.Multiply():
            return graph.node("Mul", inputs)
        case layers.Concatenate():
            return graph.node("Concat", inputs, axis=1)
        case layers.Dropout():
            return x
        case layers.Rescaling():
            scale, offset = (
                graph.constant(np.tile(a, shape[2])) for a in (layer.scale, layer.offset)
            )
            x = graph.node("Add", [graph.node("Mul", [graph.rows(x, shape), scale]), offset])
            return graph.transposed(graph.reshaped(x, *shape[1:]), _TO_CHANNELS_FIRST)
        case layers.Resizing():
            # Nudged up, because the output size is this factor times the input's, rounded down.
            factors = [1, 1, layer.height / shape[1], layer.width / shape[2]]
            scales = np.where(np.equal(factors, 1), 1, np.multiply(factors, 1 + 2e-7))
            return graph.node("Resize", [x, "", graph.constant(scales)], mode="linear")
        case layers.ZeroPadding2D():
            (top, bottom), (left, right) = layer.padding
            pads = graph.constant([0, 0, top, left, 0, 0, bottom, right], "int64")
            return graph.node("Pad", [x, pads])
        case layers.Cropping2D():
            margin = layer.cropping[0][0]
            return graph.sliced(x, [margin] * 2, [shape[1] - margin] * 2, [2, 3], [1, 1])
        case layers.MaxPooling2D():
            return graph.node("MaxPool", [x], **_window(layer, layer.pool_size, shape))
        case layers.GlobalAveragePooling2D():
            return graph.node("ReduceMean", [x], axes=(2, 3), keepdims=int(layer.keepdims))
        case layers.Flatten():
            return graph.node("Flatten", [graph.transposed(x, _TO_CHANNELS_LAST)])
        case Moments():
            mean = graph.node("ReduceMean", [x], axes=(2, 3))
            # ReduceL2 needs no squared copy of the map.
            norm = graph.node("ReduceL2", [x], axes=(2, 3))
            power = graph.node(
                "Mul", [graph.node("Mul", [norm, norm]), graph.constant(1 / shape[1] / shape[2])]
            )
            variance = graph.node(
                "Relu", [graph.node("Sub", [power, graph.node("Mul", [mean, mean])])]
            )
            deviation = graph.node("Add", [variance, graph.constant(Moments.EPSILON)])
            both = graph.node("Concat", [mean, graph.node("Sqrt", [deviation])], axis=1)
            return graph.node("Flatten", [both])
        case BandStatistics():
            return _band_statistics(graph, x, shape)
    raise NotImplementedError(f"No ONNX translation for {type(layer).__name__}")


def _of_tokens(layer: layers.Layer, graph: _Writer, inputs: list[str], shape: Sequence[int]) -> str:
    """Translate one of a vision transformer's own layers. Tokens keep their channels last."""
    count, channels = shape[1], shape[-1]
    if isinstance(layer, Tokens):
        x = graph.reshaped(graph.transposed(inputs[0], _TO_CHANNELS_LAST), -1, channels)
        x = graph.node("Pad", [x, graph.constant([0, 1, 0, 0, 0, 0], "int64")])
        return graph.node("Add", [x, graph.constant(layer.offsets(count))])
    if isinstance(layer, Attention):
        query, key, value = (
            graph.node("Transpose", [graph.reshaped(one, count, HEADS, -1)], perm=order)
            for one, order in zip(inputs, ((0, 2, 1, 3), (0, 2, 3, 1), (0, 2, 1, 3)), strict=True)
        )
        products = graph.node("MatMul", [query, key]), graph.constant((HEADS / channels) ** 0.5)
        shares = graph.node("Softmax", [graph.node("Mul", products)], axis=-1)
        x = graph.node("Transpose", [graph.node("MatMul", [shares, value])], perm=(0, 2, 1, 3))
        return graph.reshaped(x, count, channels)
    patches = [graph.sliced(one, [1], [count], [1], [1]) for one in inputs]
    first = graph.sliced(inputs[-1], [0], [1], [1], [1]), graph.constant([1, count - 1, 1], "int64")
    cells, side = (
        graph.node("Concat", [*patches, graph.node("Tile", first)], axis=2),
        math.isqrt(count),
    )
    return graph.transposed(graph.reshaped(cells, side, side, -1), _TO_CHANNELS_FIRST)


def _band_statistics(graph: _Writer, x: str, shape: Sequence[int]) -> str:
    _, side, _, bands = shape
    rows, block = graph.rows(x, shape), BandStatistics.block_side(side)

    def mean(x: str, axis: int = 1) -> str:
        return graph.node("ReduceMean", [x], axes=[axis], keepdims=0)

    def by_band(rows: str, step: int = 1) -> str:
        columns = graph.reshaped(mean(rows), -1, bands)
        return mean(graph.sliced(columns, [0], [side], [1], [step]))

    def size(differences: str, step: int = 1) -> str:
        found = by_band(graph.node("Abs", [differences]), step)
        return graph.node("Add", [found, graph.constant(BandStatistics.EPSILON)])

    def about_centre(rows: str, width: int) -> str:
        repeats = graph.constant([1, 1, width], "int64")
        return graph.node(
            "Sub", [rows, graph.node("Tile", [graph.reshaped(centre, 1, -1), repeats])]
        )

    centre, count, half = by_band(rows), side // block, side // 2
    whole = graph.sliced(rows, [0, 0], [count * block, count * block * bands], [1, 2], [1, 1])
    blocks = mean(graph.reshaped(whole, count, block, -1), 2)
    blocks = graph.reshaped(mean(graph.reshaped(blocks, -1, block, bands), 2), count, -1)
    pairs = graph.reshaped(graph.sliced(rows, [0], [2 * half], [1], [1]), half, -1)
    corners = [
        graph.sliced(pairs, [first * bands], [(first + side - 1) * bands], [2], [1])
        for first in (0, side + 1)
    ]
    roughness = size(graph.node("Sub", corners), 2)
    sizes = [size(about_centre(rows, side)), roughness, size(about_centre(blocks, count))]
    parts = [centre, sizes[1]]
    for one in sizes:
        pooled = graph.node("ReduceMean", [one], axes=[1])
        pooled = graph.node("Mul", [pooled, graph.constant(BandStatistics.POOLED)])
        parts.append(graph.node("Log", [graph.node("Add", [one, pooled])]))
    return graph.node("Concat", parts, axis=1)


def _window(layer: layers.Layer, kernel: Sequence[int], shape: Sequence[int]) -> dict[str, Any]:
    """Return the attributes of a sliding window. Keras puts an odd pixel of padding at the end."""
    totals = [
        max((-(-side // stride) - 1) * stride + size - side, 0) * (layer.padding == "same")
        for side, size, stride in zip(shape[1:3], kernel, layer.strides, strict=True)
    ]
    pads = [total // 2 for total in totals] + [total - total // 2 for total in totals]
    return {"kernel_shape": kernel, "strides": layer.strides, "pads": pads}
