"""The solvers' updates, gradient accumulation and clipping."""

import math

from trainnet.backends.native.expressions import trace
from trainnet.backends.native.kernel import LINE, Kernel, Parts, ScalarKernel, Scratch
from trainnet.backends.native.scalar import Pointer, partition
from trainnet.backends.native.vectors import Code, Cursor, Index, Lanes, along, vectors_of, where
from trainnet.backends.ops import Accumulate, ClipFactor, Control, Update
from trainnet.backends.solver_rules import CONTROLS, GRADIENT, STATE, solver_step

APPLIES = int(Control.APPLIES)
CONTINUES = int(Control.CONTINUES)
CLIP_NORM = int(Control.CLIP_NORM)


class SolverStep:
    """A solver's update of one vector of weights, for whichever kernel has the gradient."""

    def __init__(self, op: Update, controls: Cursor, *tensors: Cursor) -> None:
        """Load the controls. `tensors` are the weight, `first`, `second` and `average`."""
        self.step = solver_step(op)
        self.tensors = dict(zip(STATE, tensors, strict=True))
        self.controls = {name: controls.broadcast(int(cell)) for cell, name in CONTROLS.items()}

    def apply(self, at: Index, width: int, gradient: Lanes) -> None:
        cursors = {name: (tensor + at).narrowed(width) for name, tensor in self.tensors.items()}
        known = {**self.controls, GRADIENT: gradient}
        for name, formula in self.step.items():
            cursors[name][0] = trace(gradient.code, formula, known, lambda name: cursors[name][0])


def update(op: Update) -> Parts:
    """Apply the solver's rule. A worker takes a range of cache lines of the flat tensors."""

    def kernel(
        code: Code,
        controls: Cursor,
        factor: Cursor,
        weight: Cursor,
        dweight: Cursor,
        first: Cursor,
        second: Cursor,
        average: Cursor,
    ) -> None:
        solver = SolverStep(op, controls, weight, first, second, average)
        scale = op.factor and factor.broadcast(0)
        start, stop = code.partition(op.weight.size, LINE)
        with code.when(not op.conditional or (controls.broadcast(APPLIES) > 0).first()):
            for at, width in vectors_of(code, stop - start):
                gradient = dweight.narrowed(width)[start + at]
                solver.apply(start + at, width, gradient * scale if scale else gradient)

    yield Kernel(kernel)


def accumulate(op: Accumulate) -> Parts:
    """Add x to the total, or start it. A worker takes a range of cache lines of flat x."""

    def kernel(code: Code, controls: Cursor, x: Cursor, total: Cursor) -> None:
        start, stop = code.partition(op.x.size, LINE)
        continues = controls.broadcast(CONTINUES) > 0
        for source, sums in along(stop - start, x + start, total + start):
            sums[0] = source[0] + where(continues, sums[0], 0)

    yield Kernel(kernel)


def clip_factor(op: ClipFactor) -> Parts:
    """Compute the factor that clips the norm of x, in two kernels.

    Each worker stores the norm of its range of flat x in a cache line of its own. Worker 0 then
    reduces those norms to one. Squares are summed in float64.
    """
    size = op.x.size
    yield Scratch("norms", LINE, scope="worker")

    def partial_norms(worker: int, workers: int, x: Pointer, norms: Pointer) -> None:
        start, stop = partition(size, LINE, worker, workers)
        a = b = c = d = 0.0  # four chains of float64 adds hide their latency
        for at in range(start, stop - 3, 4):
            a = a + (x[at] + 0.0) ** 2
            b = b + (x[at + 1] + 0.0) ** 2
            c = c + (x[at + 2] + 0.0) ** 2
            d = d + (x[at + 3] + 0.0) ** 2
        for at in range(stop - (stop - start) % 4, stop):
            a += (x[at] + 0.0) ** 2
        norms[worker * LINE] = math.sqrt(a + b + c + d)

    def reduce(
        worker: int, workers: int, controls: Pointer, norms: Pointer, factor: Pointer
    ) -> None:
        if worker == 0:
            total = 0.0
            for other in range(workers):
                total += (norms[other * LINE] + 0.0) ** 2
            ratio = controls[CLIP_NORM] / (math.sqrt(total) + 1e-6)
            factor[0] = 1.0 if ratio > 1 else ratio

    yield ScalarKernel(partial_norms)
    yield ScalarKernel(reduce)
