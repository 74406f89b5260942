"""The ONNX nodes of `pooling`."""

from dataclasses import replace
from functools import reduce

import numpy as np

from trainnet.backends.interface import Array
from trainnet.models.onnx.graph import Graph, Value
from trainnet.models.onnx.layers.sliding import slide_window, window_attributes
from trainnet.netcfg.geometry import Axis
from trainnet.netcfg.layers.base import Layer
from trainnet.netcfg.layers.pooling import PoolingSpec


def pooling(graph: Graph, layer: Layer, spec: PoolingSpec, value: Value) -> Value:
    window = spec.window(layer.input)
    is_along_time = layer.input.is_vector_sequence
    if spec.is_global and is_along_time:
        return Value(_over_all_steps(graph, spec, value))
    attributes = window_attributes(window)
    if spec.mode == "max":
        return slide_window(
            graph, layer, window, value, lambda x: graph.op("MaxPool", x, **attributes), -np.inf
        )
    with_padding = spec.mode == "average_include_padding"
    is_ragged = is_along_time and value.lengths is not None

    def mean(x: str) -> str:
        y = graph.op(
            "AveragePool", x, count_include_pad=int(with_padding or is_ragged), **attributes
        )
        if with_padding and not is_ragged:
            counted = reduce(np.multiply.outer, map(_taps_within_padding, window.axes))
            if counted.min() < window.taps:
                return graph.op("Mul", y, graph.constant(window.taps / counted))
        return y

    out = slide_window(graph, layer, window, value, mean)
    if is_along_time and value.lengths:
        factors = _ragged_factors(graph, window.axes[0], with_padding, out.name, value.lengths)
        return replace(out, name=graph.op("Mul", out.name, factors))
    return out


def _taps_within_padding(axis: Axis) -> Array:
    """Count each window's taps in the padded input, without those that rounding up adds."""
    taps: Array = np.minimum(axis.padded - axis.stride * np.arange(axis.output), axis.filter)
    return taps


def _ragged_factors(graph: Graph, time: Axis, with_padding: bool, y: str, lengths: str) -> str:
    """Return factors [batch, steps, 1] that turn a whole filter's mean into the counted taps'."""
    numbers = graph.reshape(graph.step_numbers(y), 1, -1, 1)
    starts = graph.op("Mul", numbers, graph.int64(time.stride))  # from the padding's first step
    counted_padding_after = time.padding_after if with_padding else 0
    ends = graph.int64(time.padding + counted_padding_after)
    ends = graph.op("Add", graph.reshape(lengths, -1, 1, 1), ends)
    stops = graph.op("Min", graph.op("Add", starts, graph.int64(time.filter)), ends)
    if not with_padding:
        starts = graph.op("Max", starts, graph.int64(time.padding))
    counted = graph.op("Max", graph.op("Sub", stops, starts), graph.int64(1))
    return graph.op("Div", graph.constant(time.filter), graph.cast(counted, np.float32))


def _over_all_steps(graph: Graph, spec: PoolingSpec, value: Value) -> str:
    if spec.mode == "max":
        return graph.op("ReduceMax", graph.masked(value, -np.inf), axes=[1], keepdims=0)
    if value.lengths is None:
        return graph.op("ReduceMean", value.name, axes=[1], keepdims=0)
    total = graph.op("ReduceSum", graph.masked(value), graph.int64([1]), keepdims=0)
    return graph.op("Div", total, graph.cast(graph.reshape(value.lengths, -1, 1), np.float32))
