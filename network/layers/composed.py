"""Composed layers, which are only a spec and a function `forward` on expressions.

That function is in the file beside this one that has the layer's name. It takes the input as
[batch, steps, positions, channels], where an absent axis has size 1. It returns the output's values
in that order, in any shape. The ops of both passes follow from it, and so do the ONNX nodes.
"""

from importlib import import_module
from math import prod
from typing import Protocol

from trainnet.backends.expressions import Expr
from trainnet.netcfg.layers.base import ComposedSpec, Layer
from trainnet.network.builder import Builder, Value
from trainnet.network.composing import Composer
from trainnet.network.layers.linear import project
from trainnet.network.parameters import Order


class Parts(Protocol):
    """What a composed layer's `forward` builds on, besides its input."""

    layer: Layer
    lengths: Expr  # [batch, 1, 1, 1]: each sample's real steps, or 0 where a batch has no sample

    def weight(self, name: str, start: float, deviation: float = 0) -> Expr:
        """Return one of the layer's tensors. It starts as normal draws around `start`."""

    def linear(self, x: Expr, weight: str, bias: str, bound: float) -> Expr:
        """Apply two of the layer's tensors to x [batch, steps, 1, channels], as `linear` would.

        The weight starts within `bound` of 0, and the bias at 0.
        """


def forward(parts: Parts, x: Expr) -> Expr:
    spec = parts.layer.spec
    y: Expr = import_module(f"trainnet.network.layers.{spec.type}").forward(parts, spec, x)
    return y


class _PlanParts:
    """The parts of a layer in a plan."""

    def __init__(self, builder: Builder, layer: Layer, value: Value) -> None:
        self.layer = layer
        self.lengths = value.lengths.expression(-1, 1, 1, 1)
        self.composer = Composer(builder)
        self._builder = builder
        self._value = value

    def weight(self, name: str, start: float, deviation: float = 0) -> Expr:
        shape = self.layer.parameter_shapes[name]
        as_in_pytorch = Order.plain(prod(shape))
        parameter = self._builder.parameter(
            self.layer, name, start, as_in_pytorch, is_constant=True, deviation=deviation
        )
        return self.composer.weight(parameter).reshape(*shape)

    def linear(self, x: Expr, weight: str, bias: str, bound: float) -> Expr:
        builder = self._builder
        value = self.composer.write(x, self.layer.input.with_dims(x.shape[-1]), self._value.lengths)
        matrix = builder.parameter(self.layer, weight, bound)
        offsets = builder.parameter(self.layer, bias, 0, is_constant=True)
        return self.composer.read(project(builder, value, matrix, offsets))


def composed(builder: Builder, layer: Layer, spec: ComposedSpec, value: Value) -> Value:
    parts = _PlanParts(builder, layer, value)
    y = forward(parts, parts.composer.read(value))
    return parts.composer.write(y, layer.output, value.lengths)
