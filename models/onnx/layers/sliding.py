"""Slides a convolution's or pooling's window over each image, or along a sequence's time axis."""

from collections.abc import Callable
from dataclasses import replace

from trainnet.models.onnx.graph import Graph, Value
from trainnet.netcfg.geometry import Axis, Window
from trainnet.netcfg.layers.base import Layer

Nodes = Callable[[str], str]  # adds nodes for an input [rows, channels, ...]; gives their output


def on_each_step(graph: Graph, layer: Layer, value: Value, nodes: Nodes) -> Value:
    """Apply `nodes` to each sample or, for sequences, to each step of each sample."""
    if not layer.input.is_sequence:
        return Value(nodes(value.name))
    y = nodes(graph.reshape(value.name, -1, *layer.input.dims))
    batch_and_steps = graph.op("Shape", value.name, end=2)
    shape = graph.op("Concat", batch_and_steps, graph.int64(layer.output.dims), axis=0)
    return replace(value, name=graph.op("Reshape", y, shape))


def end_padding(axis: Axis) -> int:
    """Return the padding after an axis, with any rounding up expressed as more padding.

    Runtimes differ over `ceil_mode`, but agree on padding. No window may hold padding alone.
    """
    if not axis.round_up:
        return axis.padding_after
    return min(axis.padding_after + axis.stride - 1, axis.filter - 1)


def window_attributes(window: Window) -> dict[str, list[int]]:
    return {
        "kernel_shape": list(window.filter),
        "strides": [axis.stride for axis in window.axes],
        "pads": [*(axis.padding for axis in window.axes), *map(end_padding, window.axes)],
    }


def slide_window(
    graph: Graph, layer: Layer, window: Window, value: Value, nodes: Nodes, filler: float = 0.0
) -> Value:
    """Apply `nodes` to images or along time. Past a sequence's end, the filter reads `filler`."""
    if not layer.input.is_vector_sequence:
        return on_each_step(graph, layer, value, nodes)
    y = _along_time(graph, graph.masked(value, filler), nodes)
    (time,) = window.axes
    if value.lengths is None:
        return Value(y)
    slack = time.padding + end_padding(time) - time.reach + time.stride
    spanned = graph.op("Add", value.lengths, graph.int64(slack))
    return Value(y, graph.op("Div", spanned, graph.int64(time.stride)))


def spread_windows(graph: Graph, layer: Layer, window: Window, value: Value, nodes: Nodes) -> Value:
    """Apply `nodes`, which make a window of the output from each position of the input."""
    if not layer.input.is_vector_sequence:
        return on_each_step(graph, layer, value, nodes)
    y = _along_time(graph, graph.masked(value), nodes)
    (time,) = window.axes
    if value.lengths is None:
        return Value(y)
    strides = graph.op("Mul", value.lengths, graph.int64(time.stride))
    return Value(y, graph.op("Add", strides, graph.int64(time.size_for(0))))


def _along_time(graph: Graph, x: str, nodes: Nodes) -> str:
    """Apply `nodes` to x [batch, steps, channels], with time as the last axis."""
    return graph.op("Transpose", nodes(graph.op("Transpose", x, perm=[0, 2, 1])), perm=[0, 2, 1])
