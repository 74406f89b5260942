"""The ONNX nodes of the activation layers."""

from dataclasses import replace

from trainnet.models.onnx.graph import Graph, Value
from trainnet.netcfg.layers.activation import ActivationSpec, LeakyReluSpec
from trainnet.netcfg.layers.base import Layer


def activation(graph: Graph, layer: Layer, spec: ActivationSpec, value: Value) -> Value:
    return replace(value, name=graph.op(spec.type.capitalize(), value.name))


def leaky_relu(graph: Graph, layer: Layer, spec: LeakyReluSpec, value: Value) -> Value:
    return replace(value, name=graph.op("LeakyRelu", value.name, alpha=float(spec.slope)))


def gelu(graph: Graph, layer: Layer, spec: ActivationSpec, value: Value) -> Value:
    """Build x * (1 + erf(x / sqrt(2))) / 2, since opset 17 has no Gelu node."""
    erf = graph.op("Erf", graph.op("Div", value.name, graph.constant(2**0.5)))
    twice = graph.op("Mul", value.name, graph.op("Add", erf, graph.constant(1)))
    return replace(value, name=graph.op("Mul", twice, graph.constant(0.5)))
