"""The ONNX nodes of `linear`."""

from dataclasses import replace

from trainnet.models.onnx.graph import Graph, Value
from trainnet.netcfg.layers.base import Layer
from trainnet.netcfg.layers.linear import LinearSpec


def linear(graph: Graph, layer: Layer, spec: LinearSpec, value: Value) -> Value:
    x = value.name
    shape = layer.input
    if len(shape.dims) > 1:
        batch_and_steps = (0, 0) if shape.is_sequence else (0,)
        x = graph.reshape(x, *batch_and_steps, shape.step_size)
    y = graph.op("MatMul", x, graph.constant(graph.tensor("weight").T))
    return replace(value, name=graph.op("Add", y, graph.weight("bias")) if spec.bias else y)
