"""The solvers' rules, gradient accumulation and clipping."""

import math
from collections.abc import Callable

from trainnet.backends.native.kernel import (
    LINE,
    Kernel,
    Parts,
    Pointer,
    Scratch,
    add_to,
    copy,
    share,
)
from trainnet.backends.native.vectors import (
    Code,
    Cursor,
    Index,
    Lanes,
    moved,
    traced,
    vectors_of,
    where,
)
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


def stepper(op: Update) -> Callable[..., None]:
    """`step(count, controls, factor, weight, dweight, first, second, average)`."""

    def step(code: Code, count: Index, controls: Cursor, factor: Cursor, *tensors: Cursor) -> None:
        n = [controls.one(control) for control in Control]
        scale = factor.one(0) if op.factor else None
        for start, width in vectors_of(code, count):
            weight, dweight, first, second, average = moved(tensors, start, width)
            value, gradient = weight[0], dweight[0] * scale if scale else dweight[0]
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
                average[0] += (value - average[0]) * n[Control.AVERAGE_SHARE]

    return traced(step)


def update(op: Update) -> Parts:
    size, is_conditional, step = op.weight.size, op.conditional, stepper(op)

    def kernel(
        worker: int,
        workers: int,
        controls: Pointer,
        factor: Pointer,
        weight: Pointer,
        dweight: Pointer,
        first: Pointer,
        second: Pointer,
        average: Pointer,
    ) -> None:
        if is_conditional and controls[APPLIES] == 0:
            return
        at, stop = share(size, LINE, worker, workers)
        step(
            stop - at,
            controls,
            factor,
            weight + at,
            dweight + at,
            first + at,
            second + at,
            average + at,
        )

    yield Kernel(kernel)


def accumulate(op: Accumulate) -> Parts:
    size = op.x.size

    def kernel(worker: int, workers: int, controls: Pointer, x: Pointer, total: Pointer) -> None:
        start, stop = share(size, LINE, worker, workers)
        if controls[CONTINUES] != 0:
            add_to(stop - start, x + start, total + start)
        else:
            copy(stop - start, x + start, total + start)

    yield Kernel(kernel)


def clip_factor(op: ClipFactor) -> Parts:
    size = op.x.size
    yield Scratch("norms", LINE, each=True)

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

    yield Kernel(measure)
    yield Kernel(combine)
