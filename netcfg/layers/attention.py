"""The keys, shape rule and tensors of `attention`."""

from typing import Literal

from pydantic import Field

from trainnet.common.wording import counted
from trainnet.netcfg.fields import Count
from trainnet.netcfg.layers.base import ComposedSpec
from trainnet.netcfg.layers.needs import divisors, require_vector_sequence
from trainnet.netcfg.shapes import Shape, ShapeError


class AttentionSpec(ComposedSpec):
    """Self-attention: each step of a sequence takes a weighted mix of its real steps."""

    type: Literal["attention"]
    heads: Count = Field(4, description="Mixes made side by side. It must divide the channels.")
    causal: bool = Field(False, description="Let a step see only itself and earlier steps.")

    def output_shape(self, shape: Shape) -> Shape:
        require_vector_sequence(shape, self.type)
        if shape.channels % self.heads:
            raise ShapeError(
                f"cannot divide {counted(shape.channels, 'channel')} among {self.heads:,} heads",
                help=f"put `{{type: linear, output_size: {8 * self.heads}}}` before it, "
                f"or choose `heads` from {divisors(shape.channels)}",
                key="heads",
            )
        return shape

    def parameter_shapes(self, shape: Shape) -> dict[str, tuple[int, ...]]:
        width = shape.channels
        return {
            "in_proj_weight": (3 * width, width),
            "in_proj_bias": (3 * width,),
            "out_proj.weight": (width, width),
            "out_proj.bias": (width,),
        }
