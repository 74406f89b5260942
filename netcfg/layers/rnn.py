"""The keys, shape rule and tensors of `rnn`."""

from collections.abc import Iterator
from typing import Literal

from pydantic import Field

from trainnet.common.errors import Diagnostic, warning
from trainnet.netcfg.fields import Count, Fraction, Seed
from trainnet.netcfg.geometry import GATES, Cell
from trainnet.netcfg.layers.base import WeightedSpec
from trainnet.netcfg.layers.needs import require_vector_sequence
from trainnet.netcfg.shapes import Shape, ShapeError


class RnnSpec(WeightedSpec):
    """A recurrent layer, or a stack of them, over a sequence of vectors."""

    type: Literal["rnn"]
    rnn_type: Cell = Field("lstm", description="The cell.")
    hidden_size: Count = Field(description="The state's width, for each direction.")
    num_layers: Count = Field(1, description="Stacked layers.")
    direction_mode: Literal["unidirectional", "bidirectional"] = Field(
        "unidirectional", description="Both directions' outputs are concatenated."
    )
    input_mode: Literal["linear_input", "skip_input"] = Field(
        "linear_input",
        description="`skip_input` adds the input, `hidden_size` wide, to every gate of the first "
        "layer, which then has no `weight_ih`.",
    )
    dropout_probability: Fraction = Field(0, description="Dropout between the stacked layers.")
    dropout_seed: Seed | None = Field(None, description="Default: drawn from `train.seed`.")
    output: Literal["last", "sequence"] = Field(
        "last", description="`last` is each direction's own final state."
    )

    @property
    def suffixes(self) -> tuple[str, ...]:
        """Return the ending of the tensor names of each direction."""
        return ("", "_reverse") if self.direction_mode == "bidirectional" else ("",)

    def review(self) -> Iterator[Diagnostic]:
        yield from super().review()
        if self.dropout_probability and self.num_layers == 1:
            yield warning(
                "dropout_probability",
                "rnn `dropout_probability` does nothing: it acts between layers, and there is one",
                "set `num_layers: 2`, or remove it",
            )

    def output_shape(self, shape: Shape) -> Shape:
        require_vector_sequence(shape, self.type)
        if self.input_mode == "skip_input" and shape.channels != self.hidden_size:
            raise ShapeError(
                f"got {shape.described()}, but `skip_input` needs "
                f"{shape.with_dims(self.hidden_size)}: as many features as `hidden_size`",
                help=f"write `hidden_size: {shape.channels}` or `input_mode: linear_input`",
                key="input_mode",
            )
        width = self.hidden_size * len(self.suffixes)
        return shape.with_dims(width) if self.output == "sequence" else Shape((width,))

    def parameter_shapes(self, shape: Shape) -> dict[str, tuple[int, ...]]:
        rows = GATES[self.rnn_type] * self.hidden_size
        shapes: dict[str, tuple[int, ...]] = {}
        for depth in range(self.num_layers):
            inputs = self.hidden_size * len(self.suffixes) if depth else shape.channels
            for suffix in self.suffixes:
                if depth or self.input_mode == "linear_input":
                    shapes[f"weight_ih_l{depth}{suffix}"] = (rows, inputs)
                shapes[f"weight_hh_l{depth}{suffix}"] = (rows, self.hidden_size)
                shapes[f"bias_ih_l{depth}{suffix}"] = (rows,)
                shapes[f"bias_hh_l{depth}{suffix}"] = (rows,)
        return shapes
