"""Copies a batch from the data set, and its outputs to the results."""

from trainnet.backends.cuda.kernel import Kernel, Kernels, Target, grid_stride, vector_width
from trainnet.backends.ops import Collect, Gather, GatherRows, OpenBatch

_READ = ("clock", "order", "source", "source_lengths", "center", "scale")


def open_batch(op: OpenBatch, target: Target) -> Kernels:
    yield Kernel(
        file="feed",
        function="open_batch",
        constants={},
        reads={"schedule": op.schedule},
        writes={"clock": op.clock, "controls": op.controls},
        blocks=1,
    )


def gather(op: Gather, target: Target) -> Kernels:
    batch, steps, positions, channels = op.x.shape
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
            "STRIDE": op.source_stride,
        },
        reads={name: getattr(op, name) for name in _READ},
        writes={"x": op.x, "lengths": op.lengths},
        blocks=target.blocks_for(op.x.size // vector),
    )


def gather_rows(op: GatherRows, target: Target) -> Kernels:
    batch, size = op.rows.shape
    yield Kernel(
        file="feed",
        function="gather_rows",
        constants={"BATCH": batch, "SIZE": size, "STRIDE": op.stride},
        reads={"clock": op.clock, "order": op.order, "table": op.table},
        writes={"rows": op.rows},
        blocks=target.blocks_for(op.rows.size),
    )


def collect(op: Collect, target: Target) -> Kernels:
    writes = {"clock": op.clock, "results": op.results}
    yield grid_stride("feed", "collect", op.x.size, target, {"x": op.x}, writes)
