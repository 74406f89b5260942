"""The ops of `linear`."""

from trainnet.backends import ops
from trainnet.backends.ops import Tensor
from trainnet.netcfg.layers.base import Layer
from trainnet.netcfg.layers.linear import LinearSpec
from trainnet.network.builder import Builder, Value
from trainnet.network.parameters import Parameter


def project(
    builder: Builder, value: Value, weight: Parameter | Tensor, bias: Parameter | None
) -> Value:
    """Emit y = value @ weight + bias. A `weight` given as a Tensor is a constant matrix."""
    matrix = weight if isinstance(weight, Tensor) else builder.weight(weight)
    dweight = None if isinstance(weight, Tensor) else builder.weight_gradient(weight)
    dbias = builder.weight_gradient(bias)
    out = builder.output(value, value.shape.with_dims(matrix.shape[1]), bool(dweight or dbias))
    x = value.tensor.view(value.rows, -1)
    y = out.tensor.view(value.rows, -1)
    builder.emit(ops.Linear(x=x, y=y, weight=matrix, bias=builder.weight(bias) if bias else None))

    def backward(dy: Tensor) -> None:
        builder.emit(
            ops.LinearBackward(
                x=x,
                dy=dy.view(*y.shape),
                dx=builder.gradient(value, *x.shape),
                weight=matrix,
                # Kernels take the bias's gradient along with the weight's.
                dweight=dweight or (dbias and builder.temporary(*matrix.shape)),
                dbias=dbias,
            )
        )

    builder.on_backward(out, backward)
    return out


def linear(builder: Builder, layer: Layer, spec: LinearSpec, value: Value) -> Value:
    """Emit a linear layer, whose weights are stored in the order in which its input lies."""
    bound = layer.input.step_size**-0.5
    weight = builder.parameter(layer, "weight", bound, value.order)
    bias = builder.parameter(layer, "bias", bound) if spec.bias else None
    return project(builder, value, weight, bias)
