"""Views: slices, permutations and broadcasts of a tensor, which move no values."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from math import prod

from trainnet.backends.expressions import Expr, Sizes, resized
from trainnet.backends.ops import Tensor

# No memory: the value at each offset is that offset.
COUNTING = Tensor("counting", ())


@dataclass(frozen=True)
class View:
    """The value at (i, j, ...) lies at `offset + i * strides[0] + j * strides[1] + ...`.

    An axis of size 1 has a stride of 0, so that views of the same values are equal.
    """

    tensor: Tensor  # flat
    shape: Sizes
    strides: Sizes
    offset: int = 0

    @classmethod
    def of(cls, tensor: Tensor, shape: Sizes | None = None) -> "View":
        """Return the tensor's first values in row-major order, by default in its own shape."""
        shape = tensor.shape if shape is None else shape
        strides = (prod(shape[axis + 1 :]) if size > 1 else 0 for axis, size in enumerate(shape))
        return cls(tensor if tensor == COUNTING else tensor.view(-1), shape, tuple(strides))

    @property
    def is_whole(self) -> bool:
        """Return whether the view is all of its tensor, in order."""
        return self == View.of(self.tensor, self.shape) and prod(self.shape) == self.tensor.size

    def read(self) -> Expr:
        """Return the view's value at each position of a map."""
        return Expr("read", setting=self)

    def reshape(self, shape: Sizes) -> "View | None":
        """Return the same values in another shape, or None if no strides can give that."""
        runs: list[tuple[int, int]] = []  # (size, stride) of axes that lie as one
        for size, stride in zip(self.shape, self.strides, strict=True):
            if size > 1 and runs and runs[-1][1] == size * stride:
                runs[-1] = runs[-1][0] * size, stride
            elif size > 1:
                runs.append((size, stride))
        strides = []
        left = 1  # of the run that is being divided into axes
        stride = 0
        for size in reversed(shape):
            if left == 1 and size > 1:
                left, stride = runs.pop()
            if left % size:
                return None
            strides.append(stride if size > 1 else 0)
            left //= size
            stride *= size
        return replace(self, shape=shape, strides=tuple(reversed(strides)))

    def permute(self, axes: Sequence[int]) -> "View":
        shape = tuple(self.shape[axis] for axis in axes)
        return replace(self, shape=shape, strides=tuple(self.strides[axis] for axis in axes))

    def transposed(self) -> "View":
        """Return the view with its last two axes swapped."""
        *batch, rows, columns = range(len(self.shape))
        return self.permute([*batch, columns, rows])

    def slice(self, axis: int, start: int, size: int) -> "View":
        stride = self.strides[axis]
        strides = resized(self.strides, axis, stride if size > 1 else 0)
        shape = resized(self.shape, axis, size)
        return View(self.tensor, shape, strides, self.offset + start * stride)

    def expand(self, shape: Sizes) -> "View":
        """Return the view repeated along its axes of size 1. A lone number fills any shape."""
        return replace(self, shape=shape, strides=self.strides or (0,) * len(shape))

    def named(self, name: str) -> "View":
        """Return the same view of a tensor with another name."""
        if self.tensor == COUNTING:
            return self
        return replace(self, tensor=replace(self.tensor, name=name))
