"""The ONNX nodes of `pooling`."""

from dataclasses import replace
from functools import reduce

import numpy as np

from trainnet.backends.interface import Array
from trainnet.models.onnx.graph import Graph, Value
from trainnet.models.onnx.layers.sliding import slid_output, window_attributes
from trainnet.netcfg.geometry import Axis
from trainnet.netcfg.layers.base import Layer
from trainnet.netcfg.layers.pooling import PoolingSpec


def pooling(graph: Graph, layer: Layer, spec: PoolingSpec, value: Value) -> Value:
    window, is_along_time = spec.window(layer.input), layer.input.is_vector_sequence
    if spec.is_global and is_along_time:
        return Value(_over_all_steps(graph, spec, value))
    attributes = window_attributes(window)
    if spec.mode == "max":
        return slid_output(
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

    out = slid_output(graph, layer, window, value, mean)
    if is_along_time and value.lengths:
        factors = _ragged_factors(graph, window.axes[0], with_padding, out.name, value.lengths)
        return replace(out, name=graph.op("Mul", out.name, factors))
    return out


def _taps_within_padding(axis: Axis) -> Array:
    """For each window. What rounding up adds at the end is never counted."""
    taps: Array = np.minimum(axis.padded - axis.stride * np.arange(axis.output), axis.filter)
    return taps


def _ragged_factors(graph: Graph, time: Axis, with_padding: bool, y: str, lengths: str) -> str:
    """[batch, steps of y, 1]: turns a mean over the whole filter into one over the counted taps."""
    numbers = graph.reshape(graph.step_numbers(y), 1, -1, 1)
    starts = graph.op("Mul", numbers, graph.whole(time.stride))  # from the padding's first step
    ends = graph.whole(time.padding + time.padding_after * with_padding)
    ends = graph.op("Add", graph.reshape(lengths, -1, 1, 1), ends)
    stops = graph.op("Min", graph.op("Add", starts, graph.whole(time.filter)), ends)
    if not with_padding:
        starts = graph.op("Max", starts, graph.whole(time.padding))
    counted = graph.op("Max", graph.op("Sub", stops, starts), graph.whole(1))
    return graph.op("Div", graph.constant(time.filter), graph.cast(counted, np.float32))


def _over_all_steps(graph: Graph, spec: PoolingSpec, value: Value) -> str:
    if spec.mode == "max":
        return graph.op("ReduceMax", graph.masked(value, -np.inf), axes=[1], keepdims=0)
    if value.lengths is None:
        return graph.op("ReduceMean", value.name, axes=[1], keepdims=0)
    total = graph.op("ReduceSum", graph.masked(value), graph.whole([1]), keepdims=0)
    return graph.op("Div", total, graph.cast(graph.reshape(value.lengths, -1, 1), np.float32))
