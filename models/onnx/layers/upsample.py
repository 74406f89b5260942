"""The ONNX nodes of `upsample`."""

from trainnet.models.onnx.graph import Graph, Value
from trainnet.models.onnx.layers.sliding import spread_windows
from trainnet.netcfg.layers.base import Layer
from trainnet.netcfg.layers.upsample import UpsampleSpec


def upsample(graph: Graph, layer: Layer, spec: UpsampleSpec, value: Value) -> Value:
    window = spec.window(layer.input)
    scales = graph.constant([1, 1, *window.filter])
    # Measured from the middle of each output, no position lies near the edge between two inputs.
    return spread_windows(
        graph, layer, window, value, lambda x: graph.op("Resize", x, "", scales, mode="nearest")
    )
