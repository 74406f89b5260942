"""Pooling."""

from dataclasses import replace

from trainnet.backends.cuda.kernel import (
    THREADS,
    Constants,
    Kernel,
    Kernels,
    Pointers,
    Target,
    activation_constants,
    flags,
    grid_stride,
    vector_width,
    window_constants,
)
from trainnet.backends.ops import Pooling, PoolingBackward
from trainnet.common.arithmetic import ceil_div
from trainnet.netcfg.geometry import PoolingMode

_MANY_TAPS = 32  # from which several threads share a global window
_ACROSS = 16  # packs of channels that a block of those takes


def _constants(op: Pooling | PoolingBackward) -> Constants:
    return {
        "CHANNELS": op.x.shape[2],
        "TAPS": op.window.taps,
        **flags(op.mode, PoolingMode),
        **window_constants(op.window),
        **activation_constants(op.activation),
    }


def _kernel(
    function: str,
    op: Pooling | PoolingBackward,
    size: int,
    target: Target,
    reads: Pointers,
    writes: Pointers,
) -> Kernel:
    return grid_stride(
        "pooling",
        function,
        size,
        target,
        reads,
        writes,
        _constants(op),
        op.x.shape[2],
        takes_bfloat16=("x", "y", "dy", "dx"),
    )


def forward(op: Pooling, target: Target) -> Kernels:
    reads = {"x": op.x, "lengths": op.lengths}
    writes = {"y": op.y, "choices": op.choices}
    kernel = _kernel("pool", op, op.y.size, target, reads, writes)
    is_global = all(axis.filter == axis.size == axis.padded for axis in op.window.axes)
    if not is_global or op.window.taps < _MANY_TAPS or op.y.shape[1] > 1:
        yield kernel
        return
    rows, _, channels = op.x.shape
    vector = vector_width(channels)
    yield replace(
        kernel,
        function="pool_globally",
        constants={**kernel.constants, "VECTOR": vector, "ACROSS": _ACROSS},
        blocks=target.blocks_for(rows * ceil_div(channels, _ACROSS * vector), 1),
        shared_floats=2 * THREADS * vector,
    )


def backward(op: PoolingBackward, target: Target) -> Kernels:
    saved = op.x if op.activation else None
    reads = {"x": saved, "dy": op.dy, "lengths": op.lengths, "choices": op.choices}
    yield _kernel("pool_backward", op, op.x.size, target, reads, {"dx": op.dx})


def fused_constants(op: Pooling | PoolingBackward | None) -> Constants:
    """Return the constants of a pooling, or of its backward pass, in a product's epilogue."""
    return {"Pool": _constants(op)} if op else {}
