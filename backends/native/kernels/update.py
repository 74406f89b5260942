"""The solvers' rules, gradient accumulation and clipping."""

import math

from trainnet.backends.native.kernel import LINE, Kernel, Parts, ScalarKernel, Scratch
from trainnet.backends.native.scalar import Pointer, partition
from trainnet.backends.native.vectors import Code, Cursor, Index, Lanes, along, vectors_of, where
from trainnet.backends.ops import Accumulate, ClipFactor, Control, Update

APPLIES = int(Control.APPLIES)
CONTINUES = int(Control.CONTINUES)
CLIP_NORM = int(Control.CLIP_NORM)


def _direction(
    op: Update, controls: list[Lanes], gradient: Lanes, first: Cursor, second: Cursor
) -> Lanes:
    """Update the solver's state, and return the step that the learning rate multiplies."""
    momentum = controls[Control.MOMENTUM]
    epsilon = controls[Control.EPSILON]
    if op.rule == "adagrad":
        second[0] = squares = second[0] + gradient * gradient
    elif op.second:
        new_square = gradient * gradient * controls[Control.DECAY_REST]
        second[0] = squares = second[0] * controls[Control.DECAY] + new_square
    if op.rule in ("adam", "adamw"):
        first[0] = mean = first[0] * momentum + gradient * controls[Control.MOMENTUM_REST]
        denominator = squares.sqrt() * controls[Control.SECOND_CORRECTION] + epsilon
        return mean * controls[Control.FIRST_CORRECTION] / denominator
    if op.rule == "adadelta":
        change = ((first[0] + epsilon) / (squares + epsilon)).sqrt() * gradient
        first[0] = (
            first[0] * controls[Control.DECAY] + change * change * controls[Control.DECAY_REST]
        )
        return change
    if op.second:
        gradient /= squares.sqrt() + epsilon
    if not op.first:
        return gradient
    first[0] = velocity = first[0] * momentum + gradient
    return gradient + velocity * momentum if op.rule == "nesterov" else velocity


class Rule:
    """A solver's update of one vector of weights, for whichever kernel has the gradient."""

    def __init__(self, op: Update, controls: Cursor, *tensors: Cursor) -> None:
        """Load the controls. `tensors` are the weight, `first`, `second` and `average`."""
        self.op = op
        self.tensors = tensors
        self.controls = [controls.broadcast(int(control)) for control in Control]

    def apply(self, at: Index, width: int, gradient: Lanes) -> None:
        op = self.op
        controls = self.controls
        weight, first, second, average = ((t + at).narrowed(width) for t in self.tensors)
        value = weight[0]
        if op.penalized:
            l1 = controls[Control.L1]
            decay = controls[Control.WEIGHT_DECAY]
            gradient += where(value > 0, l1, where(value < 0, -l1, 0))
            if op.rule == "adamw":
                value -= value * (decay * controls[Control.RATE])
            else:
                gradient += value * decay
        value -= controls[Control.RATE] * _direction(op, controls, gradient, first, second)
        weight[0] = value
        if op.average:
            average[0] += (value - average[0]) * controls[Control.AVERAGE_RATE]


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
        rule = Rule(op, controls, weight, first, second, average)
        scale = op.factor and factor.broadcast(0)
        start, stop = code.partition(op.weight.size, LINE)
        with code.when(not op.conditional or (controls.broadcast(APPLIES) > 0).first()):
            for at, width in vectors_of(code, stop - start):
                gradient = dweight.narrowed(width)[start + at]
                rule.apply(start + at, width, gradient * scale if scale else gradient)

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
