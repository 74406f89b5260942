"""The ONNX nodes of `convolution`."""

from trainnet.models.onnx.graph import Graph, Value
from trainnet.models.onnx.layers.sliding import slide_window, window_attributes
from trainnet.netcfg.layers.base import Layer
from trainnet.netcfg.layers.convolution import ConvolutionSpec


def convolution(graph: Graph, layer: Layer, spec: ConvolutionSpec, value: Value) -> Value:
    window = spec.window(layer.input)
    tensors = [graph.weight(name) for name in layer.parameter_shapes]
    attributes = window_attributes(window) | {"dilations": [axis.dilation for axis in window.axes]}
    return slide_window(
        graph, layer, window, value, lambda x: graph.op("Conv", x, *tensors, **attributes)
    )
