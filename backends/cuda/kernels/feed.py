"""Copies a batch from the data set, and its outputs to the results."""

from trainnet.backends.cuda.kernel import Kernel, Kernels, Target, grid_stride, vector_width
from trainnet.backends.ops import Collect, Gather

_WRITTEN = ("x", "lengths", "targets")
_READ = (
    "clock",
    "order",
    "source",
    "source_lengths",
    "center",
    "scale",
    "source_targets",
    "warps",
    "relative",
    "source_anchors",
)


def gather(op: Gather, target: Target) -> Kernels:
    batch, steps, positions, channels = op.x.shape
    target_size = op.targets.shape[1] if op.targets else 0
    vector = vector_width(positions * channels)
    yield Kernel(
        file="feed",
        function="gather",
        constants={
            "BATCH": batch,
            "STEPS": steps,
            "POSITIONS": positions,
            "CHANNELS": channels,
            "VECTOR": vector,
            "WIDTH": op.width,
            "STRIDE": op.source_stride,
            "TARGET_SIZE": target_size,
            "TARGET_STRIDE": op.target_stride,
        },
        reads={name: getattr(op, name) for name in _READ},
        writes={name: getattr(op, name) for name in _WRITTEN},
        blocks=target.blocks_for(op.x.size // vector + batch * target_size),
    )
    yield Kernel(
        file="feed",
        function="open_batch",
        constants={},
        reads={"schedule": op.schedule},
        writes={"clock": op.clock, "controls": op.controls},
        blocks=1,
    )


def collect(op: Collect, target: Target) -> Kernels:
    writes = {"clock": op.clock, "results": op.results}
    yield grid_stride("feed", "collect", op.x.size, target, {"x": op.x}, writes)
