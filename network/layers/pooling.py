"""The ops of `pooling`: over each image, or along time on a sequence of vectors."""

from trainnet.backends import ops
from trainnet.backends.ops import Tensor
from trainnet.netcfg.layers.base import Layer
from trainnet.netcfg.layers.pooling import PoolingSpec
from trainnet.network.builder import Builder, Value
from trainnet.network.layers.sliding import is_ragged_in_time, window_output


def pooling(builder: Builder, layer: Layer, spec: PoolingSpec, value: Value) -> Value:
    """Emit a pooling of x [images, positions, channels], with its backward pass."""
    window = spec.window(layer.input)
    channels = layer.input.channels
    value = builder.arranged(value)
    out = window_output(builder, layer, window, value, learns=False)
    x = value.tensor.view(-1, window.input_positions, channels)
    y = out.tensor.view(-1, window.output_positions, channels)
    lengths = value.lengths if is_ragged_in_time(value) else None
    keeps_argmax = spec.mode == "max" and builder.training and value.learns
    choices = builder.temporary(*y.shape, dtype="int32") if keeps_argmax else None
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
