"""The solvers' rules, gradient accumulation and clipping."""

import math

from trainnet.backends.native.kernel import LINE, Kernel, Parts, ScalarKernel, Scratch
from trainnet.backends.native.scalar import Pointer, share
from trainnet.backends.native.vectors import Code, Cursor, Index, Lanes, along, vectors_of, where
from trainnet.backends.ops import Accumulate, ClipFactor, Control, Update

APPLIES, CONTINUES, CLIP_NORM = int(Control.APPLIES), int(Control.CONTINUES), int(Control.CLIP_NORM)


def _direction(op: Update, n: list[Lanes], gradient: Lanes, first: Cursor, second: Cursor) -> Lanes:
    """What the rate multiplies. `n` holds the controls."""
    momentum, epsilon = n[Control.MOMENTUM], n[Control.EPSILON]
    if op.rule == "adagrad":
        second[0] = squares = second[0] + gradient * gradient
    elif op.second:
        fresh = gradient * gradient * n[Control.DECAY_REST]
        second[0] = squares = second[0] * n[Control.DECAY] + fresh
    if op.rule in ("adam", "adamw"):
        first[0] = mean = first[0] * momentum + gradient * n[Control.MOMENTUM_REST]
        spread = squares.sqrt() * n[Control.SECOND_CORRECTION] + epsilon
        return mean * n[Control.FIRST_CORRECTION] / spread
    if op.rule == "adadelta":
        change = ((first[0] + epsilon) / (squares + epsilon)).sqrt() * gradient
        first[0] = first[0] * n[Control.DECAY] + change * change * n[Control.DECAY_REST]
        return change
    if op.second:
        gradient /= squares.sqrt() + epsilon
    if not op.first:
        return gradient
    first[0] = velocity = first[0] * momentum + gradient
    return gradient + velocity * momentum if op.rule == "nesterov" else velocity


class Rule:
    """An update, for whichever kernel has the gradient."""

    def __init__(self, op: Update, controls: Cursor, *tensors: Cursor) -> None:
        """`tensors` are the weight, `first`, `second` and `average`."""
        self.op, self.tensors = op, tensors
        self.controls = [controls.one(int(control)) for control in Control]

    def apply(self, at: Index, width: int, gradient: Lanes) -> None:
        op, n = self.op, self.controls
        weight, first, second, average = ((t + at).narrowed(width) for t in self.tensors)
        value = weight[0]
        if op.penalized:
            l1, decay = n[Control.L1], n[Control.WEIGHT_DECAY]
            gradient += where(value > 0, l1, where(value < 0, -l1, 0))
            if op.rule == "adamw":
                value -= value * (decay * n[Control.RATE])
            else:
                gradient += value * decay
        value -= n[Control.RATE] * _direction(op, n, gradient, first, second)
        weight[0] = value
        if op.average:
            average[0] += (value - average[0]) * n[Control.AVERAGE_RATE]


def update(op: Update) -> Parts:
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
        rule, scale = (
            Rule(op, controls, weight, first, second, average),
            op.factor and factor.one(0),
        )
        start, stop = code.share(op.weight.size, LINE)
        with code.when(not op.conditional or (controls.one(APPLIES) > 0).first()):
            for at, width in vectors_of(code, stop - start):
                gradient = dweight.narrowed(width)[start + at]
                rule.apply(start + at, width, gradient * scale if scale else gradient)

    yield Kernel(kernel)


def accumulate(op: Accumulate) -> Parts:
    def kernel(code: Code, controls: Cursor, x: Cursor, total: Cursor) -> None:
        start, stop = code.share(op.x.size, LINE)
        continues = controls.one(CONTINUES) > 0
        for given, sums in along(stop - start, x + start, total + start):
            sums[0] = given[0] + where(continues, sums[0], 0)

    yield Kernel(kernel)


def clip_factor(op: ClipFactor) -> Parts:
    size = op.x.size
    yield Scratch("norms", LINE, each="worker")

    def measure(worker: int, workers: int, x: Pointer, norms: Pointer) -> None:
        start, stop = share(size, LINE, worker, workers)
        a = b = c = d = 0.0  # four chains of float64 adds hide their latency
        for at in range(start, stop - 3, 4):
            a, b = a + (x[at] + 0.0) ** 2, b + (x[at + 1] + 0.0) ** 2
            c, d = c + (x[at + 2] + 0.0) ** 2, d + (x[at + 3] + 0.0) ** 2
        for at in range(stop - (stop - start) % 4, stop):
            a += (x[at] + 0.0) ** 2
        norms[worker * LINE] = math.sqrt(a + b + c + d)

    def combine(
        worker: int, workers: int, controls: Pointer, norms: Pointer, factor: Pointer
    ) -> None:
        if worker == 0:
            total = 0.0
            for other in range(workers):
                total += (norms[other * LINE] + 0.0) ** 2
            ratio = controls[CLIP_NORM] / (math.sqrt(total) + 1e-6)
            factor[0] = 1.0 if ratio > 1 else ratio

    yield ScalarKernel(measure)
    yield ScalarKernel(combine)
