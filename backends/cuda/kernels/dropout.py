"""Dropout."""

from trainnet.backends.cuda.kernel import Kernels, Target, grid_stride
from trainnet.backends.ops import Dropout


def dropout(op: Dropout, target: Target) -> Kernels:
    _, positions, channels = op.x.shape
    constants = {
        "POSITIONS": positions,
        "CHANNELS": channels,
        "THRESHOLD": op.threshold,
        "SCALE": 1 / (1 - op.probability),
    }
    reads = {"seed": op.seed, "clock": op.clock, "x": op.x}
    yield grid_stride(
        "dropout",
        "dropout",
        op.x.size,
        target,
        reads,
        {"y": op.y},
        constants,
        channels,
        is_pointwise=True,
        takes_bfloat16=("x", "y"),
    )
