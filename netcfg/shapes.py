"""The shape of one sample as it passes through the layers."""

from dataclasses import dataclass, replace
from math import prod


@dataclass(frozen=True)
class Shape:
    """`dims` is channels first and leaves out the batch; on a sequence it is one step."""

    dims: tuple[int, ...]
    steps: int | None = None  # of the longest sequence
    shortest: int | None = None  # set when lengths vary

    @classmethod
    def of(cls, axes: tuple[int, ...], sequence: bool, shortest: int | None = None) -> "Shape":
        if not sequence:
            return cls(axes)
        return cls(axes[1:] or (1,), axes[0], shortest)

    @property
    def is_sequence(self) -> bool:
        return self.steps is not None

    @property
    def axes(self) -> tuple[int, ...]:
        return self.dims if self.steps is None else (self.steps, *self.dims)

    @property
    def channels(self) -> int:
        return self.dims[0]

    @property
    def step_size(self) -> int:
        return prod(self.dims)

    @property
    def size(self) -> int:
        return prod(self.axes)

    @property
    def is_vector_sequence(self) -> bool:
        return self.is_sequence and len(self.dims) == 1

    def with_dims(self, *dims: int) -> "Shape":
        return replace(self, dims=dims)

    def __str__(self) -> str:
        return str(list(self.axes))

    def described(self) -> str:
        if self.is_sequence:
            return f"a sequence {self}"
        return f"{'a vector' if len(self.dims) == 1 else 'an image'} {self}"


class ShapeError(Exception):
    """A layer cannot take its input. `message` continues a sentence that starts with its name."""

    def __init__(
        self, message: str, help: str | None = None, key: str = "type", too_small: bool = False
    ) -> None:
        super().__init__(message)
        self.message = message
        self.help = help
        self.key = key
        self.too_small = too_small  # the sizes on the way here are part of the story
