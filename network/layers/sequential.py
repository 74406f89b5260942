"""The ops of `sequential`: its layers in turn, and the sum of a residual block."""

from trainnet.backends import ops
from trainnet.netcfg.layers.base import Layer
from trainnet.netcfg.layers.sequential import SequentialSpec
from trainnet.network.builder import Builder, Value


def sequential(builder: Builder, layer: Layer, spec: SequentialSpec, value: Value) -> Value:
    inner = builder.lower(layer.branches[0], value)
    if not spec.residual:
        return inner
    shortcut = builder.lower(layer.branches[1], value)
    inner = builder.arranged(inner, shortcut.order)
    out = builder.output(shortcut, learns=inner.learns)
    builder.emit(ops.Add(x=shortcut.tensor, other=inner.tensor, y=out.tensor))

    def backward(dy: ops.Tensor) -> None:
        builder.pass_back(shortcut, dy)
        builder.pass_back(inner, dy)

    builder.on_backward(out, backward)
    return builder.lower(layer.after, out)
