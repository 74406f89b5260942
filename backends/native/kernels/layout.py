"""Ops that move, add or blank values."""

from trainnet.backends.native.kernel import LINE, Kernel, Parts, Pointer, copy, share, zero
from trainnet.backends.native.vectors import Cursor, spanwise
from trainnet.backends.ops import Add, Mask, SlideLengths, Transpose


def transpose(op: Transpose) -> Parts:
    rows, a, b = op.x.shape

    def kernel(worker: int, workers: int, x: Pointer, y: Pointer) -> None:
        start, stop = share(rows * b, 1, worker, workers)
        for line in range(start, stop):
            column = x + (line // b * a * b + line % b)
            for at in range(a):
                y[line * a + at] = column[at * b]

    yield Kernel(kernel)


def add(op: Add) -> Parts:
    size = op.x.size

    @spanwise
    def apply(x: Cursor, other: Cursor, y: Cursor) -> None:
        y[0] = x[0] + other[0]

    def kernel(worker: int, workers: int, x: Pointer, other: Pointer, y: Pointer) -> None:
        start, stop = share(size, LINE, worker, workers)
        apply(stop - start, x + start, other + start, y + start)

    yield Kernel(kernel)


def mask(op: Mask) -> Parts:
    batch, steps, features = op.x.shape

    def kernel(worker: int, workers: int, lengths: Pointer, x: Pointer, y: Pointer) -> None:
        start, stop = share(batch, 1, worker, workers)
        for sample in range(start, stop):
            at, real = sample * steps * features, lengths[sample] * features
            copy(real, x + at, y + at)
            zero(steps * features - real, y + (at + real))

    yield Kernel(kernel)


def slide_lengths(op: SlideLengths) -> Parts:
    (axis,), batch = op.window.axes, op.x.size
    stride, padding, round_up = axis.stride, axis.padding, axis.round_up
    slack = axis.padded - axis.size - axis.reach + (stride - 1 if round_up else 0)

    def kernel(worker: int, workers: int, x: Pointer, y: Pointer) -> None:
        start, stop = share(batch, LINE, worker, workers)
        for sample in range(start, stop):
            count = (x[sample] + slack) // stride + 1
            if round_up and (count - 1) * stride >= x[sample] + padding:
                count -= 1
            y[sample] = count if x[sample] else 0

    yield Kernel(kernel)
