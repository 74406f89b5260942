"""The keys and shape rule of `parallel`, a block of branches."""

from collections.abc import Iterator, Sequence
from typing import Any, Literal

from pydantic import Field

from trainnet.common.errors import Diagnostic, key_error
from trainnet.netcfg.layers.base import BlockSpec
from trainnet.netcfg.shapes import Shape, ShapeError

MAX_BRANCHES = 64


class ParallelSpec(BlockSpec):
    """Hands its input to several lists of layers, and merges their outputs."""

    type: Literal["parallel"]
    branches: tuple[Any, ...] = Field(  # each layer is checked on its own
        min_length=1,
        max_length=MAX_BRANCHES,
        description="A list of lists of layers. An empty list is the input itself.",
    )
    merge: Literal["concat", "add", "multiply"] = Field(
        "concat", description="`concat` joins the channels, in the order of the branches."
    )

    def review(self) -> Iterator[Diagnostic]:
        if not all(isinstance(branch, tuple) for branch in self.branches):
            yield key_error(
                "branches",
                "each item of parallel `branches` must be a list of layers",
                "put each branch in square brackets, as in `branches: [[tanh], [sigmoid], []]`",
            )

    @property
    def merge_key(self) -> str:
        return "merge"

    def merged_shape(self, outputs: Sequence[Shape]) -> Shape:
        if self.merge == "concat":
            if len({output.with_dims(1, *output.dims[1:]) for output in outputs}) > 1:
                raise ShapeError(
                    f"cannot join the channels of {_listed(outputs)}",
                    help="the branches may differ only in their channels: give them the same "
                    "`stride`, and `padding: same`; pooling needs `stride: 1` and `padding`",
                    key=self.merge_key,
                )
            channels = sum(output.channels for output in outputs)
            return outputs[0].with_dims(channels, *outputs[0].dims[1:])
        largest = max(outputs, key=lambda output: (output.is_sequence, output.size, output.dims))
        if not all(_spreads_over(output, largest) for output in outputs):
            raise ShapeError(
                f"cannot {self.merge} {_listed(outputs)}",
                help="give the branches one shape, with `padding: same` and as many outputs each; "
                "a branch may also end with one number for each channel",
                key=self.merge_key,
            )
        return largest


def _spreads_over(shape: Shape, whole: Shape) -> bool:
    """Return whether `shape` is `whole`, or has one value for each of its channels."""
    has_same_steps = (shape.steps, shape.shortest) == (whole.steps, whole.shortest)
    is_by_channel = shape.step_size == shape.channels == whole.channels
    return shape == whole or (is_by_channel and (has_same_steps or not shape.is_sequence))


def _listed(outputs: Sequence[Shape]) -> str:
    """Return the different outputs among the branches, as text."""
    described = [output.described() for output in outputs]
    if len(set(described)) == 1:  # only their shortest sequences differ
        described = [
            f"sequences of {output.shortest} to {output.steps} steps" for output in outputs
        ]
    return " and ".join(list(dict.fromkeys(described))[:8])
