"""Convolution and pooling: over each image, or along time on a sequence of vectors."""

from collections.abc import Callable
from dataclasses import replace

from trainnet.models.onnx.graph import Graph, Value
from trainnet.netcfg.geometry import Axis, Window
from trainnet.netcfg.layers.base import Layer

Nodes = Callable[[str], str]  # adds nodes for an input [rows, channels, ...]; gives their output


def on_each_step(graph: Graph, layer: Layer, value: Value, nodes: Nodes) -> Value:
    if not layer.input.is_sequence:
        return Value(nodes(value.name))
    y = nodes(graph.reshape(value.name, -1, *layer.input.dims))
    batch_and_steps = graph.op("Shape", value.name, end=2)
    shape = graph.op("Concat", batch_and_steps, graph.whole(layer.output.dims), axis=0)
    return replace(value, name=graph.op("Reshape", y, shape))


def end_padding(axis: Axis) -> int:
    """Rounding up is rounding down with more padding, short of a window that holds nothing else.
    Runtimes differ over `ceil_mode`, and agree on this."""
    if not axis.round_up:
        return axis.padding_after
    return min(axis.padding_after + axis.stride - 1, axis.filter - 1)


def window_attributes(window: Window) -> dict[str, list[int]]:
    return {
        "kernel_shape": list(window.filter),
        "strides": [axis.stride for axis in window.axes],
        "pads": [*(axis.padding for axis in window.axes), *map(end_padding, window.axes)],
    }


def slid_output(
    graph: Graph, layer: Layer, window: Window, value: Value, nodes: Nodes, filler: float = 0.0
) -> Value:
    """A filter that passes a sequence's end reads `filler` there."""
    if not layer.input.is_vector_sequence:
        return on_each_step(graph, layer, value, nodes)
    x = graph.op("Transpose", graph.masked(value, filler), perm=[0, 2, 1])
    y, (time,) = graph.op("Transpose", nodes(x), perm=[0, 2, 1]), window.axes
    if value.lengths is None:
        return Value(y)
    slack = time.padding + end_padding(time) - time.reach + time.stride
    spanned = graph.op("Add", value.lengths, graph.whole(slack))
    return Value(y, graph.op("Div", spanned, graph.whole(time.stride)))
