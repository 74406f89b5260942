"""Convolution and pooling: over each image, or along time on a sequence of vectors."""

from dataclasses import replace

from trainnet.backends import ops
from trainnet.netcfg.geometry import Window
from trainnet.netcfg.layers.base import Layer
from trainnet.network.builder import Builder, Value


def is_ragged_in_time(value: Value) -> bool:
    return value.shape.is_vector_sequence and value.shape.shortest is not None


def slid_output(
    builder: Builder, layer: Layer, window: Window, value: Value, learns: bool
) -> Value:
    out = builder.output(value, layer.output, learns)
    if value.shape.is_vector_sequence and layer.output.is_sequence:
        out = replace(out, lengths=builder.temporary(builder.batch, dtype="int32"))
        builder.emit(ops.SlideLengths(window=window, x=value.lengths, y=out.lengths))
    return out
