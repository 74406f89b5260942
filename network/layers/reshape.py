"""Reshaping moves nothing. The value remembers its order, and a `linear` absorbs that order
into its weights; only a layer that needs another one pays for a transpose."""

from dataclasses import replace

from trainnet.netcfg.layers.base import Layer
from trainnet.netcfg.layers.reshape import FlattenSpec, ReshapeSpec
from trainnet.network.builder import Builder, Value
from trainnet.network.parameters import Order


def reshape(builder: Builder, layer: Layer, spec: ReshapeSpec, value: Value) -> Value:
    return replace(value, shape=layer.output)


def flatten(builder: Builder, layer: Layer, spec: FlattenSpec, value: Value) -> Value:
    step = value.order
    order = Order.of(value.steps * step.outer, step.channels, step.positions)
    return replace(value, shape=layer.output, order=order)
