"""Measures a window's inputs and targets from its last row."""

from trainnet.backends.cuda.kernel import Kernel, Kernels, Target
from trainnet.backends.ops import Recenter, SubtractRow


def recenter(op: Recenter, target: Target) -> Kernels:
    yield Kernel(
        file="relative",
        function="recenter",
        constants={"SIZE": op.x.size, "SAMPLE_SIZE": op.anchors.size, "CHANNELS": op.scale.size},
        reads={"anchors": op.anchors, "center": op.center, "scale": op.scale, "x": op.x},
        writes={"y": op.y},
        blocks=target.blocks_for(op.x.size),
    )


def subtract_row(op: SubtractRow, target: Target) -> Kernels:
    yield Kernel(
        file="relative",
        function="subtract_row",
        constants={"SIZE": op.x.size, "SAMPLE_SIZE": op.x.shape[1], "WIDTH": op.row.shape[1]},
        reads={"x": op.x, "row": op.row},
        writes={"y": op.y},
        blocks=target.blocks_for(op.x.size),
    )
