"""Softmax and its logarithm."""

from trainnet.backends.cuda.kernel import THREADS, WARP, Kernel, Kernels, Target
from trainnet.backends.ops import Softmax, SoftmaxBackward, Tensor


def _by_rows(
    function: str,
    op: Softmax | SoftmaxBackward,
    target: Target,
    reads: dict[str, Tensor],
    writes: dict[str, Tensor],
) -> Kernel:
    rows, channels = op.y.shape
    return Kernel(
        file="softmax",
        function=function,
        constants={"ROWS": rows, "CHANNELS": channels, "IS_LOG": op.log},
        reads=reads,
        writes=writes,
        blocks=target.blocks_for(rows, THREADS // WARP),
    )


def forward(op: Softmax, target: Target) -> Kernels:
    yield _by_rows("softmax", op, target, {"x": op.x}, {"y": op.y})


def backward(op: SoftmaxBackward, target: Target) -> Kernels:
    yield _by_rows("softmax_backward", op, target, {"y": op.y, "dy": op.dy}, {"dx": op.dx})
