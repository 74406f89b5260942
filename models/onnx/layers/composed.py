"""The ONNX nodes of the composed layers, which follow from their `forward`."""

from dataclasses import replace
from math import prod

import numpy as np

from trainnet.backends import expressions as ex
from trainnet.backends.expressions import Expr
from trainnet.models.onnx.expressions import ANY_BATCH, ANY_STEPS, Translator
from trainnet.models.onnx.graph import Graph, Value
from trainnet.netcfg.layers.base import ComposedSpec, Layer
from trainnet.network.layers.composed import forward


class _GraphParts:
    """The parts of a layer in an ONNX graph. `network.layers.composed.Parts` explains them."""

    def __init__(self, graph: Graph, layer: Layer, value: Value) -> None:
        self.layer = layer
        self.translator = Translator(graph, {})
        self._graph = graph
        self.translator.free_sizes[ANY_BATCH] = graph.op("Shape", value.name, end=1)
        if value.lengths:
            self.steps = ANY_STEPS
            self.translator.free_sizes[ANY_STEPS] = graph.op("Shape", value.name, start=1, end=2)
            lengths = self.leaf(graph.cast(value.lengths, np.float32), ANY_BATCH)
        else:
            self.steps = layer.input.steps or 1
            lengths = ex.constant(self.steps).expand(ANY_BATCH)
        self.lengths = lengths.reshape(ANY_BATCH, 1, 1, 1)

    def leaf(self, name: str, *shape: int) -> Expr:
        """Return a tensor of the graph as an expression."""
        leaf = ex.variable(name, shape)
        self.translator.names[leaf] = name
        return leaf

    def weight(self, name: str, start: float, deviation: float = 0) -> Expr:
        return self.leaf(self._graph.weight(name), *self.layer.parameter_shapes[name])

    def linear(self, x: Expr, weight: str, bias: str, bound: float) -> Expr:
        rows = x.reshape(-1, x.shape[-1])
        y = rows @ self.weight(weight, 0).transposed() + self.weight(bias, 0)
        return y.reshape(*x.shape[:-1], -1)


def composed(graph: Graph, layer: Layer, spec: ComposedSpec, value: Value) -> Value:
    parts = _GraphParts(graph, layer, value)
    rows = (ANY_BATCH, parts.steps) if layer.input.is_sequence else (ANY_BATCH,)
    channels, *sizes = layer.input.dims
    x = parts.leaf(graph.masked(value, rank=len(rows) + 1 + len(sizes)), *rows, channels, *sizes)
    y = forward(parts, _swapped(x.reshape(ANY_BATCH, parts.steps, channels, prod(sizes))))
    y = _swapped(y.reshape(ANY_BATCH, parts.steps, -1, layer.output.channels))
    return replace(value, name=parts.translator.name_of(y.reshape(*rows, *layer.output.dims)))


def _swapped(x: Expr) -> Expr:
    """Swap the channels and the positions, which moves nothing if there is only one of either."""
    *rows, first, second = x.shape
    return x.reshape(*rows, second, first) if 1 in (first, second) else x.transposed()
