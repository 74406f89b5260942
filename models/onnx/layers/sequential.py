"""The ONNX nodes of `sequential`."""

from dataclasses import replace

from trainnet.models.onnx.graph import Graph, Value
from trainnet.netcfg.layers.base import Layer
from trainnet.netcfg.layers.sequential import SequentialSpec


def sequential(graph: Graph, layer: Layer, spec: SequentialSpec, value: Value) -> Value:
    inner = graph.translate(layer.children, value)
    if not spec.residual:
        return inner
    return replace(value, name=graph.op("Add", value.name, inner.name))
