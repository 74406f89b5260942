"""Convolution and pooling: over each image, or along time on a sequence of vectors."""

from dataclasses import replace

from trainnet.backends import ops
from trainnet.backends.ops import Tensor
from trainnet.netcfg.geometry import Window
from trainnet.netcfg.layers.base import Layer
from trainnet.netcfg.layers.windowed import ConvolutionSpec, PoolingSpec
from trainnet.network.builder import Builder, Value
from trainnet.network.parameters import Order


def _is_ragged_in_time(value: Value) -> bool:
    return value.shape.is_vector_sequence and value.shape.shortest is not None


def _masked(builder: Builder, value: Value) -> Value:
    """A filter that passes a sequence's end must read zeros there, as it would from padding."""
    out, shape = builder.output(value), (builder.batch, value.steps, -1)

    def mask(x: Tensor, y: Tensor) -> None:
        builder.emit(ops.Mask(lengths=value.lengths, x=x.view(*shape), y=y.view(*shape)))

    mask(value.tensor, out.tensor)
    builder.on_backward(out, lambda dy: mask(dy, builder.needed_gradient(value)))
    return out


def _slid(builder: Builder, layer: Layer, window: Window, value: Value, learns: bool) -> Value:
    out = builder.output(value, layer.output, learns)
    if value.shape.is_vector_sequence and layer.output.is_sequence:
        out = replace(out, lengths=builder.temporary(builder.batch, dtype="int32"))
        builder.emit(ops.SlideLengths(window=window, x=value.lengths, y=out.lengths))
    return out


def convolution(builder: Builder, layer: Layer, spec: ConvolutionSpec, value: Value) -> Value:
    window, channels, value = (
        spec.window(layer.input),
        layer.input.channels,
        builder.arranged(value),
    )
    if _is_ragged_in_time(value):
        value = _masked(builder, value)
    bound = (channels * window.taps) ** -0.5
    weight = builder.parameter(layer, "weight", bound, Order.of(1, channels, window.taps))
    bias = builder.parameter(layer, "bias", bound) if spec.bias else None
    out = _slid(builder, layer, window, value, weight.is_trained)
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


def pooling(builder: Builder, layer: Layer, spec: PoolingSpec, value: Value) -> Value:
    window, channels, value = (
        spec.window(layer.input),
        layer.input.channels,
        builder.arranged(value),
    )
    out = _slid(builder, layer, window, value, learns=False)
    x = value.tensor.view(-1, window.input_positions, channels)
    y = out.tensor.view(-1, window.output_positions, channels)
    lengths = value.lengths if _is_ragged_in_time(value) else None
    remembers = spec.mode == "max" and builder.training and value.learns
    choices = builder.temporary(*y.shape, dtype="int32") if remembers else None
    builder.emit(
        ops.Pooling(window=window, mode=spec.mode, x=x, y=y, lengths=lengths, choices=choices)
    )

    def backward(dy: Tensor) -> None:
        builder.emit(
            ops.PoolingBackward(
                window=window,
                mode=spec.mode,
                x=x,
                dy=dy.view(*y.shape),
                dx=builder.gradient(value, *x.shape),
                lengths=lengths,
                choices=choices,
            )
        )

    builder.on_backward(out, backward)
    return out
