"""Functions of each value, as ops of their own or as the last touch of another op."""

from trainnet.backends.native.kernel import LINE, Kernel, Parts
from trainnet.backends.native.maths import activate, activate_backward
from trainnet.backends.native.vectors import Code, Cursor, Index, Lanes, along
from trainnet.backends.ops import (
    Activate,
    ActivateBackward,
    BackwardWithEpilogue,
    ForwardWithEpilogue,
)


def activated(op: ForwardWithEpilogue, value: Lanes) -> Lanes:
    return activate(op.activation, value) if op.activation else value


def gated(op: BackwardWithEpilogue, x: Cursor, dx: Lanes) -> Lanes:
    return activate_backward(op.activation, x[0], dx) if op.activation else dx


def activate_in_place(op: ForwardWithEpilogue, count: Index | int, y: Cursor) -> None:
    if op.activation:
        for (at,) in along(count, y):
            at[0] = activated(op, at[0])


def gate_in_place(op: BackwardWithEpilogue, count: Index | int, x: Cursor, dx: Cursor) -> None:
    if op.activation:
        for saved, at in along(count, x, dx):
            at[0] = gated(op, saved, at[0])


def forward(op: Activate) -> Parts:
    def kernel(code: Code, x: Cursor, y: Cursor) -> None:
        start, stop = code.share(op.y.size, LINE)
        for given, result in along(stop - start, x + start, y + start):
            result[0] = activate(op.activation, given[0])

    yield Kernel(kernel)


def backward(op: ActivateBackward) -> Parts:
    def kernel(code: Code, saved: Cursor, dy: Cursor, dx: Cursor) -> None:
        start, stop = code.share(op.dx.size, LINE)
        for kept, given, result in along(stop - start, saved + start, dy + start, dx + start):
            result[0] = activate_backward(op.activation, kept[0], given[0])

    yield Kernel(kernel)
