"""The keys, shape rule and tensor of `position`."""

from typing import Literal, Self

from pydantic import Field

from trainnet.netcfg.fields import Count
from trainnet.netcfg.layers.base import ComposedSpec
from trainnet.netcfg.layers.needs import require_vector_sequence
from trainnet.netcfg.sections.data import DataFacts
from trainnet.netcfg.shapes import Shape, ShapeError


class PositionSpec(ComposedSpec):
    """Adds a learned vector to each step, so that `attention` can tell the steps' order."""

    type: Literal["position"]
    max_steps: Count | None = Field(
        None, description="The most steps that it can take. Default: those of the longest sequence."
    )

    def settled(self, shape: Shape, facts: DataFacts | None) -> Self:
        return self.model_copy(update={"max_steps": self.max_steps or shape.steps})

    def output_shape(self, shape: Shape) -> Shape:
        steps = require_vector_sequence(shape, self.type)
        if self.max_steps and steps > self.max_steps:
            raise ShapeError(
                f"has vectors for {self.max_steps:,} steps, but got a sequence of {steps:,}",
                help="raise `max_steps`, or remove it to follow the data",
                key="max_steps",
            )
        return shape

    def parameter_shapes(self, shape: Shape) -> dict[str, tuple[int, ...]]:
        assert self.max_steps
        return {"weight": (self.max_steps, shape.channels)}
