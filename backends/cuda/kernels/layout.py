"""Ops that move, add or blank values."""

from trainnet.backends.cuda.kernel import Kernels, Target, sweep, window_constants
from trainnet.backends.ops import Add, Mask, SlideLengths, Transpose


def transpose(op: Transpose, target: Target) -> Kernels:
    sizes = {"A": op.x.shape[1], "B": op.x.shape[2]}
    yield sweep("layout", "transpose", op.x.size, target, {"x": op.x}, {"y": op.y}, sizes, run=1)


def add(op: Add, target: Target) -> Kernels:
    yield sweep(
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
    reads, sizes = {"lengths": op.lengths, "x": op.x}, {"STEPS": steps, "FEATURES": features}
    yield sweep(
        "layout", "mask", op.x.size, target, reads, {"y": op.y}, sizes, features, is_pointwise=True
    )


def slide_lengths(op: SlideLengths, target: Target) -> Kernels:
    axes = window_constants(op.window)
    yield sweep("layout", "slide_lengths", op.x.size, target, {"x": op.x}, {"y": op.y}, axes, run=1)
