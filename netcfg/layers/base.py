"""The contract of a layer: its keys, its output shape and its tensors."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from math import prod
from typing import Literal, Self

from pydantic import Field, model_validator

from trainnet.common.errors import Diagnostic, key_error
from trainnet.netcfg.fields import Number, Spec, Text
from trainnet.netcfg.sections.data import DataFacts
from trainnet.netcfg.shapes import Shape


class LayerSpec(Spec):
    """The base of every layer's spec. By default a layer keeps the shape and has no tensors."""

    type: str
    name: Text | None = Field(None, description="Names its tensors. Default: its position, from 0.")

    def output_shape(self, shape: Shape) -> Shape:
        """Return the output's shape for this input, or raise ShapeError if it does not fit."""
        return shape

    def output_length(self, shape: Shape, length: int) -> int:
        """Return the real steps that a sequence of `length` steps has after this layer."""
        return length

    def parameter_shapes(self, shape: Shape) -> dict[str, tuple[int, ...]]:
        """Return the shapes of the learned tensors, named and laid out as in PyTorch."""
        return {}


class Filler(Spec):
    """How weights start."""

    type: Literal["default", "glorot", "he", "constant"] = Field(
        "default",
        description="`default` is PyTorch's. `glorot` (uniform), `he` (normal) and `constant` "
        "set the weights, and start biases at 0.",
    )
    value: Number | None = Field(None, description="The weights' value, for `constant`.")

    @model_validator(mode="before")
    @classmethod
    def _bare_word(cls, value: object) -> object:
        return {"type": value} if isinstance(value, str) else value


class WeightedSpec(LayerSpec):
    """The base of the layers that have weights."""

    filler: Filler = Field(default_factory=Filler, description="How the weights start.")
    frozen: bool = Field(False, description="Keep the layer's tensors as they are.")

    def review(self) -> Iterator[Diagnostic]:
        if self.filler.type == "constant" and self.filler.value is None:
            yield key_error(
                "filler", "`filler` needs a `value`", "write `filler: {type: constant, value: 0.1}`"
            )
        if self.filler.type != "constant" and self.filler.value is not None:
            yield key_error(
                "filler.value",
                f"`value` does not apply to the filler `{self.filler.type}`",
                "remove it, or write `type: constant`",
            )


class ComposedSpec(WeightedSpec):
    """The base of the layers that are written as a formula, in `network/layers/`."""

    def settled(self, shape: Shape, facts: DataFacts | None) -> Self:
        """Return the spec with any size that follows the data filled in, or raise ShapeError."""
        return self


class BlockSpec(LayerSpec):
    """The base of the layers that hold other layers."""

    frozen: bool = Field(False, description="Freeze every layer inside.")

    @property
    def merge_key(self) -> str:
        """Return the key that an error points at when the branches do not fit together."""
        raise NotImplementedError

    def merged_shape(self, outputs: Sequence[Shape]) -> Shape:
        """Return the shape that the branches' outputs merge into, or raise ShapeError."""
        raise NotImplementedError


@dataclass(frozen=True)
class Layer:
    """A layer at its place in the network, with its input and output shapes.

    A block hands its input to each of its `branches`, merges their outputs, and passes the result
    through `after`. A residual block has two branches: its layers, and its shortcut.
    """

    name: str  # dotted, as in a PyTorch state_dict
    spec: LayerSpec
    input: Shape
    output: Shape
    branches: tuple[tuple["Layer", ...], ...] = ()
    after: tuple["Layer", ...] = ()

    @property
    def children(self) -> tuple["Layer", ...]:
        """Return the layers directly inside a block, in the order in which they run."""
        return (*(layer for branch in self.branches for layer in branch), *self.after)

    @property
    def parameter_shapes(self) -> dict[str, tuple[int, ...]]:
        return self.spec.parameter_shapes(self.input)

    @property
    def parameter_count(self) -> int:
        return sum(prod(shape) for shape in self.parameter_shapes.values())

    def to_json(self) -> dict[str, object]:
        sizes = {"output_shape": self.output.axes, "parameters": self.parameter_count}
        return {"name": self.name, "type": self.spec.type, **sizes}


def leaves(layers: tuple[Layer, ...]) -> Iterator[Layer]:
    """Yield the layers in order, with each block replaced by the layers inside it."""
    for layer in layers:
        yield from leaves(layer.children) if layer.branches else (layer,)


def listed_layers(layers: tuple[Layer, ...]) -> Iterator[Layer]:
    """Yield the rows of a table of layers: the leaves, and each `parallel` after its branches."""
    for layer in layers:
        yield from listed_layers(layer.children)
        if layer.spec.type != "sequential":
            yield layer


def without_final(layers: tuple[Layer, ...], types: tuple[str, ...]) -> tuple[Layer, ...]:
    """Return the layers without the one that gives their output, if it has one of these types."""
    *first, last = layers
    if last.spec.type in types:
        return tuple(first)
    if last.after:
        return (*first, replace(last, after=without_final(last.after, types)))
    if len(last.branches) == 1 and last.children:
        return (*first, replace(last, branches=(without_final(last.children, types),)))
    return layers


def length_after(layers: tuple[Layer, ...], length: int) -> int:
    """Return the real steps that a sequence of `length` steps has after these layers."""
    for layer in layers:
        if layer.branches:
            merged = max(length_after(branch, length) for branch in layer.branches)
            length = length_after(layer.after, merged)
        elif layer.output.is_sequence:
            length = layer.spec.output_length(layer.input, length)
        else:
            length = 1
    return length
