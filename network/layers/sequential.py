"""The ops of `sequential`: its layers in turn, and the sum of a residual block."""

from trainnet.backends import ops
from trainnet.netcfg.layers.base import Layer
from trainnet.netcfg.layers.sequential import SequentialSpec
from trainnet.network.builder import Builder, Value


def sequential(builder: Builder, layer: Layer, spec: SequentialSpec, value: Value) -> Value:
    inner = builder.lower(layer.children, value)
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
