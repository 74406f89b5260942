"""The values that configs hand to kernels whole: windows, and the kinds of each operation."""

from dataclasses import dataclass, replace
from math import prod
from typing import Literal

Cell = Literal["lstm", "gru", "tanh", "relu"]
PoolingMode = Literal["max", "average", "average_include_padding"]
Precision = Literal["auto", "float32", "bfloat16"]
Rule = Literal["sgd", "nesterov", "adagrad", "rmsprop", "adadelta", "adam", "adamw"]

GATES: dict[Cell, int] = {"lstm": 4, "gru": 3, "tanh": 1, "relu": 1}
MAX_ELEMENTS = 2**31 - 2**24  # kernels index a tensor with 32 bits, and overshoot by a tile


@dataclass(frozen=True, kw_only=True)
class Axis:
    """An axis says how a filter slides along it. Keywords keep its fields from being swapped."""

    size: int
    filter: int = 1
    stride: int = 1
    dilation: int = 1
    padding: int = 0
    padding_after: int = 0
    round_up: bool = False

    @property
    def reach(self) -> int:
        """Return the number of input positions from a filter's first tap to its last."""
        return self.dilation * (self.filter - 1) + 1

    @property
    def padded(self) -> int:
        """Return the input's size with the padding on both sides."""
        return self.padding + self.size + self.padding_after

    @property
    def output(self) -> int:
        """Return the output's size, which is below 1 when the filter does not fit."""
        slack = self.padded - self.reach + (self.stride - 1 if self.round_up else 0)
        count = slack // self.stride + 1
        # Rounding up never adds a window that starts past the input.
        if self.round_up and (count - 1) * self.stride >= self.size + self.padding:
            count -= 1
        return count

    def output_for(self, size: int) -> int:
        """Return the output's size for an input of another size."""
        return replace(self, size=size).output

    def size_for(self, output: int) -> int:
        """Return the size that has `output` windows, and as much left over after them."""
        return self.size + (output - self.output) * self.stride


@dataclass(frozen=True, kw_only=True)
class Window:
    """A filter's movement over 1 to 3 axes, outermost first."""

    axes: tuple[Axis, ...]

    @property
    def output(self) -> tuple[int, ...]:
        return tuple(axis.output for axis in self.axes)

    @property
    def filter(self) -> tuple[int, ...]:
        return tuple(axis.filter for axis in self.axes)

    @property
    def taps(self) -> int:
        """Return the number of positions in the filter."""
        return prod(self.filter)

    @property
    def input_positions(self) -> int:
        return prod(axis.size for axis in self.axes)

    @property
    def output_positions(self) -> int:
        return prod(self.output)

    @property
    def zyx(self) -> tuple[Axis, Axis, Axis]:
        """Return three axes, with leading ones of size 1, so that one kernel serves every rank."""
        z, y, x = (Axis(size=1), Axis(size=1), *self.axes)[-3:]
        return z, y, x
