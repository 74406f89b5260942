"""An activation as the epilogue of another op."""

from trainnet.backends.native.expressions import activate, activate_backward
from trainnet.backends.native.vectors import Cursor, Index, Lanes, along
from trainnet.backends.ops import (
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
