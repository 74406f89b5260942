"""The keys, shape rule and tensors of `group_norm`."""

from typing import Literal

from pydantic import Field

from trainnet.common.wording import counted
from trainnet.netcfg.fields import Count, Positive
from trainnet.netcfg.layers.base import ComposedSpec
from trainnet.netcfg.layers.needs import divisors
from trainnet.netcfg.shapes import Shape, ShapeError


class GroupNormSpec(ComposedSpec):
    """Normalizes each group of a sample's channels over all positions; on a sequence of vectors,
    over all steps. It then scales and shifts each channel."""

    type: Literal["group_norm"]
    groups: Count = Field(description="Groups of neighbouring channels. It must divide them.")
    epsilon: Positive = Field(1e-5, description="Added to the variance.")

    def output_shape(self, shape: Shape) -> Shape:
        channels = shape.channels
        if channels % self.groups:
            raise ShapeError(
                f"cannot divide {counted(channels, 'channel')} into {self.groups:,} groups",
                help=f"choose `groups` from {divisors(channels)}",
                key="groups",
            )
        values = shape.size if shape.is_vector_sequence else shape.step_size
        if values == self.groups:
            raise ShapeError(
                f"got {shape}, so each group has one value, which it would always turn into 0",
                help="use fewer `groups`, or put it after a layer with more channels",
                key="groups",
            )
        return shape

    def parameter_shapes(self, shape: Shape) -> dict[str, tuple[int, ...]]:
        return {"weight": (shape.channels,), "bias": (shape.channels,)}
