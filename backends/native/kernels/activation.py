"""Functions of each value."""

from trainnet.backends.native.kernel import LINE, Kernel, Parts, Pointer, share
from trainnet.backends.native.maths import activate, activate_backward
from trainnet.backends.native.vectors import Cursor, spanwise
from trainnet.backends.ops import Activate, ActivateBackward, Activation


def forward(op: Activate) -> Parts:
    yield applying(op.activation, op.y.size)


def backward(op: ActivateBackward) -> Parts:
    yield reversing(op.activation, op.dx.size)


def applying(activation: Activation, size: int, **bind: str) -> Kernel:
    @spanwise
    def apply(x: Cursor, y: Cursor) -> None:
        y[0] = activate(activation, x[0])

    def kernel(worker: int, workers: int, x: Pointer, y: Pointer) -> None:
        start, stop = share(size, LINE, worker, workers)
        apply(stop - start, x + start, y + start)

    return Kernel(kernel, bind)


def reversing(activation: Activation, size: int, **bind: str) -> Kernel:
    @spanwise
    def apply(saved: Cursor, dy: Cursor, dx: Cursor) -> None:
        dx[0] = activate_backward(activation, saved[0], dy[0])

    def kernel(worker: int, workers: int, saved: Pointer, dy: Pointer, dx: Pointer) -> None:
        start, stop = share(size, LINE, worker, workers)
        apply(stop - start, saved + start, dy + start, dx + start)

    return Kernel(kernel, bind)
