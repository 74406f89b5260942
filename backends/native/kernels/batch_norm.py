"""Batch normalization in three kernels: each worker's sums, the totals, then every row.

The last pass runs backwards, so that it starts with the rows that are still in the cache.
"""

from collections.abc import Callable, Iterator

from trainnet.backends.native.kernel import Kernel, Parts, Scratch
from trainnet.backends.native.kernels.activation import activated, gated
from trainnet.backends.native.kernels.partials import total_of
from trainnet.backends.native.vectors import (
    Code,
    Cursor,
    Index,
    Lanes,
    Variable,
    along,
    where,
    zero,
)
from trainnet.backends.ops import BatchNorm, BatchNormBackward

_CHUNK = 16  # rows that are summed in registers, and are still cached for the next channels


def _real_rows(op: BatchNorm | BatchNormBackward, lengths: Cursor) -> Lanes:
    (batch, steps, positions, _), code = op.x.shape, lengths.code
    total = Variable(code.lanes(code.index(0)))
    for sample in code.range(0, batch):
        total.value += lengths.number(sample).at_most(steps) * positions
    return total.value.to_float()


def _own_rows(op: BatchNorm | BatchNormBackward, lengths: Cursor, out: Cursor) -> Iterator[Index]:
    """The offset of each real row of this worker's samples. The others are zeroed in `out`."""
    (batch, steps, positions, channels), code = op.x.shape, lengths.code
    start, stop = code.share(batch)
    for done in code.range(0, stop - start):
        sample = stop - 1 - done
        first, rows = sample * steps * positions, lengths.number(sample).at_most(steps) * positions
        for row in code.range(first, first + rows):
            yield row * channels
        zero((steps * positions - rows) * channels, out + (first + rows) * channels)


def _summing(
    op: BatchNorm | BatchNormBackward,
    terms: Callable[[Lanes, Lanes], tuple[Lanes, Lanes]],
    **bind: str,
) -> Parts:
    """Sums `terms(x - origin, other)` for each channel, over each worker's real rows."""
    batch, steps, positions, channels = op.x.shape

    def kernel(
        code: Code, x: Cursor, other: Cursor, origin: Cursor, lengths: Cursor, partials: Cursor
    ) -> None:
        zero(2 * channels, partials)
        for sample in code.range(*code.share(batch)):
            real = lengths.number(sample).at_most(steps) * positions
            for top, rows in code.blocks(0, real, _CHUNK):
                at = (sample * steps * positions + top) * channels
                for xs, others, middle, sums in along(
                    channels, x + at, other + at, origin, partials
                ):
                    first, second = Variable(code.lanes(0)), Variable(code.lanes(0))
                    center = middle[0]
                    for row in code.range(0, rows * channels, channels):
                        one, two = terms(xs[row] - center, others[row])
                        first.value += one
                        second.value += two
                    sums[0] += first.value
                    sums[channels] += second.value

    yield Scratch("partials", 2 * channels, each="worker")
    yield Kernel(kernel, bind)


def forward(op: BatchNorm) -> Parts:
    channels = op.x.shape[3]

    def settle(
        code: Code,
        x: Cursor,
        lengths: Cursor,
        partials: Cursor,
        running_mean: Cursor,
        running_variance: Cursor,
        statistics: Cursor,
    ) -> None:
        with code.when(code.worker.equals(0)):
            count = _real_rows(op, lengths)
            for origin, sums, means, variances, used in along(
                channels, x, partials, running_mean, running_variance, statistics
            ):
                mean, variance = means[0], variances[0]
                if op.momentum is not None:
                    offset = total_of(sums, 2 * channels) / count
                    spread = total_of(sums + channels, 2 * channels) / count - offset * offset
                    mean, variance = origin[0] + offset, where(spread < 0, 0, spread)
                    unbiased = variance * count / where(count > 1, count - 1, 1)
                    means[0] += (mean - means[0]) * op.momentum
                    variances[0] += (unbiased - variances[0]) * op.momentum
                used[0], used[channels] = mean, 1 / (variance + op.epsilon).sqrt()

    def apply(
        code: Code,
        x: Cursor,
        y: Cursor,
        lengths: Cursor,
        statistics: Cursor,
        weight: Cursor,
        bias: Cursor,
    ) -> None:
        for at in _own_rows(op, lengths, y):
            for xs, ys, used, gain, shift in along(
                channels, x + at, y + at, statistics, weight, bias
            ):
                ys[0] = activated(op, (xs[0] - used[0]) * (used[channels] * gain[0]) + shift[0])

    if op.momentum is not None:
        # Measured from the first row, the squares do not cancel when the mean is large.
        yield from _summing(op, lambda x, _: (x, x * x), other="x", origin="x")
    yield Kernel(settle)
    yield Kernel(apply)


def backward(op: BatchNormBackward) -> Parts:
    channels = op.x.shape[3]

    def settle(
        code: Code, partials: Cursor, statistics: Cursor, dweight: Cursor, dbias: Cursor
    ) -> None:
        with code.when(code.worker.equals(0)):
            for sums, used, dgain, dshift in along(channels, partials, statistics, dweight, dbias):
                dshift[0] = total_of(sums, 2 * channels)
                dgain[0] = total_of(sums + channels, 2 * channels) * used[channels]

    def apply(
        code: Code,
        x: Cursor,
        dy: Cursor,
        dx: Cursor,
        lengths: Cursor,
        statistics: Cursor,
        weight: Cursor,
        dweight: Cursor,
        dbias: Cursor,
    ) -> None:
        per_row = 1 / _real_rows(op, lengths)
        for at in _own_rows(op, lengths, dx):
            for xs, dys, dxs, used, gain, dgain, dshift in along(
                channels, x + at, dy + at, dx + at, statistics, weight, dweight, dbias
            ):
                gradient, inverse = dys[0], used[channels]
                if op.dweight:
                    gradient -= (dshift[0] + (xs[0] - used[0]) * inverse * dgain[0]) * per_row
                dxs[0] = gated(op, xs, gradient * (inverse * gain[0]))

    if op.dweight:
        yield from _summing(op, lambda x, dy: (dy, dy * x), other="dy", origin="statistics")
        yield Kernel(settle)
    if op.dx:
        yield Kernel(apply)
