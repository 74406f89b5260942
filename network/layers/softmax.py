"""The ops of `softmax` and `log_softmax`."""

from trainnet.backends import ops
from trainnet.backends.ops import Tensor
from trainnet.netcfg.layers.base import Layer
from trainnet.netcfg.layers.softmax import SoftmaxSpec
from trainnet.network.builder import Builder, Value


def softmax(builder: Builder, layer: Layer, spec: SoftmaxSpec, value: Value) -> Value:
    value = builder.arranged(value)
    out = builder.output(value)
    shape = (-1, value.shape.channels)
    log = spec.type == "log_softmax"
    y = out.tensor.view(*shape)
    builder.emit(ops.Softmax(log=log, x=value.tensor.view(*shape), y=y))

    def backward(dy: Tensor) -> None:
        dx = builder.needed_gradient(value, *shape)
        builder.emit(ops.SoftmaxBackward(log=log, y=y, dy=dy.view(*shape), dx=dx))

    builder.on_backward(out, backward)
    return out
