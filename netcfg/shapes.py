"""The shape of one sample as it passes through the layers."""

from dataclasses import dataclass, replace
from math import prod

_LENGTHS_COMPARED = 256  # the rules for lengths repeat with the product of the strides


@dataclass(frozen=True)
class Shape:
    """The shape of one sample, without the batch.

    `dims` is channels first. On a sequence it describes one step.
    """

    dims: tuple[int, ...]
    steps: int | None = None  # of the longest sequence
    shortest: int | None = None  # set when lengths vary

    @classmethod
    def of(cls, axes: tuple[int, ...], sequence: bool, shortest: int | None = None) -> "Shape":
        """Return the shape with these axes. On a sequence the first of them is time."""
        if not sequence:
            return cls(axes)
        return cls(axes[1:] or (1,), axes[0], shortest)

    @property
    def is_sequence(self) -> bool:
        return self.steps is not None

    @property
    def axes(self) -> tuple[int, ...]:
        """Return every axis as users see it, with time first on a sequence."""
        return self.dims if self.steps is None else (self.steps, *self.dims)

    @property
    def channels(self) -> int:
        return self.dims[0]

    @property
    def step_size(self) -> int:
        """Return the number of values in one step, or in the sample if it is no sequence."""
        return prod(self.dims)

    @property
    def size(self) -> int:
        return prod(self.axes)

    @property
    def is_vector_sequence(self) -> bool:
        return self.is_sequence and len(self.dims) == 1

    @property
    def lengths_to_compare(self) -> range:
        """Return the lengths at which to check a rule, or none if all sequences have one length."""
        if self.shortest is None or self.steps is None:
            return range(0)
        return range(self.shortest, self.steps)[:_LENGTHS_COMPARED]

    def with_dims(self, *dims: int) -> "Shape":
        return replace(self, dims=dims)

    def __str__(self) -> str:
        return str(list(self.axes))

    def described(self) -> str:
        """Return the shape with its kind, such as "an image [1, 28, 28]"."""
        if self.is_sequence:
            return f"a sequence {self}"
        if len(self.dims) == 1:
            return f"a vector {self}"
        return f"an image {self}"


class ShapeError(Exception):
    """A layer cannot take its input. `message` continues a sentence that starts with its name."""

    def __init__(
        self, message: str, help: str | None = None, key: str = "type", too_small: bool = False
    ) -> None:
        super().__init__(message)
        self.message = message
        self.help = help
        self.key = key
        self.too_small = too_small  # if so, the help lists the shapes before the layer
