"""Pooling."""

from trainnet.backends.cuda.kernel import (
    Constants,
    Kernels,
    Target,
    activation_constants,
    flags,
    grid_stride,
    window_constants,
)
from trainnet.backends.ops import Pooling, PoolingBackward
from trainnet.netcfg.geometry import PoolingMode


def _constants(op: Pooling | PoolingBackward) -> Constants:
    return {
        "CHANNELS": op.x.shape[2],
        **flags(op.mode, PoolingMode),
        **window_constants(op.window),
        **activation_constants(op.activation),
    }


def forward(op: Pooling, target: Target) -> Kernels:
    reads = {"x": op.x, "lengths": op.lengths}
    writes = {"y": op.y, "choices": op.choices}
    yield grid_stride(
        "pooling", "pool", op.y.size, target, reads, writes, _constants(op), op.x.shape[2]
    )


def backward(op: PoolingBackward, target: Target) -> Kernels:
    saved = op.x if op.activation else None
    reads = {"x": saved, "dy": op.dy, "lengths": op.lengths, "choices": op.choices}
    size = op.x.size
    writes = {"dx": op.dx}
    yield grid_stride(
        "pooling", "pool_backward", size, target, reads, writes, _constants(op), op.x.shape[2]
    )


def fused_constants(op: Pooling | PoolingBackward | None) -> Constants:
    """Returns the constants of a pooling, or of its backward pass, in a product's epilogue."""
    return {"Pool": {**_constants(op), "TAPS": op.window.taps}} if op else {}
