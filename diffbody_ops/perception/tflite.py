"""Reads the TensorFlow Lite operators that MediaPipe's networks use into a `Graph`."""

from __future__ import annotations

from collections.abc import Callable, Hashable
from functools import partial
from typing import Any

import numpy as np
import tflite
import torch
from torch import Tensor
from torch.nn import functional

from .graph import Graph, Operation, convolve

_DTYPES = {
    tflite.TensorType.FLOAT32: np.float32,
    tflite.TensorType.FLOAT16: np.float16,
    tflite.TensorType.INT32: np.int32,
}
_ACTIVATIONS: dict[int, Callable[[Tensor], Tensor]] = {
    tflite.ActivationFunctionType.NONE: lambda x: x,
    tflite.ActivationFunctionType.RELU: torch.relu_,
    tflite.ActivationFunctionType.RELU6: partial(functional.relu6, inplace=True),
}


def read_tflite(data: bytes) -> Graph:
    model = tflite.Model.GetRootAsModel(data, 0)
    graph = model.Subgraphs(0)
    reader = _Reader(model, graph)
    for index in range(graph.OperatorsLength()):
        reader.add(graph.Operators(index))
    outputs = tuple(graph.OutputsAsNumpy().tolist())
    return Graph(reader.operations, reader.constants, graph.Inputs(0), outputs)


class _Reader:
    """Turns operators on (B, H, W, C) tensors into torch's, on (B, C, H, W)."""

    def __init__(self, model: Any, graph: Any) -> None:
        self.model, self.graph = model, graph
        self.operations: list[Operation] = []
        self.constants: dict[Hashable, Tensor] = {}
        self.stored_as: dict[int, int] = {}

    def add(self, operator: Any) -> None:
        kind = tflite.opcode2name(self.model.OperatorCodes(operator.OpcodeIndex()).BuiltinCode())
        inputs, output = operator.InputsAsNumpy().tolist(), operator.Outputs(0)
        if kind in ("DEQUANTIZE", "DENSIFY"):
            self.stored_as[output] = self.stored_as.get(inputs[0], inputs[0])
            return
        function, count = self._function(kind, operator, inputs)
        self.operations.append(Operation(function, tuple(inputs[:count]), output))

    def _function(
        self, kind: str, operator: Any, inputs: list[int]
    ) -> tuple[Callable[..., Tensor], int]:
        """The torch operator, and how many of the inputs it takes."""
        match kind:
            case "CONV_2D" | "DEPTHWISE_CONV_2D":
                return self._convolution(kind == "DEPTHWISE_CONV_2D", operator, inputs), 3
            case "FULLY_CONNECTED":
                self.constants.update({index: self._value(index) for index in inputs[1:]})
                return _fused(functional.linear, _options(operator, "FullyConnected")), 3
            case "ADD":
                return _fused(torch.add, _options(operator, "Add")), 2
            case "PRELU":
                self.constants[inputs[1]] = self._value(inputs[1]).flatten()
                return functional.prelu, 2
            case "RELU":
                return torch.relu, 1
            case "LOGISTIC":
                return torch.sigmoid, 1
            case "MAX_POOL_2D":
                pool = _options(operator, "Pool2D")
                window = (pool.FilterHeight(), pool.FilterWidth())
                stride = (pool.StrideH(), pool.StrideW())
                return partial(functional.max_pool2d, kernel_size=window, stride=stride), 1
            case "PAD":
                _, rows, columns, channels = self._value(inputs[1]).int().tolist()
                return partial(functional.pad, pad=(*columns, *rows, *channels)), 1
            case "MEAN":
                return partial(torch.mean, dim=(2, 3)), 1
            case "RESIZE_BILINEAR":
                factor = float(self._value(inputs[1])[0]) / self._shape(inputs[0])[1]
                return partial(functional.interpolate, scale_factor=factor, mode="bilinear"), 1
            case "DEPTH_TO_SPACE":
                block = _options(operator, "DepthToSpace").BlockSize()
                return partial(_depth_to_space, block=block), 1
            case "RESHAPE":
                # The first axis is left open, so that a detector takes a picture of any size.
                shape = [-1, *self._shape(operator.Outputs(0))[2:]]
                return (lambda x: x.movedim(1, -1).reshape(len(x), *shape)), 1
            case "CONCATENATION":
                axis = _options(operator, "Concatenation").Axis()
                return (lambda *parts: torch.cat(parts, axis)), len(inputs)
        raise ValueError(f"the operator {kind} is not supported")

    def _convolution(
        self, depthwise: bool, operator: Any, inputs: list[int]
    ) -> Callable[..., Tensor]:
        options = _options(operator, "DepthwiseConv2D" if depthwise else "Conv2D")
        weight = self._value(inputs[1]).permute((3, 0, 1, 2) if depthwise else (0, 3, 1, 2))
        self.constants[inputs[1]] = weight.contiguous(memory_format=torch.channels_last)
        self.constants[inputs[2]] = self._value(inputs[2])
        _, height, width, channels = self._shape(inputs[0])
        _, out_height, out_width, _ = self._shape(operator.Outputs(0))
        stride = (options.StrideH(), options.StrideW())
        rows = max((out_height - 1) * stride[0] + weight.shape[2] - height, 0)
        columns = max((out_width - 1) * stride[1] + weight.shape[3] - width, 0)
        padding = (columns // 2, columns - columns // 2, rows // 2, rows - rows // 2)
        groups = channels if depthwise else 1
        return _fused(partial(convolve, stride=stride, padding=padding, groups=groups), options)

    def _shape(self, index: int) -> list[int]:
        return list(self.graph.Tensors(index).ShapeAsNumpy().tolist())

    def _value(self, index: int) -> Tensor:
        index = self.stored_as.get(index, index)
        tensor = self.graph.Tensors(index)
        stored = self.model.Buffers(tensor.Buffer()).DataAsNumpy().view(_DTYPES[tensor.Type()])
        values = torch.from_numpy(stored.astype(np.float32))
        if tensor.Sparsity() is None:
            return values.reshape(self._shape(index))
        return _densify(values, self._shape(index), tensor.Sparsity())


def _options(operator: Any, kind: str) -> Any:
    return _table(getattr(tflite, f"{kind}Options"), operator.BuiltinOptions())


def _table(kind: Any, union: Any) -> Any:
    table = kind()
    table.Init(union.Bytes, union.Pos)
    return table


def _fused(function: Callable[..., Tensor], options: Any) -> Callable[..., Tensor]:
    activation = _ACTIVATIONS[options.FusedActivationFunction()]
    return lambda *inputs: activation(function(*inputs))


def _depth_to_space(batch: Tensor, block: int) -> Tensor:
    by_channel = batch.unflatten(1, (block * block, -1)).transpose(1, 2).flatten(1, 2)
    return functional.pixel_shuffle(by_channel, block)


def _densify(values: Tensor, shape: list[int], sparsity: Any) -> Tensor:
    """Expands a tensor whose last axis is stored as compressed sparse rows."""
    last = sparsity.DimMetadata(len(shape) - 1)
    starts = _index_vector(last.ArraySegmentsType(), last.ArraySegments())
    columns = _index_vector(last.ArrayIndicesType(), last.ArrayIndices())
    dense = torch.zeros(shape)
    dense.view(-1, shape[-1])[torch.repeat_interleave(starts.diff()), columns] = values
    return dense


def _index_vector(kind: int, union: Any) -> Tensor:
    vector = {1: tflite.Int32Vector, 2: tflite.Uint16Vector, 3: tflite.Uint8Vector}[kind]
    return torch.from_numpy(_table(vector, union).ValuesAsNumpy().astype(np.int64))
