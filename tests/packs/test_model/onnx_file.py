"""Writes small ONNX files with random weights, of the layers that face embedders use."""

import struct

import numpy as np


def _varint(value):
    value &= (1 << 64) - 1
    return bytes([value]) if value < 128 else bytes([value & 127 | 128]) + _varint(value >> 7)


def _message(*fields):
    """Protobuf's encoding of (field number, value) pairs."""
    parts = []
    for number, value in fields:
        if isinstance(value, int):
            parts += [_varint(number << 3), _varint(value)]
        elif isinstance(value, float):
            parts += [_varint(number << 3 | 5), struct.pack("<f", value)]
        else:
            data = value.encode() if isinstance(value, str) else value
            parts += [_varint(number << 3 | 2), _varint(len(data)), data]
    return b"".join(parts)


def _attribute(name, value):
    if isinstance(value, list):
        return _message((1, name), *((8, item) for item in value), (20, 7))
    return _message(
        (1, name), *(((2, value), (20, 1)) if type(value) is float else ((3, value), (20, 2)))
    )


def _value(name, shape):
    dimensions = _message(*((1, _message((1, size))) for size in shape))
    return _message((1, name), (2, _message((1, _message((1, 1), (2, dimensions))))))


class _Writer:
    def __init__(self, data_field):
        self.random, self.data_field = np.random.default_rng(0), data_field
        self.nodes, self.weights, self.last = [], [], "data"

    def weight(self, shape, mean=0.0, spread=0.1):
        name = f"weight{len(self.weights)}"
        data = self.random.normal(mean, spread, shape).astype("<f4").tobytes()
        sizes = ((1, size) for size in shape)
        self.weights.append(_message(*sizes, (2, 1), (8, name), (self.data_field, data)))
        return name

    def add(self, kind, *inputs, **attributes):
        fields = [(1, name) for name in (self.last, *inputs)]
        self.last = f"value{len(self.nodes)}"
        fields += [(2, self.last), (4, kind), *((5, _attribute(*a)) for a in attributes.items())]
        self.nodes.append(_message(*fields))
        return self.last

    def convolve(self, inputs, outputs, stride, group=1, bias=False):
        weights = [self.weight((outputs, inputs // group, 3, 3), 0, (group / inputs / 9) ** 0.5)]
        weights += [self.weight((outputs,))] if bias else []
        window = {"kernel_shape": [3, 3], "strides": [stride] * 2, "pads": [1] * 4}
        self.add("Conv", *weights, **window, group=group)

    def normalise(self, width):
        statistics = (self.weight((width,), mean) for mean in (1, 0, 0, 1))
        self.add("BatchNormalization", *statistics, epsilon=1e-3)


def face_embedder(kind, opset=11):
    """`sface` scales its own input and has depthwise layers; `arcface` has residual ones."""
    writer = _Writer(data_field=4 if kind == "sface" else 9)
    if kind == "sface":
        writer.add("Sub", writer.weight((1,), 127.5, 0))
        writer.add("Mul", writer.weight((1,), 1 / 128, 0))
    for inputs, outputs in ((3, 8), (8, 16), (16, 16), (16, 16)):
        writer.convolve(inputs, outputs, 2, bias=kind != "sface")
        writer.normalise(outputs)
        shortcut = writer.add("PRelu", writer.weight((outputs, 1, 1), 0.25))
        writer.convolve(outputs, outputs, 1, group=outputs if kind == "sface" else 1)
        if kind != "sface":
            writer.add("Add", shortcut)
    writer.add("Dropout")
    writer.add("Flatten", axis=1)
    writer.add("Gemm", writer.weight((32, 16 * 49), 0, 0.04), writer.weight((32,)), transB=1)
    writer.normalise(32)
    graph = _message(
        *((1, node) for node in writer.nodes),
        (2, kind),
        *((5, weight) for weight in writer.weights),
        (11, _value("data", (1, 3, 112, 112))),
        (12, _value(writer.last, (1, 32))),
    )
    return _message((1, 7), (7, graph), (8, _message((2, opset))))
