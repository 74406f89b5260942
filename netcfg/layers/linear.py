"""The keys, shape rule and tensors of `linear`."""

from typing import Literal

from pydantic import Field

from trainnet.netcfg.fields import Count
from trainnet.netcfg.layers.base import WeightedSpec
from trainnet.netcfg.shapes import Shape, ShapeError


class LinearSpec(WeightedSpec):
    """A full connection. Flattens each sample, or each step of a sequence, channels first."""

    type: Literal["linear"]
    output_size: Count | None = Field(
        None, description="Outputs. On the last `linear` it may be left to follow the data."
    )
    bias: bool = Field(True, description="Add a learned number to each output.")

    def output_shape(self, shape: Shape) -> Shape:
        if self.output_size is None:
            raise ShapeError(
                "needs `output_size`",
                help="only the last `linear` may leave it out, and only when there is `data`",
            )
        return shape.with_dims(self.output_size)

    def parameter_shapes(self, shape: Shape) -> dict[str, tuple[int, ...]]:
        outputs = self.output_shape(shape).step_size
        shapes: dict[str, tuple[int, ...]] = {"weight": (outputs, shape.step_size)}
        if self.bias:
            shapes["bias"] = (outputs,)
        return shapes
