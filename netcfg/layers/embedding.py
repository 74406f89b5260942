"""The keys, shape rule and tensor of `embedding`."""

from collections.abc import Iterator
from typing import Literal, Self

from pydantic import Field

from trainnet.common.errors import Diagnostic, key_error
from trainnet.netcfg.fields import Count
from trainnet.netcfg.layers.base import ComposedSpec
from trainnet.netcfg.sections.data import DataFacts
from trainnet.netcfg.shapes import Shape, ShapeError

MAX_COUNT = 2**24  # float32 holds every whole number up to here


class EmbeddingSpec(ComposedSpec):
    """Replaces each whole number of the input by a learned vector. The vectors of a step's numbers
    are joined. It must read the network's input, which is then not normalized."""

    type: Literal["embedding"]
    output_size: Count = Field(description="The size of each vector.")
    count: Count | None = Field(
        None, description="The number of vectors. Default: the data's largest number, plus 1."
    )

    def review(self) -> Iterator[Diagnostic]:
        yield from super().review()
        if self.count and self.count > MAX_COUNT:
            yield key_error("count", f"embedding `count` must be at most {MAX_COUNT:,}")

    def settled(self, shape: Shape, facts: DataFacts | None) -> Self:
        if facts is None or len(shape.dims) > 1:
            return self
        if facts.largest_input is None or facts.largest_input >= MAX_COUNT:
            raise ShapeError(
                f"needs samples of whole numbers from 0 to {MAX_COUNT - 1:,}, but got others",
                help="number the things from 0; for measurements or a series, use a `linear`",
            )
        if self.count and facts.largest_input >= self.count:
            raise ShapeError(
                f"has vectors for the numbers 0 to {self.count - 1:,}, "
                f"but got {facts.largest_input:,}",
                help="raise `count`, or remove it to follow the data",
                key="count",
            )
        return self.model_copy(update={"count": self.count or facts.largest_input + 1})

    def output_shape(self, shape: Shape) -> Shape:
        if len(shape.dims) > 1:
            raise ShapeError(
                f"got {shape.described()}, but needs a vector or a sequence of numbers",
                help="if the first axis is time, add `sequence: true` to `input`",
            )
        if self.count is None:
            raise ShapeError("needs `count`", help="it may be left out only when there is `data`")
        return shape.with_dims(shape.channels * self.output_size)

    def parameter_shapes(self, shape: Shape) -> dict[str, tuple[int, ...]]:
        assert self.count
        return {"weight": (self.count, self.output_size)}
