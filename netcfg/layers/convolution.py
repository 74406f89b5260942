"""The keys, shape rule and tensors of `convolution`."""

from collections.abc import Iterator
from typing import Literal

from pydantic import Field

from trainnet.common.errors import Diagnostic, key_error
from trainnet.netcfg.fields import AxisSizes, Count, SamePadding
from trainnet.netcfg.geometry import Axis, Window
from trainnet.netcfg.layers.base import WeightedSpec
from trainnet.netcfg.layers.sliding import filter_axes, per_axis, window_output_shape
from trainnet.netcfg.shapes import Shape


class ConvolutionSpec(WeightedSpec):
    """Slides learned filters over 1 to 3 axes; on a sequence of vectors, along time."""

    type: Literal["convolution"]
    num_output: Count = Field(description="Output channels.")
    filter_shape: AxisSizes = Field(description="The filter's size.")
    stride: AxisSizes = Field((1,), description="How far the filter moves.")
    padding: SamePadding = Field((0,), description="Zeros on each side; `same` keeps the size.")
    dilation: AxisSizes = Field((1,), description="The distance between a filter's taps.")
    bias: bool = Field(True, description="Add a learned number to each channel.")

    def review(self) -> Iterator[Diagnostic]:
        yield from super().review()
        if self.padding == "same" and max(self.stride) > 1:
            halves = [size // 2 for size in self.filter_shape]
            yield key_error(
                "padding",
                "convolution `padding: same` needs `stride: 1`",
                f"with a larger stride the output shrinks; write `padding: {halves}`",
            )

    def window(self, shape: Shape) -> Window:
        """Return how the filter slides over this input. An odd `same` padding puts more after."""
        filters = per_axis("filter_shape", self.filter_shape, shape)
        strides = per_axis("stride", self.stride, shape)
        dilations = per_axis("dilation", self.dilation, shape)
        if self.padding == "same":
            totals = [gap * (size - 1) for gap, size in zip(dilations, filters, strict=True)]
        else:
            totals = [2 * padding for padding in per_axis("padding", self.padding, shape)]
        axes = (
            Axis(
                size=size,
                filter=filters[index],
                stride=strides[index],
                dilation=dilations[index],
                padding=totals[index] // 2,
                padding_after=totals[index] - totals[index] // 2,
            )
            for index, size in enumerate(filter_axes(shape))
        )
        return Window(axes=tuple(axes))

    def output_length(self, shape: Shape, length: int) -> int:
        return self.window(shape).axes[0].output_for(length) if shape.is_vector_sequence else length

    def output_shape(self, shape: Shape) -> Shape:
        return window_output_shape(self.window(shape), shape, self.num_output)

    def parameter_shapes(self, shape: Shape) -> dict[str, tuple[int, ...]]:
        shapes = {"weight": (self.num_output, shape.channels, *self.window(shape).filter)}
        if self.bias:
            shapes["bias"] = (self.num_output,)
        return shapes
