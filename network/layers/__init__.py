"""Each layer's ops, forward and backward."""

from collections.abc import Callable
from typing import Any

from trainnet.backends import ops
from trainnet.netcfg.layers.base import Layer
from trainnet.netcfg.layers.structure import SequentialSpec
from trainnet.network.builder import Builder, Value
from trainnet.network.layers import pointwise, structure, weighted, windowed


def lower(builder: Builder, layers: tuple[Layer, ...], value: Value) -> Value:
    for layer in layers:
        builder.layer = layer.name
        value = LOWERINGS[layer.spec.type](builder, layer, layer.spec, value)
    return value


def _sequential(builder: Builder, layer: Layer, spec: SequentialSpec, value: Value) -> Value:
    inner = lower(builder, layer.children, value)
    if not spec.residual:
        return inner
    inner = builder.arranged(inner, value.order)
    out = builder.output(value, learns=inner.learns)
    builder.emit(ops.Add(x=value.tensor, other=inner.tensor, y=out.tensor))

    def backward(dy: ops.Tensor) -> None:
        builder.pass_back(value, dy)
        builder.pass_back(inner, dy)

    builder.on_backward(out, backward)
    return out


LOWERINGS: dict[str, Callable[[Builder, Layer, Any, Value], Value]] = {
    "convolution": windowed.convolution,
    "pooling": windowed.pooling,
    "linear": weighted.linear,
    "rnn": weighted.rnn,
    "batch_norm": pointwise.batch_norm,
    "dropout": pointwise.dropout,
    **dict.fromkeys(["relu", "leaky_relu", "gelu", "sigmoid", "tanh"], pointwise.activation),
    **dict.fromkeys(["softmax", "log_softmax"], pointwise.softmax),
    "reshape": structure.reshape,
    "flatten": structure.flatten,
    "sequential": _sequential,
}
