"""The keys and shape rules of `reshape` and `flatten`."""

from collections.abc import Iterator
from math import prod
from typing import Literal

from pydantic import Field

from trainnet.common.errors import Diagnostic, key_error
from trainnet.netcfg.fields import Whole
from trainnet.netcfg.layers.base import LayerSpec
from trainnet.netcfg.shapes import Shape, ShapeError


class ReshapeSpec(LayerSpec):
    """Views each sample, or each step of a sequence, in another shape."""

    type: Literal["reshape"]
    shape: tuple[Whole, ...] = Field(
        min_length=1, max_length=4, description="Channels first; one size may be -1."
    )

    def review(self) -> Iterator[Diagnostic]:
        if self.shape.count(-1) > 1 or any(size < 1 and size != -1 for size in self.shape):
            yield key_error(
                "shape",
                f"reshape `shape` must hold sizes of at least 1 and at most one -1, "
                f"got {list(self.shape)}",
                "the shape leaves out the batch; -1 stands for whatever is left",
            )

    def output_shape(self, shape: Shape) -> Shape:
        known = abs(prod(self.shape))
        dims = [shape.step_size // known if size == -1 else size for size in self.shape]
        if prod(dims) != shape.step_size:
            each = " in each step" if shape.is_sequence else ""
            needed = f"a multiple of {known:,}" if -1 in self.shape else f"{known:,}"
            raise ShapeError(
                f"got {shape}, which has {shape.step_size:,} values{each}, "
                f"but {list(self.shape)} needs {needed}",
                help="the shape leaves out the batch and time; -1 stands for whatever is left",
                key="shape",
            )
        return shape.with_dims(*dims)


class FlattenSpec(LayerSpec):
    """Joins every axis, time first. Sequences must all have one length."""

    type: Literal["flatten"]

    def output_shape(self, shape: Shape) -> Shape:
        if shape.shortest is not None:
            raise ShapeError(
                f"needs sequences of one length, but these have {shape.shortest} to "
                f"{shape.steps} steps",
                help="end the sequence with an `rnn` or `{type: pooling, global: true}`; "
                "to flatten each step, use `{type: reshape, shape: [-1]}`",
            )
        return Shape((shape.size,))
