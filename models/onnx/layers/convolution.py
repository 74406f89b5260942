"""The ONNX nodes of `convolution`."""

from trainnet.models.onnx.graph import Graph, Value
from trainnet.models.onnx.layers.sliding import slide_window, spread_windows, window_attributes
from trainnet.netcfg.layers.base import Layer
from trainnet.netcfg.layers.convolution import ConvolutionSpec


def convolution(graph: Graph, layer: Layer, spec: ConvolutionSpec, value: Value) -> Value:
    window = spec.window(layer.input)
    tensors = [graph.weight(name) for name in layer.parameter_shapes]
    attributes: dict[str, object] = {
        **window_attributes(window),
        "dilations": [axis.dilation for axis in window.axes],
        "group": spec.groups,
    }
    if not spec.transposed:
        return slide_window(
            graph, layer, window, value, lambda x: graph.op("Conv", x, *tensors, **attributes)
        )
    attributes["output_padding"] = [(a.padded - a.reach) % a.stride for a in window.axes]
    return spread_windows(
        graph, layer, window, value, lambda x: graph.op("ConvTranspose", x, *tensors, **attributes)
    )
