"""What the lowerings of convolution, pooling and upsample have in common."""

from dataclasses import replace

from trainnet.backends import ops
from trainnet.backends.ops import Tensor
from trainnet.netcfg.geometry import Window
from trainnet.netcfg.layers.base import Layer
from trainnet.network.builder import Builder, Value


def is_ragged_in_time(value: Value) -> bool:
    """Return whether a filter would slide along sequences of different lengths."""
    return value.shape.is_vector_sequence and value.shape.shortest is not None


def window_lengths(
    builder: Builder, layer: Layer, window: Window, value: Value, transposed: bool = False
) -> Tensor:
    """Return the lengths of the layer's output. Sliding along time can change them."""
    is_along_time = value.shape.is_vector_sequence and layer.output.is_sequence
    time = window.axes[0]
    if not is_along_time or (time.stride == 1 and time.output == time.size):
        return value.lengths
    lengths = builder.temporary(builder.batch, dtype="int32")
    builder.emit(ops.SlideLengths(window=window, transposed=transposed, x=value.lengths, y=lengths))
    return lengths


def window_output(
    builder: Builder,
    layer: Layer,
    window: Window,
    value: Value,
    learns: bool,
    transposed: bool = False,
) -> Value:
    """Return a new value for the layer's output, with its lengths."""
    lengths = window_lengths(builder, layer, window, value, transposed)
    return replace(builder.output(value, layer.output, learns), lengths=lengths)
