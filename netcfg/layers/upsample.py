"""The keys and shape rule of `upsample`."""

from typing import Literal

from pydantic import Field

from trainnet.netcfg.fields import AxisSizes
from trainnet.netcfg.geometry import Axis, Window
from trainnet.netcfg.layers.base import LayerSpec
from trainnet.netcfg.layers.sliding import filter_axes, per_axis, transposed_output_shape
from trainnet.netcfg.shapes import Shape


class UpsampleSpec(LayerSpec):
    """Enlarges an image by repeating each position; on a sequence of vectors, each step."""

    type: Literal["upsample"]
    factor: AxisSizes = Field((2,), description="How many times larger each axis becomes.")

    def window(self, shape: Shape) -> Window:
        """Return the windows of the output, each of which holds the copies of one input."""
        pairs = zip(filter_axes(shape), per_axis("factor", self.factor, shape), strict=True)
        axes = (Axis(size=size * factor, filter=factor, stride=factor) for size, factor in pairs)
        return Window(axes=tuple(axes))

    def output_length(self, shape: Shape, length: int) -> int:
        return length * self.factor[0] if shape.is_vector_sequence else length

    def output_shape(self, shape: Shape) -> Shape:
        return transposed_output_shape(self.window(shape), shape, shape.channels)
