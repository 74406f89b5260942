"""Layers that slide a filter: convolution and pooling."""

from collections.abc import Iterator
from typing import Literal

from pydantic import Field

from trainnet.netcfg.errors import Diagnostic, counted
from trainnet.netcfg.fields import AxisPadding, AxisSizes, Count, SamePadding, problem
from trainnet.netcfg.geometry import Axis, PoolingMode, Window
from trainnet.netcfg.layers.base import LayerSpec, WeightedSpec
from trainnet.netcfg.shapes import Shape, ShapeError


def _sizes(shape: Shape) -> tuple[int, ...]:
    """The axes that a filter slides along: time on a sequence of vectors, else the image's."""
    sizes = shape.axes[:1] if shape.is_vector_sequence else shape.dims[1:]
    if not sizes:
        raise ShapeError(
            f"got {shape.described()}, but needs channels and 1 to 3 axes, "
            "such as [channels, height, width]",
            help="move it before the `linear` or `flatten` that made the vector, "
            f"or put `{{type: reshape, shape: [1, {shape.size}]}}` before it",
        )
    if len(sizes) > 3:
        raise ShapeError(
            f"got {shape.described()}, but needs channels and at most 3 axes",
            help="shapes leave out the batch; if the first axis is time, set `input.sequence`",
        )
    return sizes


def _spread(key: str, values: tuple[int, ...], shape: Shape) -> tuple[int, ...]:
    rank = len(_sizes(shape))
    if len(values) not in (1, rank):
        along = "time" if shape.is_vector_sequence else str(list(shape.dims[1:]))
        raise ShapeError(
            f"has {len(values)} numbers in `{key}`, but its input {shape} has "
            f"{counted(rank, 'axis', 'axes')} to slide along: {along}",
            help="give one number for all axes, or one for each; the channel axis takes none",
            key=key,
        )
    return values * rank if len(values) == 1 else values


def _slide(window: Window, shape: Shape, channels: int) -> Shape:
    if min(window.output) < 1:
        raise ShapeError(
            f"needs an input of at least {_least(window)}, but got "
            f"{'x'.join(map(str, _sizes(shape)))} from {shape}",
            help="remove a layer that shrinks the input, use a smaller filter, or add `padding`",
            key="filter_shape",
            too_small=True,
        )
    if not shape.is_vector_sequence:
        return shape.with_dims(channels, *window.output)
    (time,) = window.axes
    shortest = None if shape.shortest is None else time.output_for(shape.shortest)
    if shortest is not None and shortest < 1:
        raise ShapeError(
            f"needs sequences of at least {_least(window)} steps, "
            f"but the shortest has {shape.shortest} here",
            help="use a smaller filter, or add `padding`",
            key="filter_shape",
        )
    return Shape((channels,), time.output, shortest)


def _least(window: Window) -> str:
    return "x".join(str(max(axis.reach - axis.padded + axis.size, 1)) for axis in window.axes)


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
            yield problem(
                "padding",
                "convolution `padding: same` needs `stride: 1`",
                f"with a larger stride the output shrinks; write `padding: {halves}`",
            )

    def window(self, shape: Shape) -> Window:
        filters = _spread("filter_shape", self.filter_shape, shape)
        strides = _spread("stride", self.stride, shape)
        dilations = _spread("dilation", self.dilation, shape)
        if self.padding == "same":
            totals = [gap * (size - 1) for gap, size in zip(dilations, filters, strict=True)]
        else:
            totals = [2 * padding for padding in _spread("padding", self.padding, shape)]
        axes = (
            Axis(
                size=size,
                filter=filters[index],
                stride=strides[index],
                dilation=dilations[index],
                padding=totals[index] // 2,
                padding_after=totals[index] - totals[index] // 2,
            )
            for index, size in enumerate(_sizes(shape))
        )
        return Window(axes=tuple(axes))

    def output_shape(self, shape: Shape) -> Shape:
        return _slide(self.window(shape), shape, self.num_output)

    def parameter_shapes(self, shape: Shape) -> dict[str, tuple[int, ...]]:
        weight = {"weight": (self.num_output, shape.channels, *self.window(shape).filter)}
        return weight | ({"bias": (self.num_output,)} if self.bias else {})


class PoolingSpec(LayerSpec):
    """Takes the maximum or mean of each window; on a sequence of vectors, along time."""

    type: Literal["pooling"]
    mode: PoolingMode = Field("max", description="`average` does not count the padding.")
    filter_shape: AxisSizes | None = Field(None, description="The window's size.")
    is_global: bool = Field(
        False,
        alias="global",
        description="One window over the whole input, in place of `filter_shape`. "
        "Ends a sequence of vectors.",
    )
    stride: AxisSizes | None = Field(None, description="Default: `filter_shape`.")
    padding: AxisPadding = Field((0,), description="On each side; at most half the filter.")
    rounding: Literal["floor", "ceil"] = Field(
        "floor", description="`ceil` keeps a last window that hangs over the edge, as Caffe does."
    )

    def review(self) -> Iterator[Diagnostic]:
        if self.is_global:
            unused = {"filter_shape": self.filter_shape, "stride": self.stride}
            for key, value in (unused | {"padding": max(self.padding)}).items():
                if value:
                    message = f"pooling `{key}` does not apply with `global: true`"
                    yield problem(key, message, "remove one of the two")
        elif self.filter_shape is None:
            yield problem(
                "type",
                "pooling needs `filter_shape`",
                "write `filter_shape: 2`, or `global: true` to pool the whole input",
            )
        else:
            rank = max(len(self.padding), len(self.filter_shape))
            pairs = zip((self.padding * rank)[:rank], self.filter_shape * rank, strict=False)
            if any(padding > size // 2 for padding, size in pairs):
                yield problem(
                    "padding",
                    f"pooling `padding` must be at most half of `filter_shape` "
                    f"{list(self.filter_shape)}, got {list(self.padding)}",
                    "a window would hold nothing but padding; did you mean `stride`?",
                )

    def window(self, shape: Shape) -> Window:
        sizes = _sizes(shape)
        filters = _spread("filter_shape", self.filter_shape or sizes, shape)
        strides = _spread("stride", self.stride or filters, shape)
        paddings = _spread("padding", self.padding, shape)
        axes = (
            Axis(
                size=size,
                filter=filters[index],
                stride=strides[index],
                padding=paddings[index],
                padding_after=paddings[index],
                round_up=self.rounding == "ceil",
            )
            for index, size in enumerate(sizes)
        )
        return Window(axes=tuple(axes))

    def output_shape(self, shape: Shape) -> Shape:
        if self.is_global and shape.is_vector_sequence:
            return Shape(shape.dims)
        return _slide(self.window(shape), shape, shape.channels)
