"""Ops that move, add or mask values."""

from trainnet.backends.cuda.kernel import Kernels, Target, grid_stride, window_constants
from trainnet.backends.ops import Add, Mask, SlideLengths, Transpose


def transpose(op: Transpose, target: Target) -> Kernels:
    sizes = {"A": op.x.shape[1], "B": op.x.shape[2]}
    yield grid_stride(
        "layout", "transpose", op.x.size, target, {"x": op.x}, {"y": op.y}, sizes, inner_size=1
    )


def add(op: Add, target: Target) -> Kernels:
    yield grid_stride(
        "layout",
        "add",
        op.x.size,
        target,
        {"x": op.x, "other": op.other},
        {"y": op.y},
        is_pointwise=True,
    )


def mask(op: Mask, target: Target) -> Kernels:
    _, steps, features = op.x.shape
    reads = {"lengths": op.lengths, "x": op.x}
    sizes = {"STEPS": steps, "FEATURES": features}
    yield grid_stride(
        "layout", "mask", op.x.size, target, reads, {"y": op.y}, sizes, features, is_pointwise=True
    )


def slide_lengths(op: SlideLengths, target: Target) -> Kernels:
    axes = window_constants(op.window)
    yield grid_stride(
        "layout", "slide_lengths", op.x.size, target, {"x": op.x}, {"y": op.y}, axes, inner_size=1
    )
