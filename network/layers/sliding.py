"""What the lowerings of convolution and pooling have in common."""

from dataclasses import replace

from trainnet.backends import ops
from trainnet.netcfg.geometry import Window
from trainnet.netcfg.layers.base import Layer
from trainnet.network.builder import Builder, Value


def is_ragged_in_time(value: Value) -> bool:
    """Return whether a filter would slide along sequences of different lengths."""
    return value.shape.is_vector_sequence and value.shape.shortest is not None


def window_output(
    builder: Builder, layer: Layer, window: Window, value: Value, learns: bool
) -> Value:
    """Return a new value for the layer's output. Sliding along time gives it new lengths."""
    out = builder.output(value, layer.output, learns)
    if value.shape.is_vector_sequence and layer.output.is_sequence:
        out = replace(out, lengths=builder.temporary(builder.batch, dtype="int32"))
        builder.emit(ops.SlideLengths(window=window, x=value.lengths, y=out.lengths))
    return out
