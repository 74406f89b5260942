"""The keys and shape rule of `sequential`, a block of layers."""

from collections.abc import Iterator, Sequence
from typing import Any, Literal

from pydantic import Field

from trainnet.common.errors import Diagnostic, key_error
from trainnet.netcfg.fields import Count
from trainnet.netcfg.layers.base import BlockSpec
from trainnet.netcfg.shapes import Shape, ShapeError


class SequentialSpec(BlockSpec):
    """A list of layers that acts as one."""

    type: Literal["sequential"]
    layers: tuple[Any, ...] = Field(description="The layers inside.")  # each checked on its own
    repeat: Count = Field(
        1,
        description="Independent copies of the list, numbered on. "
        "Copies of a named layer end in `_0`, `_1` and so on.",
    )
    residual: bool = Field(False, description="Add the input to the output, after the last copy.")
    shortcut: tuple[Any, ...] | None = Field(
        None, description="With `residual`: layers that the input passes before it is added."
    )
    after: tuple[Any, ...] | None = Field(
        None, description="With `residual`: layers that follow the sum."
    )

    def review(self) -> Iterator[Diagnostic]:
        for key, layers in {"shortcut": self.shortcut, "after": self.after}.items():
            if layers and not self.residual:
                message = f"sequential `{key}` applies only with `residual: true`"
                yield key_error(key, message, f"add `residual: true`, or remove `{key}`")

    @property
    def merge_key(self) -> str:
        return "shortcut" if self.shortcut else "residual"

    def merged_shape(self, outputs: Sequence[Shape]) -> Shape:
        output = outputs[0]
        added = outputs[-1]
        if added == output:
            return output
        if added.is_sequence and not output.is_sequence:
            raise ShapeError(
                f"cannot add {added.described()} to its layers' output {output}",
                help="keep the steps in the block: give an `rnn` `output: sequence`; pool later",
                key=self.merge_key,
            )
        if self.shortcut:
            raise ShapeError(
                f"cannot add its shortcut's output {added} to its layers' output {output}",
                help="give the shortcut the same outputs and the same `stride` as the layers",
                key=self.merge_key,
            )
        raise ShapeError(
            f"cannot add its input {added} to its output {output}",
            help="with `residual`, keep the shape: `padding: same`, and as many outputs as inputs; "
            "or give the block a `shortcut` that changes the input to match",
            key=self.merge_key,
        )
