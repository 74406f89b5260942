"""The ops of an activation layer."""

from trainnet.backends import ops
from trainnet.backends.ops import Tensor
from trainnet.netcfg.layers.activation import ActivationSpec, LeakyReluSpec
from trainnet.netcfg.layers.base import Layer
from trainnet.network.builder import Builder, Value


def function_of(spec: ActivationSpec | LeakyReluSpec) -> ops.Activation:
    return ops.Activation(spec.type, spec.slope if isinstance(spec, LeakyReluSpec) else 0.0)


def activation(
    builder: Builder, layer: Layer, spec: ActivationSpec | LeakyReluSpec, value: Value
) -> Value:
    function = function_of(spec)
    out = builder.output(value)
    builder.emit(ops.Activate(activation=function, x=value.tensor, y=out.tensor))

    def backward(dy: Tensor) -> None:
        saved = out.tensor if function.derives_from_output else value.tensor
        dx = builder.needed_gradient(value)
        builder.emit(ops.ActivateBackward(activation=function, saved=saved, dy=dy, dx=dx))

    builder.on_backward(out, backward)
    return out
