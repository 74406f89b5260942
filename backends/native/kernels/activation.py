"""Activations, as ops of their own or as the epilogue of another op."""

from trainnet.backends.native.kernel import LINE, Kernel, Parts
from trainnet.backends.native.maths import activate, activate_backward
from trainnet.backends.native.vectors import Code, Cursor, Index, Lanes, along
from trainnet.backends.ops import (
    Activate,
    ActivateBackward,
    BackwardWithEpilogue,
    ForwardWithEpilogue,
)


def forward_epilogue(op: ForwardWithEpilogue, value: Lanes) -> Lanes:
    """Apply the op's activation, if it has one, to a vector of its output."""
    return activate(op.activation, value) if op.activation else value


def backward_epilogue(op: BackwardWithEpilogue, x: Cursor, dx: Lanes) -> Lanes:
    """Pass a vector of dx back through the activation that made `x`, if the op has one."""
    return activate_backward(op.activation, x[0], dx) if op.activation else dx


def forward_epilogue_in_place(op: ForwardWithEpilogue, count: Index | int, y: Cursor) -> None:
    if op.activation:
        for (at,) in along(count, y):
            at[0] = forward_epilogue(op, at[0])


def backward_epilogue_in_place(
    op: BackwardWithEpilogue, count: Index | int, x: Cursor, dx: Cursor
) -> None:
    if op.activation:
        for saved, at in along(count, x, dx):
            at[0] = backward_epilogue(op, saved, at[0])


def forward(op: Activate) -> Parts:
    """Apply the activation. A worker takes a range of whole cache lines of the flat tensor."""

    def kernel(code: Code, x: Cursor, y: Cursor) -> None:
        start, stop = code.partition(op.y.size, LINE)
        for source, result in along(stop - start, x + start, y + start):
            result[0] = activate(op.activation, source[0])

    yield Kernel(kernel)


def backward(op: ActivateBackward) -> Parts:
    """Multiply dy by the derivative. A worker takes a range of cache lines of the flat tensor."""

    def kernel(code: Code, saved: Cursor, dy: Cursor, dx: Cursor) -> None:
        start, stop = code.partition(op.dx.size, LINE)
        for saved_at, source, result in along(stop - start, saved + start, dy + start, dx + start):
            result[0] = activate_backward(op.activation, saved_at[0], source[0])

    yield Kernel(kernel)
