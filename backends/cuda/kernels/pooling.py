"""Pooling."""

from trainnet.backends.cuda.kernel import (
    Constants,
    Kernels,
    Target,
    activation_constants,
    flags,
    sweep,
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
    reads, writes = {"x": op.x, "lengths": op.lengths}, {"y": op.y, "choices": op.choices}
    yield sweep("pooling", "pool", op.y.size, target, reads, writes, _constants(op), op.x.shape[2])


def backward(op: PoolingBackward, target: Target) -> Kernels:
    saved = op.x if op.activation else None
    reads = {"x": saved, "dy": op.dy, "lengths": op.lengths, "choices": op.choices}
    size, writes = op.x.size, {"dx": op.dx}
    yield sweep(
        "pooling", "pool_backward", size, target, reads, writes, _constants(op), op.x.shape[2]
    )


def merged_constants(op: Pooling | PoolingBackward | None) -> Constants:
    """For a product that pools, or passes its gradient back through pooling, as it stores."""
    return {"Pool": {**_constants(op), "TAPS": op.window.taps}} if op else {}
