"""Batch normalization in three kernels: partial sums, their reduction, then every row.

x is [batch, steps, positions, channels], and vectors run along the channels. A worker takes a range
of samples. The last kernel takes them in reverse, so that it starts with those that are still in
the cache.
"""

from collections.abc import Callable, Iterator

from trainnet.backends.native.kernel import Kernel, Parts, Scratch
from trainnet.backends.native.kernels.activation import backward_epilogue, forward_epilogue
from trainnet.backends.native.kernels.partials import sum_partials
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

_ROW_BLOCK = 16  # rows that are summed in registers, and are still cached for the next channels


def _real_rows(op: BatchNorm | BatchNormBackward, lengths: Cursor) -> Lanes:
    """Return the number of rows within the samples' lengths, in every lane."""
    batch, steps, positions, _ = op.x.shape
    code = lengths.code
    total = Variable(code.lanes(code.index(0)))
    for sample in code.range(0, batch):
        total.value += lengths.load_index(sample).at_most(steps) * positions
    return total.value.to_float()


def _own_rows(op: BatchNorm | BatchNormBackward, lengths: Cursor, out: Cursor) -> Iterator[Index]:
    """Yield the offset of each real row of this worker's samples, and zero the rest in `out`."""
    batch, steps, positions, channels = op.x.shape
    code = lengths.code
    start, stop = code.partition(batch)
    for done in code.range(0, stop - start):
        sample = stop - 1 - done
        first = sample * steps * positions
        rows = lengths.load_index(sample).at_most(steps) * positions
        for row in code.range(first, first + rows):
            yield row * channels
        zero((steps * positions - rows) * channels, out + (first + rows) * channels)


def _partial_sums(
    op: BatchNorm | BatchNormBackward,
    terms: Callable[[Lanes, Lanes], tuple[Lanes, Lanes]],
    **bind: str,
) -> Parts:
    """Sum the two `terms(x - origin, other)` over each worker's real rows, into [2, channels].

    The loops are samples, blocks of rows, vectors of channels, then the rows of the block.
    """
    batch, steps, positions, channels = op.x.shape

    def kernel(
        code: Code, x: Cursor, other: Cursor, origin: Cursor, lengths: Cursor, partials: Cursor
    ) -> None:
        zero(2 * channels, partials)
        for sample in code.range(*code.partition(batch)):
            real = lengths.load_index(sample).at_most(steps) * positions
            for top, rows in code.blocks(0, real, _ROW_BLOCK):
                at = (sample * steps * positions + top) * channels
                for xs, others, origins, sums in along(
                    channels, x + at, other + at, origin, partials
                ):
                    first = Variable(code.lanes(0))
                    second = Variable(code.lanes(0))
                    center = origins[0]
                    for row in code.range(0, rows * channels, channels):
                        first_term, second_term = terms(xs[row] - center, others[row])
                        first.value += first_term
                        second.value += second_term
                    sums[0] += first.value
                    sums[channels] += second.value

    yield Scratch("partials", 2 * channels, scope="worker")
    yield Kernel(kernel, bind)


def forward(op: BatchNorm) -> Parts:
    channels = op.x.shape[3]

    def reduce(
        code: Code,
        x: Cursor,
        lengths: Cursor,
        partials: Cursor,
        running_mean: Cursor,
        running_variance: Cursor,
        statistics: Cursor,
    ) -> None:
        """Worker 0 stores each channel's statistics, from the partial sums or the running ones."""
        with code.when(code.worker.equals(0)):
            count = _real_rows(op, lengths)
            for origin, sums, means, variances, stats in along(
                channels, x, partials, running_mean, running_variance, statistics
            ):
                mean = means[0]
                variance = variances[0]
                if op.momentum is not None:
                    offset = sum_partials(sums, 2 * channels) / count
                    mean_square = sum_partials(sums + channels, 2 * channels) / count
                    raw_variance = mean_square - offset * offset
                    mean = origin[0] + offset
                    variance = where(raw_variance < 0, 0, raw_variance)
                    unbiased = variance * count / where(count > 1, count - 1, 1)
                    means[0] += (mean - means[0]) * op.momentum
                    variances[0] += (unbiased - variances[0]) * op.momentum
                inverse_deviation = 1 / (variance + op.epsilon).sqrt()
                stats[0] = mean
                stats[channels] = inverse_deviation

    def apply(
        code: Code,
        x: Cursor,
        y: Cursor,
        lengths: Cursor,
        statistics: Cursor,
        weight: Cursor,
        bias: Cursor,
    ) -> None:
        """Compute y = (x - mean) / deviation * weight + bias, a row at a time."""
        for at in _own_rows(op, lengths, y):
            for xs, ys, stats, scale, shift in along(
                channels, x + at, y + at, statistics, weight, bias
            ):
                ys[0] = forward_epilogue(
                    op, (xs[0] - stats[0]) * (stats[channels] * scale[0]) + shift[0]
                )

    if op.momentum is not None:
        # Measured from the first row, the squares do not cancel when the mean is large.
        yield from _partial_sums(op, lambda x, _: (x, x * x), other="x", origin="x")
    yield Kernel(reduce)
    yield Kernel(apply)


def backward(op: BatchNormBackward) -> Parts:
    channels = op.x.shape[3]

    def reduce(
        code: Code, partials: Cursor, statistics: Cursor, dweight: Cursor, dbias: Cursor
    ) -> None:
        """Worker 0 adds up dbias = sum(dy) and dweight = sum(dy * (x - mean)) / deviation."""
        with code.when(code.worker.equals(0)):
            for sums, stats, dscale, dshift in along(
                channels, partials, statistics, dweight, dbias
            ):
                dshift[0] = sum_partials(sums, 2 * channels)
                dscale[0] = sum_partials(sums + channels, 2 * channels) * stats[channels]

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
        """Compute dx = weight / deviation * (dy - (dbias + normalized x * dweight) / rows).

        A frozen layer's statistics do not depend on x, so it subtracts nothing from dy.
        """
        per_row = 1 / _real_rows(op, lengths)
        for at in _own_rows(op, lengths, dx):
            for xs, dys, dxs, stats, scale, dscale, dshift in along(
                channels, x + at, dy + at, dx + at, statistics, weight, dweight, dbias
            ):
                gradient = dys[0]
                inverse_deviation = stats[channels]
                if op.dweight:
                    shift_term = dshift[0]
                    normalized = (xs[0] - stats[0]) * inverse_deviation
                    gradient -= (shift_term + normalized * dscale[0]) * per_row
                dxs[0] = backward_epilogue(op, xs, gradient * (inverse_deviation * scale[0]))

    if op.dweight:
        yield from _partial_sums(op, lambda x, dy: (dy, dy * x), other="dy", origin="statistics")
        yield Kernel(reduce)
    if op.dx:
        yield Kernel(apply)
