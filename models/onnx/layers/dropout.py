"""`dropout` adds no ONNX node, since it does nothing when a model predicts."""

from trainnet.models.onnx.graph import Graph, Value
from trainnet.netcfg.layers.base import Layer
from trainnet.netcfg.layers.dropout import DropoutSpec


def dropout(graph: Graph, layer: Layer, spec: DropoutSpec, value: Value) -> Value:
    return value
