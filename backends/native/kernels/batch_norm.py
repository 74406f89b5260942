"""Batch normalization in three kernels: each worker's sums, the totals, then every row."""

import math
from collections.abc import Callable

from trainnet.backends.native.kernel import (
    LINE,
    Kernel,
    Parts,
    Pointer,
    Scratch,
    jitable,
    round_up,
    share,
    zero,
)
from trainnet.backends.native.vectors import Cursor, Index, Lanes, Variable, elementwise
from trainnet.backends.ops import BatchNorm, BatchNormBackward

_CHUNK = 32  # rows that are summed in registers, and are still cached for the next channels


def _real_rows(lengths: Pointer, batch: int, steps: int, positions: int) -> int:
    total = 0
    for sample in range(batch):
        total += min(lengths[sample], steps) * positions
    return total


def _total(partials: Pointer, size: int, workers: int) -> float:
    total = 0.0
    for worker in range(workers):
        total += partials[worker * size]
    return total


real_rows, total_of = jitable(_real_rows), jitable(_total)


def _summing(
    op: BatchNorm | BatchNormBackward,
    terms: Callable[[Lanes, Lanes], tuple[Lanes, Lanes]],
    **bind: str,
) -> Parts:
    """Sums `terms(x - origin, other)` for each channel, over each worker's real rows."""
    batch, steps, positions, channels = op.x.shape
    size = round_up(2 * channels, LINE)

    def add(x: Cursor, other: Cursor, origin: Cursor, sums: Cursor, rows: Index) -> None:
        first, second, middle = Variable(x.code.lanes(0)), Variable(x.code.lanes(0)), origin[0]
        for row in x.code.range(0, rows):
            one, two = terms(x[row * channels] - middle, other[row * channels])
            first.value += one
            second.value += two
        sums[0] += first.value
        sums[channels] += second.value

    add_rows = elementwise(add, channels)

    def kernel(
        worker: int,
        workers: int,
        x: Pointer,
        other: Pointer,
        origin: Pointer,
        lengths: Pointer,
        partials: Pointer,
    ) -> None:
        sums = partials + worker * size
        zero(size, sums)
        start, stop = share(batch, 1, worker, workers)
        for sample in range(start, stop):
            rows = min(lengths[sample], steps) * positions
            for row in range(0, rows, _CHUNK):
                at = (sample * steps * positions + row) * channels
                add_rows(x + at, other + at, origin, sums, min(_CHUNK, rows - row))

    yield Scratch("partials", size, each=True)
    yield Kernel(kernel, bind)


def forward(op: BatchNorm) -> Parts:
    batch, steps, positions, channels = op.x.shape
    size, epsilon = round_up(2 * channels, LINE), op.epsilon
    measures, momentum = op.momentum is not None, op.momentum or 0.0

    def settle(
        worker: int,
        workers: int,
        x: Pointer,
        lengths: Pointer,
        partials: Pointer,
        running_mean: Pointer,
        running_variance: Pointer,
        statistics: Pointer,
    ) -> None:
        count = real_rows(lengths, batch, steps, positions)
        start, stop = share(channels, LINE, worker, workers)
        for at in range(start, stop):
            mean, variance = running_mean[at] + 0.0, running_variance[at] + 0.0
            if measures:
                offset = total_of(partials + at, size, workers) / count
                spread = total_of(partials + (channels + at), size, workers) / count - offset**2
                mean, variance = x[at] + offset, 0.0 if spread < 0 else spread
                unbiased = variance * count / max(count - 1, 1)
                running_mean[at] += (mean - running_mean[at]) * momentum
                running_variance[at] += (unbiased - running_variance[at]) * momentum
            statistics[at], statistics[channels + at] = mean, 1 / math.sqrt(variance + epsilon)

    def scale(x: Cursor, y: Cursor, statistics: Cursor, weight: Cursor, bias: Cursor) -> None:
        y[0] = (x[0] - statistics[0]) * (statistics[channels] * weight[0]) + bias[0]

    scale_row = elementwise(scale, channels)

    def apply(
        worker: int,
        workers: int,
        x: Pointer,
        y: Pointer,
        lengths: Pointer,
        statistics: Pointer,
        weight: Pointer,
        bias: Pointer,
    ) -> None:
        start, stop = share(batch, 1, worker, workers)
        for sample in range(start, stop):
            first, rows = sample * steps * positions, min(lengths[sample], steps) * positions
            for row in range(first, first + rows):
                scale_row(x + row * channels, y + row * channels, statistics, weight, bias)
            zero((steps * positions - rows) * channels, y + (first + rows) * channels)

    if measures:
        # Measured from the first row, the squares do not cancel when the mean is large.
        yield from _summing(op, lambda x, _: (x, x * x), other="x", origin="x")
    yield Kernel(settle)
    yield Kernel(apply)


def backward(op: BatchNormBackward) -> Parts:
    batch, steps, positions, channels = op.x.shape
    size, learns = round_up(2 * channels, LINE), bool(op.dweight)

    def settle(
        worker: int,
        workers: int,
        partials: Pointer,
        statistics: Pointer,
        dweight: Pointer,
        dbias: Pointer,
    ) -> None:
        start, stop = share(channels, LINE, worker, workers)
        for at in range(start, stop):
            dbias[at] = total_of(partials + at, size, workers)
            centered = total_of(partials + (channels + at), size, workers)
            dweight[at] = centered * statistics[channels + at]

    def row_gradient(
        x: Cursor,
        dy: Cursor,
        dx: Cursor,
        statistics: Cursor,
        weight: Cursor,
        dweight: Cursor,
        dbias: Cursor,
        per_row: Lanes,
    ) -> None:
        gradient, inverse = dy[0], statistics[channels]
        if learns:
            gradient -= (dbias[0] + (x[0] - statistics[0]) * inverse * dweight[0]) * per_row
        dx[0] = gradient * (inverse * weight[0])

    pass_row = elementwise(row_gradient, channels)

    def apply(
        worker: int,
        workers: int,
        x: Pointer,
        dy: Pointer,
        dx: Pointer,
        lengths: Pointer,
        statistics: Pointer,
        weight: Pointer,
        dweight: Pointer,
        dbias: Pointer,
    ) -> None:
        per_row = 1 / real_rows(lengths, batch, steps, positions)
        start, stop = share(batch, 1, worker, workers)
        for sample in range(start, stop):
            first, rows = sample * steps * positions, min(lengths[sample], steps) * positions
            for row in range(first, first + rows):
                at = row * channels
                pass_row(x + at, dy + at, dx + at, statistics, weight, dweight, dbias, per_row)
            zero((steps * positions - rows) * channels, dx + (first + rows) * channels)

    if learns:
        yield from _summing(op, lambda x, dy: (dy, dy * x), other="dy", origin="statistics")
        yield Kernel(settle)
    if op.dx:
        yield Kernel(apply)
