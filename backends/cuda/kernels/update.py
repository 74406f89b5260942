"""The solvers' rules, gradient accumulation and clipping."""

from trainnet.backends.cuda.kernel import (
    THREADS,
    WARP,
    Constants,
    Kernel,
    Kernels,
    Target,
    ceil_div,
    flags,
    sweep,
)
from trainnet.backends.ops import Accumulate, ClipFactor, Tensor, Update
from trainnet.netcfg.geometry import Rule

Pointers = dict[str, Tensor | None]


def parts(op: Update) -> tuple[Constants, Pointers, Pointers]:
    """The constants, reads and writes of a `Learner`."""
    return (
        {**flags(op.rule, Rule), "IS_PENALIZED": op.penalized, "IS_CONDITIONAL": op.conditional},
        {"controls": op.controls, "factor": op.factor},
        {"weight": op.weight, "first": op.first, "second": op.second, "average": op.average},
    )


def update(op: Update, target: Target) -> Kernels:
    constants, reads, writes = parts(op)
    reads["dweight"] = op.dweight
    yield sweep("update", "update", op.weight.size, target, reads, writes, constants)


def accumulate(op: Accumulate, target: Target) -> Kernels:
    reads = {"controls": op.controls, "x": op.x}
    yield sweep("update", "accumulate", op.x.size, target, reads, {"total": op.total})


def clip_factor(op: ClipFactor, target: Target) -> Kernels:
    count = min(ceil_div(op.x.size, 8 * WARP), 1024)
    squares, constants = Tensor("squares", (count,), "float64"), {"PARTS": count}
    yield Kernel(
        file="update",
        function="measure_norms",
        constants={**constants, "SIZE": op.x.size},
        reads={"x": op.x},
        writes={"squares": squares},
        blocks=target.blocks_for(count, THREADS // WARP),
    )
    yield Kernel(
        file="update",
        function="settle_factor",
        constants=constants,
        reads={"squares": squares, "controls": op.controls},
        writes={"factor": op.factor},
        blocks=1,
    )
