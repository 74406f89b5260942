"""Each layer's ONNX nodes, as it scores."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

from trainnet.netcfg.layers.base import Layer
from trainnet.netcfg.layers.pointwise import (
    ActivationSpec,
    BatchNormSpec,
    DropoutSpec,
    LeakyReluSpec,
    SoftmaxSpec,
)
from trainnet.netcfg.layers.structure import FlattenSpec, ReshapeSpec, SequentialSpec
from trainnet.netcfg.layers.weighted import LinearSpec
from trainnet.training.export import recurrent, windowed
from trainnet.training.export.graph import Graph, Value


def translate(graph: Graph, layers: tuple[Layer, ...], value: Value) -> Value:
    for layer in layers:
        graph.scope = layer.name
        value = TRANSLATIONS[layer.spec.type](graph, layer, layer.spec, value)
    return value


def _linear(graph: Graph, layer: Layer, spec: LinearSpec, value: Value) -> Value:
    x, shape = value.name, layer.input
    if len(shape.dims) > 1:
        x = graph.reshape(x, 0, *[0] * shape.is_sequence, shape.step_size)
    y = graph.op("MatMul", x, graph.constant(graph.tensor("weight").T))
    return replace(value, name=graph.op("Add", y, graph.weight("bias")) if spec.bias else y)


def _batch_norm(graph: Graph, layer: Layer, spec: BatchNormSpec, value: Value) -> Value:
    tensors = [graph.weight(name) for name in ("weight", "bias", "running_mean", "running_var")]

    def normalized(x: str) -> str:
        return graph.op("BatchNormalization", x, *tensors, epsilon=float(spec.epsilon))

    return windowed.on_each_step(graph, layer, value, normalized)


def _activation(graph: Graph, layer: Layer, spec: ActivationSpec, value: Value) -> Value:
    return replace(value, name=graph.op(spec.type.capitalize(), value.name))


def _leaky_relu(graph: Graph, layer: Layer, spec: LeakyReluSpec, value: Value) -> Value:
    return replace(value, name=graph.op("LeakyRelu", value.name, alpha=float(spec.slope)))


def _gelu(graph: Graph, layer: Layer, spec: ActivationSpec, value: Value) -> Value:
    """Opset 17 has no Gelu."""
    erf = graph.op("Erf", graph.op("Div", value.name, graph.constant(2**0.5)))
    twice = graph.op("Mul", value.name, graph.op("Add", erf, graph.constant(1)))
    return replace(value, name=graph.op("Mul", twice, graph.constant(0.5)))


def _softmax(graph: Graph, layer: Layer, spec: SoftmaxSpec, value: Value) -> Value:
    kind = "Softmax" if spec.type == "softmax" else "LogSoftmax"
    return replace(value, name=graph.op(kind, value.name, axis=1 + layer.input.is_sequence))


def _dropout(graph: Graph, layer: Layer, spec: DropoutSpec, value: Value) -> Value:
    return value


def _reshape(graph: Graph, layer: Layer, spec: ReshapeSpec | FlattenSpec, value: Value) -> Value:
    shape = layer.output
    return replace(value, name=graph.reshape(value.name, 0, *[0] * shape.is_sequence, *shape.dims))


def _sequential(graph: Graph, layer: Layer, spec: SequentialSpec, value: Value) -> Value:
    inner = translate(graph, layer.children, value)
    return replace(value, name=graph.op("Add", value.name, inner.name)) if spec.residual else inner


TRANSLATIONS: dict[str, Callable[[Graph, Layer, Any, Value], Value]] = {
    "convolution": windowed.convolution,
    "pooling": windowed.pooling,
    "linear": _linear,
    "rnn": recurrent.rnn,
    "batch_norm": _batch_norm,
    "dropout": _dropout,
    **dict.fromkeys(["relu", "sigmoid", "tanh"], _activation),
    "leaky_relu": _leaky_relu,
    "gelu": _gelu,
    **dict.fromkeys(["softmax", "log_softmax"], _softmax),
    **dict.fromkeys(["reshape", "flatten"], _reshape),
    "sequential": _sequential,
}
