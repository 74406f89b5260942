"""The solvers' updates, gradient accumulation and clipping."""

from trainnet.backends.cuda.expressions import statements
from trainnet.backends.cuda.kernel import (
    THREADS,
    WARP,
    Constants,
    Function,
    Kernel,
    Kernels,
    Pointers,
    Target,
    grid_stride,
)
from trainnet.backends.ops import Accumulate, ClipFactor, Tensor, Update
from trainnet.backends.solver_rules import CONTROLS, STATE, solver_step
from trainnet.common.arithmetic import ceil_div

_WEIGHT_AND_STATE = tuple(STATE)


def rule_constants(op: Update) -> Constants:
    kept = {f"KEEPS_{name.upper()}": bool(getattr(op, name)) for name in _WEIGHT_AND_STATE[1:]}
    results = {f"{name} = {{}};": formula for name, formula in solver_step(op).items()}
    controls = {name: f"controls[Control::{cell.name}]" for cell, name in CONTROLS.items()}
    state = ", ".join(f"float& {name}" for name in STATE)
    parameters = f"const Controls& controls, float gradient, {state}"
    body = tuple(statements(results, controls))
    return {**kept, "solver_step": Function("static void", parameters, body)}


def weight_pointers(op: Update | None, prefix: str = "") -> Pointers:
    return {prefix + name: getattr(op, name, None) for name in _WEIGHT_AND_STATE}


def update(op: Update, target: Target) -> Kernels:
    constants = {**rule_constants(op), "IS_CONDITIONAL": op.conditional}
    reads = {"controls": op.controls, "factor": op.factor, "dweight": op.dweight}
    yield grid_stride(
        "update", "update", op.weight.size, target, reads, weight_pointers(op), constants
    )


def accumulate(op: Accumulate, target: Target) -> Kernels:
    reads = {"controls": op.controls, "x": op.x}
    yield grid_stride("update", "accumulate", op.x.size, target, reads, {"total": op.total})


def clip_factor(op: ClipFactor, target: Target) -> Kernels:
    count = min(ceil_div(op.x.size, 8 * WARP), 1024)
    squares = Tensor("squares", (count,), "float64")
    constants = {"PARTS": count}
    yield Kernel(
        file="update",
        function="sum_squares",
        constants={**constants, "SIZE": op.x.size},
        reads={"x": op.x},
        writes={"squares": squares},
        blocks=target.blocks_for(count, THREADS // WARP),
    )
    yield Kernel(
        file="update",
        function="finalize_clip_factor",
        constants=constants,
        reads={"squares": squares, "controls": op.controls},
        writes={"factor": op.factor},
        blocks=1,
    )
