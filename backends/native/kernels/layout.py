"""Ops that move, add or blank values."""

from trainnet.backends.native.kernel import LINE, Kernel, Parts
from trainnet.backends.native.vectors import Code, Cursor, along, copy, zero
from trainnet.backends.ops import Add, Mask, SlideLengths, Transpose


def transpose(op: Transpose) -> Parts:
    """Copy x [rows, a, b] to y [rows, b, a].

    A worker takes a range of the `rows * b` lines of y, and fills each from a column of x.
    """
    rows, a, b = op.x.shape

    def kernel(code: Code, x: Cursor, y: Cursor) -> None:
        for line in code.range(*code.partition(rows * b)):
            column = x + (line // b * a * b + line % b)
            for at in code.range(0, a):
                y.narrowed(1)[line * a + at] = column.broadcast(at * b)

    yield Kernel(kernel)


def add(op: Add) -> Parts:
    """Add two tensors. A worker takes a range of whole cache lines of the flat tensors."""

    def kernel(code: Code, x: Cursor, other: Cursor, y: Cursor) -> None:
        start, stop = code.partition(op.x.size, LINE)
        for left, right, total in along(stop - start, x + start, other + start, y + start):
            total[0] = left[0] + right[0]

    yield Kernel(kernel)


def mask(op: Mask) -> Parts:
    """Copy the real steps of x [batch, steps, features], and zero the others.

    A worker takes a range of samples.
    """
    batch, steps, features = op.x.shape

    def kernel(code: Code, lengths: Cursor, x: Cursor, y: Cursor) -> None:
        for sample in code.range(*code.partition(batch)):
            at = sample * steps * features
            real = lengths.load_index(sample) * features
            copy(real, x + at, y + at)
            zero(steps * features - real, y + (at + real))

    yield Kernel(kernel)


def slide_lengths(op: SlideLengths) -> Parts:
    """Count the windows that fit in each length of x [batch]. A worker takes a range of them."""
    (axis,) = op.window.axes
    slack = axis.padded - axis.size - axis.reach + (axis.stride - 1 if axis.round_up else 0)

    def kernel(code: Code, x: Cursor, y: Cursor) -> None:
        for sample in code.range(*code.partition(op.x.size, LINE)):
            length = x.load_index(sample)
            count = (length + slack + axis.stride).at_least(0) // axis.stride
            if axis.round_up:
                starts_outside = (count - 1) * axis.stride > length + axis.padding - 1
                count = count.unless(starts_outside, count - 1)
            y.store_index(sample, count.unless(length < 1, 0))

    yield Kernel(kernel)
