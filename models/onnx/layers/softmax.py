"""The ONNX nodes of `softmax` and `log_softmax`."""

from dataclasses import replace

from trainnet.models.onnx.graph import Graph, Value
from trainnet.netcfg.layers.base import Layer
from trainnet.netcfg.layers.softmax import SoftmaxSpec


def softmax(graph: Graph, layer: Layer, spec: SoftmaxSpec, value: Value) -> Value:
    kind = "Softmax" if spec.type == "softmax" else "LogSoftmax"
    return replace(value, name=graph.op(kind, value.name, axis=2 if layer.input.is_sequence else 1))
