"""The keys, shape rule and tensors of `convolution`."""

from collections.abc import Iterator
from dataclasses import replace
from math import gcd
from typing import Literal

from pydantic import Field

from trainnet.common.errors import Diagnostic, key_error
from trainnet.common.wording import counted
from trainnet.netcfg.fields import AxisPadding, AxisSizes, Count, NamedPadding
from trainnet.netcfg.geometry import Axis, Window
from trainnet.netcfg.layers.base import WeightedSpec
from trainnet.netcfg.layers.sliding import (
    filter_axes,
    per_axis,
    transposed_output_shape,
    window_output_shape,
)
from trainnet.netcfg.shapes import Shape, ShapeError


class ConvolutionSpec(WeightedSpec):
    """Slides learned filters over 1 to 3 axes; on a sequence of vectors, along time."""

    type: Literal["convolution"]
    num_output: Count = Field(description="Output channels.")
    filter_shape: AxisSizes = Field(description="The filter's size.")
    stride: AxisSizes = Field((1,), description="How far the filter moves.")
    padding: NamedPadding = Field(
        (0,),
        description="Zeros on each side. `same` keeps the size. `causal` puts all of those zeros "
        "first, so that no step sees a later one.",
    )
    dilation: AxisSizes = Field((1,), description="The distance between a filter's taps.")
    bias: bool = Field(True, description="Add a learned number to each channel.")
    groups: Count = Field(
        1,
        description="Cuts the channels into groups that do not mix. "
        "A group for each input channel makes it depthwise.",
    )
    transposed: bool = Field(
        False, description="Spread each input over a window, so that `stride` enlarges the size."
    )
    output_padding: AxisPadding = Field(
        (0,), description="With `transposed`: more outputs at the end, fewer than `stride`."
    )

    def review(self) -> Iterator[Diagnostic]:
        yield from super().review()
        if self.transposed and isinstance(self.padding, str):
            yield key_error(
                "padding",
                f"convolution `padding: {self.padding}` does not apply with `transposed: true`",
                "give a number, which is cut from each side of the output: `filter_shape: 4`, "
                "`stride: 2` and `padding: 1` double the size",
            )
        elif self.padding == "same" and max(self.stride) > 1:
            halves = [size // 2 for size in self.filter_shape]
            yield key_error(
                "padding",
                "convolution `padding: same` needs `stride: 1`",
                f"with a larger stride the output shrinks; write `padding: {halves}`",
            )
        if max(self.output_padding) and not self.transposed:
            yield key_error(
                "output_padding",
                "convolution `output_padding` applies only with `transposed: true`",
                "did you mean `padding`?",
            )

    def window(self, shape: Shape) -> Window:
        """Return how the filter slides over this input or, if transposed, over the output."""
        filters = per_axis("filter_shape", self.filter_shape, shape)
        strides = per_axis("stride", self.stride, shape)
        dilations = per_axis("dilation", self.dilation, shape)
        axes = [
            Axis(size=size, filter=filters[index], stride=strides[index], dilation=dilations[index])
            for index, size in enumerate(filter_axes(shape))
        ]
        axes = self._with_padding(axes, shape)
        return Window(axes=tuple(self._over_output(axes, shape) if self.transposed else axes))

    def _with_padding(self, axes: list[Axis], shape: Shape) -> list[Axis]:
        """Return the axes with their padding. An odd `same` padding puts more after."""
        if self.padding == "same":
            sides = [((axis.reach - 1) // 2, axis.reach // 2) for axis in axes]
        elif self.padding == "causal":
            if len(shape.axes) > 2:
                raise ShapeError(
                    f"got {shape.described()}, but `padding: causal` needs one axis, which is time",
                    help="write `padding: same`; `causal` is for [channels, steps], or for "
                    "[steps, features] with `input.sequence`",
                    key="padding",
                )
            sides = [(axis.reach - 1, 0) for axis in axes]
        else:
            sides = [(padding, padding) for padding in per_axis("padding", self.padding, shape)]
        return [
            replace(axis, padding=before, padding_after=after)
            for axis, (before, after) in zip(axes, sides, strict=True)
        ]

    def _over_output(self, axes: list[Axis], shape: Shape) -> list[Axis]:
        """Return the axes of the plain convolution that leads from the output back to the input."""
        extras = per_axis("output_padding", self.output_padding, shape)
        pairs = list(zip(axes, extras, strict=True))
        if any(extra >= axis.stride for axis, extra in pairs):
            raise ShapeError(
                f"needs an `output_padding` below its `stride` {list(self.stride)}, "
                f"got {list(self.output_padding)}",
                help="for a larger output, lower `padding` or raise `filter_shape`",
                key="output_padding",
            )
        return [
            replace(axis, size=(axis.size - 1) * axis.stride + axis.reach - 2 * axis.padding + more)
            for axis, more in pairs
        ]

    def output_length(self, shape: Shape, length: int) -> int:
        if not shape.is_vector_sequence:
            return length
        (time,) = self.window(shape).axes
        return time.size_for(length) if self.transposed else time.output_for(length)

    def output_shape(self, shape: Shape) -> Shape:
        window = self.window(shape)
        common = gcd(shape.channels, self.num_output)
        if common % self.groups:
            raise ShapeError(
                f"cannot cut {counted(shape.channels, 'input channel')} and "
                f"{counted(self.num_output, 'output')} into {self.groups:,} equal groups",
                help=f"`groups` must divide both, as {common} does; a depthwise convolution has "
                f"`groups: {shape.channels}` and `num_output: {shape.channels}`",
                key="groups",
            )
        if self.transposed:
            return transposed_output_shape(window, shape, self.num_output)
        return window_output_shape(window, shape, self.num_output)

    def parameter_shapes(self, shape: Shape) -> dict[str, tuple[int, ...]]:
        if self.transposed:
            channels = shape.channels, self.num_output // self.groups
        else:
            channels = self.num_output, shape.channels // self.groups
        shapes = {"weight": (*channels, *self.window(shape).filter)}
        if self.bias:
            shapes["bias"] = (self.num_output,)
        return shapes
