"""The kernels that read a batch from the data set, and that store its results."""

from functools import partial
from typing import Any

from llvmlite import ir

from trainnet.backends.native.fusion import GatherBatch
from trainnet.backends.native.kernel import LINE, Kernel, Parts
from trainnet.backends.native.vectors import (
    FLOAT,
    LANES,
    Code,
    Cursor,
    Index,
    Lanes,
    copy,
    vectors_of,
    zero,
)
from trainnet.backends.ops import Clock, Collect, Control, Gather, GatherRows, OpenBatch

NEXT = int(Clock.NEXT)
CURRENT = int(Clock.CURRENT)
CONTROLS = len(Control)


def _load_exactly(source: Cursor, count: int) -> Any:
    """Load a vector of `count` values. A user's array has no room at its end for a longer one."""
    builder = source.code.builder
    kind = ir.VectorType(source.element, count)
    return builder.load(builder.bitcast(source.pointer, kind.as_pointer()), align=1)


def _copy_exactly(count: int, source: Cursor, target: Cursor) -> None:
    code = source.code
    for start, width in vectors_of(code, count):
        values = code.resize(_load_exactly(source + start, width), LANES)
        target.narrowed(width)[start] = Lanes(code, values)


def _scaled(source: Cursor, count: int, center: Any, scale: Any) -> Lanes:
    """Return (source - center) * scale for `count` values, computed in the type of `center`."""
    code = source.code
    builder = code.builder
    values = _load_exactly(source, count)
    if source.element == ir.IntType(8):  # bytes are the only unsigned type
        values = builder.uitofp(values, center.type)
    elif isinstance(source.element, ir.IntType):
        values = builder.sitofp(values, center.type)
    # A cast to the type that a value has already emits nothing.
    scaled = builder.fmul(builder.fsub(values, center), builder.fpext(scale, center.type))
    return Lanes(code, code.resize(builder.fptrunc(scaled, ir.VectorType(FLOAT, count)), LANES))


def _open_batch(
    op: OpenBatch, code: Code, clock: Cursor, schedule: Cursor, controls: Cursor
) -> None:
    """Emit code in which worker 0 sets the clock and the controls."""
    with code.when(code.worker.equals(0)):
        feed_row = clock.load_index(NEXT)
        clock.store_index(CURRENT, feed_row)
        if op.controls:
            _copy_exactly(CONTROLS, schedule + feed_row * CONTROLS, controls)


def _gather(
    op: Gather,
    code: Code,
    clock: Cursor,
    order: Cursor,
    source: Cursor,
    source_lengths: Cursor,
    center: Cursor,
    scale: Cursor,
    x: Cursor,
    lengths: Cursor,
) -> None:
    """Emit code that copies a batch's samples into x, scaled and turned channels last.

    A worker takes a range of the batch. A source sample is [steps, channels, positions] and
    x is [batch, steps, positions, channels]. The vectors follow the source, so its reads are
    sequential.
    """
    batch, steps, positions, channels = op.x.shape
    step_size = positions * channels

    def copy_channels(row: Cursor, out: Cursor) -> None:
        for start, width in vectors_of(code, channels):
            scaling = (_load_exactly(values + start, width) for values in (center, scale))
            out.narrowed(width)[start] = _scaled(row + start, width, *scaling)

    def copy_positions(count: Index | int, channel: Index | int, row: Cursor, out: Cursor) -> None:
        repeated = [values.broadcast(channel).ir for values in (center, scale)]
        for start, width in vectors_of(code, count):
            scaling = (code.resize(values, width) for values in repeated)
            scaled = _scaled(row + start, width, *scaling)
            out.narrowed(width).store_strided(code.index(start) * channels, channels, scaled)

    samples = order + clock.load_index(NEXT) * batch
    for in_batch in code.range(*code.partition(batch)):
        sample = samples.load_index(in_batch)
        length = source_lengths.load_index(sample.at_least(0)) if source_lengths else steps
        length = code.index(length).unless(sample < 0, 0)
        lengths.store_index(in_batch, length)
        first = source + sample * op.source_stride
        out = x + in_batch * (steps * step_size)
        if channels == 1:  # both layouts are the same, so all steps are one run
            copy_positions(length * positions, 0, first, out)
        else:
            for step in code.range(0, length * step_size, step_size):
                if positions == 1:
                    copy_channels(first + step, out + step)
                else:
                    for channel in code.range(0, channels):
                        plane = first + (step + channel * positions)
                        copy_positions(positions, channel, plane, out + (step + channel))
        zero((steps - length) * step_size, out + length * step_size)


def _gather_rows(
    op: GatherRows, code: Code, clock: Cursor, order: Cursor, table: Cursor, rows: Cursor
) -> None:
    """Emit code in which a worker copies the rows of a range of the batch."""
    batch, size = op.rows.shape
    samples = order + clock.load_index(NEXT) * batch
    for in_batch in code.range(*code.partition(batch)):
        first = samples.load_index(in_batch).at_least(0) * op.stride
        _copy_exactly(size, table + first, rows + in_batch * size)


def open_batch(op: OpenBatch) -> Parts:
    yield Kernel(partial(_open_batch, op))


def gather(op: Gather) -> Parts:
    yield Kernel(partial(_gather, op))


def gather_rows(op: GatherRows) -> Parts:
    yield Kernel(partial(_gather_rows, op))


def gather_batch(op: GatherBatch) -> Parts:
    """Run the kernels that begin a step as one. None of them reads what another writes."""

    def kernel(
        code: Code,
        clock: Cursor,
        schedule: Cursor,
        controls: Cursor,
        order: Cursor,
        source: Cursor,
        source_lengths: Cursor,
        center: Cursor,
        scale: Cursor,
        x: Cursor,
        lengths: Cursor,
        table: Cursor,
        rows: Cursor,
    ) -> None:
        _open_batch(op.opening, code, clock, schedule, controls)
        _gather(op.inputs, code, clock, order, source, source_lengths, center, scale, x, lengths)
        if op.targets:
            _gather_rows(op.targets, code, clock, order, table, rows)

    yield Kernel(kernel)


def collect(op: Collect) -> Parts:
    """Copy x to the current row of `results`. A worker takes a range of its cache lines."""
    size = op.x.size

    def kernel(code: Code, x: Cursor, clock: Cursor, results: Cursor) -> None:
        start, stop = code.partition(size, LINE)
        copy(stop - start, x + start, results + (clock.load_index(CURRENT) * size + start))
        with code.when(code.worker.equals(0)):
            clock.store_index(NEXT, clock.load_index(CURRENT) + 1)

    yield Kernel(kernel)
