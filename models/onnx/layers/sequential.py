"""The ONNX nodes of `sequential`."""

from dataclasses import replace

from trainnet.models.onnx.graph import Graph, Value
from trainnet.netcfg.layers.base import Layer
from trainnet.netcfg.layers.sequential import SequentialSpec


def sequential(graph: Graph, layer: Layer, spec: SequentialSpec, value: Value) -> Value:
    inner = graph.translate(layer.branches[0], value)
    if not spec.residual:
        return inner
    shortcut = graph.translate(layer.branches[1], value)
    total = replace(shortcut, name=graph.op("Add", shortcut.name, inner.name))
    return graph.translate(layer.after, total)
