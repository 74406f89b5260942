"""The ONNX nodes of `reshape` and `flatten`."""

from dataclasses import replace

from trainnet.models.onnx.graph import Graph, Value
from trainnet.netcfg.layers.base import Layer
from trainnet.netcfg.layers.reshape import FlattenSpec, ReshapeSpec


def reshape(graph: Graph, layer: Layer, spec: ReshapeSpec | FlattenSpec, value: Value) -> Value:
    shape = layer.output
    batch_and_steps = (0, 0) if shape.is_sequence else (0,)
    return replace(value, name=graph.reshape(value.name, *batch_and_steps, *shape.dims))
