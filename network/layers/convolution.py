"""The ops of `convolution`: over each image, or along time on a sequence of vectors."""

from trainnet.backends import ops
from trainnet.backends.ops import Tensor
from trainnet.netcfg.layers.base import Layer
from trainnet.netcfg.layers.convolution import ConvolutionSpec
from trainnet.network.builder import Builder, Value
from trainnet.network.layers.sliding import is_ragged_in_time, window_output
from trainnet.network.parameters import Order


def _masked(builder: Builder, value: Value) -> Value:
    """Zero the steps past each sequence's end, which a filter must read as padding."""
    out = builder.output(value)
    shape = (builder.batch, value.steps, -1)

    def mask(x: Tensor, y: Tensor) -> None:
        builder.emit(ops.Mask(lengths=value.lengths, x=x.view(*shape), y=y.view(*shape)))

    mask(value.tensor, out.tensor)
    builder.on_backward(out, lambda dy: mask(dy, builder.needed_gradient(value)))
    return out


def convolution(builder: Builder, layer: Layer, spec: ConvolutionSpec, value: Value) -> Value:
    """Emit a convolution of x [images, positions, channels], with its backward pass."""
    window = spec.window(layer.input)
    channels = layer.input.channels
    value = builder.arranged(value)
    if is_ragged_in_time(value):
        value = _masked(builder, value)
    bound = (channels * window.taps) ** -0.5
    weight = builder.parameter(layer, "weight", bound, Order.of(1, channels, window.taps))
    bias = builder.parameter(layer, "bias", bound) if spec.bias else None
    out = window_output(builder, layer, window, value, weight.is_trained)
    x = value.tensor.view(-1, window.input_positions, channels)
    y = out.tensor.view(-1, window.output_positions, spec.num_output)
    builder.emit(
        ops.Convolution(
            window=window,
            x=x,
            y=y,
            weight=builder.weight(weight),
            bias=builder.weight(bias) if bias else None,
        )
    )

    def backward(dy: Tensor) -> None:
        builder.emit(
            ops.ConvolutionBackward(
                window=window,
                x=x,
                dy=dy.view(*y.shape),
                dx=builder.gradient(value, *x.shape),
                weight=builder.weight(weight),
                dweight=builder.weight_gradient(weight),
                dbias=builder.weight_gradient(bias),
            )
        )

    builder.on_backward(out, backward)
    return out
