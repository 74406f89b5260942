"""The keys and shape rule of `pooling`."""

from collections.abc import Iterator
from typing import Literal

from pydantic import Field

from trainnet.common.errors import Diagnostic, key_error
from trainnet.netcfg.fields import AxisPadding, AxisSizes
from trainnet.netcfg.geometry import Axis, PoolingMode, Window
from trainnet.netcfg.layers.base import LayerSpec
from trainnet.netcfg.layers.sliding import filter_axes, per_axis, window_output_shape
from trainnet.netcfg.shapes import Shape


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
            unused = {
                "filter_shape": self.filter_shape,
                "stride": self.stride,
                "padding": max(self.padding),
            }
            for key, value in unused.items():
                if value:
                    message = f"pooling `{key}` does not apply with `global: true`"
                    yield key_error(key, message, "remove one of the two")
        elif self.filter_shape is None:
            yield key_error(
                "type",
                "pooling needs `filter_shape`",
                "write `filter_shape: 2`, or `global: true` to pool the whole input",
            )
        else:
            # A single number stands for every axis, so both lists are repeated to one length.
            rank = max(len(self.padding), len(self.filter_shape))
            pairs = zip((self.padding * rank)[:rank], self.filter_shape * rank, strict=False)
            if any(padding > size // 2 for padding, size in pairs):
                yield key_error(
                    "padding",
                    f"pooling `padding` must be at most half of `filter_shape` "
                    f"{list(self.filter_shape)}, got {list(self.padding)}",
                    "a window would hold nothing but padding; did you mean `stride`?",
                )

    def window(self, shape: Shape) -> Window:
        """Return how the window slides over this input. A global one covers all of it."""
        sizes = filter_axes(shape)
        filters = per_axis("filter_shape", self.filter_shape or sizes, shape)
        strides = per_axis("stride", self.stride or filters, shape)
        paddings = per_axis("padding", self.padding, shape)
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

    def output_length(self, shape: Shape, length: int) -> int:
        return self.window(shape).axes[0].output_for(length) if shape.is_vector_sequence else length

    def output_shape(self, shape: Shape) -> Shape:
        if self.is_global and shape.is_vector_sequence:
            return Shape(shape.dims)
        return window_output_shape(self.window(shape), shape, shape.channels)
