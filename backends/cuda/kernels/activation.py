"""Functions of each value."""

from trainnet.backends.cuda.kernel import Kernels, Target, activation_constants, sweep
from trainnet.backends.ops import Activate, ActivateBackward


def forward(op: Activate, target: Target) -> Kernels:
    constants = activation_constants(op.activation)
    yield sweep(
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
    reads, constants = {"x": op.saved, "dy": op.dy}, activation_constants(op.activation)
    yield sweep(
        "activation",
        "activate_backward",
        op.dx.size,
        target,
        reads,
        {"dx": op.dx},
        constants,
        is_pointwise=True,
    )
