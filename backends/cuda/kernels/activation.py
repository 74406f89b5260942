"""Elementwise activations."""

from trainnet.backends.cuda.kernel import Kernels, Target, activation_constants, grid_stride
from trainnet.backends.ops import Activate, ActivateBackward


def forward(op: Activate, target: Target) -> Kernels:
    constants = activation_constants(op.activation)
    yield grid_stride(
        "activation",
        "activate",
        op.y.size,
        target,
        {"x": op.x},
        {"y": op.y},
        constants,
        is_pointwise=True,
    )


def backward(op: ActivateBackward, target: Target) -> Kernels:
    reads = {"x": op.saved, "dy": op.dy}
    constants = activation_constants(op.activation)
    yield grid_stride(
        "activation",
        "activate_backward",
        op.dx.size,
        target,
        reads,
        {"dx": op.dx},
        constants,
        is_pointwise=True,
    )
