"""The lengths of sequences after a window slides along them."""

from trainnet.backends.native.kernel import LINE, Kernel, Parts
from trainnet.backends.native.vectors import Code, Cursor
from trainnet.backends.ops import SlideLengths


def slide_lengths(op: SlideLengths) -> Parts:
    """Count the windows that fit in each length of x [batch]. A worker takes a range of them."""
    (axis,) = op.window.axes
    slack = axis.padded - axis.size - axis.reach + (axis.stride - 1 if axis.round_up else 0)

    def kernel(code: Code, x: Cursor, y: Cursor) -> None:
        for sample in code.range(*code.partition(op.x.size, LINE)):
            length = x.load_index(sample)
            count = (length + slack + axis.stride).at_least(0) // axis.stride
            if op.transposed:
                count = length * axis.stride + axis.size_for(0)
            elif axis.round_up:
                starts_outside = (count - 1) * axis.stride > length + axis.padding - 1
                count = count.unless(starts_outside, count - 1)
            y.store_index(sample, count.unless(length < 1, 0))

    yield Kernel(kernel)
