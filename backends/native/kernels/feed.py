"""The kernels that read a batch from the data set, and that store its results."""

from typing import Any

from trainnet.backends.native.fusion import GatherBatch
from trainnet.backends.native.kernel import LINE, Kernel, Parts, ScalarKernel
from trainnet.backends.native.scalar import Pointer, jitable, partition, zero
from trainnet.backends.native.vectors import Code, Cursor, copy
from trainnet.backends.ops import Clock, Collect, Control, Gather, GatherRows, OpenBatch

NEXT = int(Clock.NEXT)
CURRENT = int(Clock.CURRENT)
CONTROLS = len(Control)


def _open_batch(op: OpenBatch) -> Any:
    """Return a kernel in which worker 0 sets the clock and the controls."""
    count = CONTROLS if op.controls else 0

    def kernel(
        worker: int, workers: int, clock: Pointer, schedule: Pointer, controls: Pointer
    ) -> None:
        if worker == 0:
            feed_row = clock[NEXT]
            clock[CURRENT] = feed_row
            for at in range(count):
                controls[at] = schedule[feed_row * CONTROLS + at]

    return kernel


def _gather(op: Gather) -> Any:
    """Return a kernel that copies a batch's samples into x, scaled and turned channels last.

    A worker takes a range of the batch's slots. A source sample is [steps, channels, positions] and
    x is [batch, steps, positions, channels]. The loops follow the source, so its reads are
    sequential.
    """
    batch, steps, positions, channels = op.x.shape
    step_size = positions * channels
    stride = op.source_stride
    is_ragged = bool(op.source_lengths)

    def kernel(
        worker: int,
        workers: int,
        clock: Pointer,
        order: Pointer,
        source: Pointer,
        source_lengths: Pointer,
        center: Pointer,
        scale: Pointer,
        x: Pointer,
        lengths: Pointer,
    ) -> None:
        samples = order + clock[NEXT] * batch
        start, stop = partition(batch, 1, worker, workers)
        for slot in range(start, stop):
            sample = samples[slot]
            length = 0
            if sample >= 0:
                length = int(source_lengths[sample]) if is_ragged else steps
            lengths[slot] = length
            for step in range(length):
                out = x + (slot * steps + step) * step_size
                for channel in range(channels):
                    image = source + (sample * stride + step * step_size + channel * positions)
                    offset = center[channel]
                    factor = scale[channel]
                    for at in range(positions):
                        out[at * channels + channel] = (image[at] - offset) * factor
            zero((steps - length) * step_size, x + (slot * steps + length) * step_size)

    return kernel


def _gather_rows(op: GatherRows | None) -> Any:
    """Return a kernel in which a worker copies the rows of a range of the batch's slots.

    Without an op, it copies nothing.
    """
    batch, size = op.rows.shape if op else (0, 0)
    stride = op.stride if op else 0

    def kernel(
        worker: int, workers: int, clock: Pointer, order: Pointer, table: Pointer, rows: Pointer
    ) -> None:
        samples = order + clock[NEXT] * batch
        start, stop = partition(batch, 1, worker, workers)
        for slot in range(start, stop):
            first = max(samples[slot], 0) * stride
            for at in range(size):
                rows[slot * size + at] = table[first + at]

    return kernel


def open_batch(op: OpenBatch) -> Parts:
    yield ScalarKernel(_open_batch(op))


def gather(op: Gather) -> Parts:
    yield ScalarKernel(_gather(op))


def gather_rows(op: GatherRows) -> Parts:
    yield ScalarKernel(_gather_rows(op))


def gather_batch(op: GatherBatch) -> Parts:
    """Run the kernels that begin a step as one. None of them reads what another writes."""
    opening = jitable(_open_batch(op.opening))
    inputs = jitable(_gather(op.inputs))
    targets = jitable(_gather_rows(op.targets))

    def kernel(
        worker: int,
        workers: int,
        clock: Pointer,
        schedule: Pointer,
        controls: Pointer,
        order: Pointer,
        source: Pointer,
        source_lengths: Pointer,
        center: Pointer,
        scale: Pointer,
        x: Pointer,
        lengths: Pointer,
        table: Pointer,
        rows: Pointer,
    ) -> None:
        opening(worker, workers, clock, schedule, controls)
        inputs(worker, workers, clock, order, source, source_lengths, center, scale, x, lengths)
        targets(worker, workers, clock, order, table, rows)

    yield ScalarKernel(kernel)


def collect(op: Collect) -> Parts:
    """Copy x to the current row of `results`. A worker takes a range of its cache lines."""
    size = op.x.size

    def kernel(code: Code, x: Cursor, clock: Cursor, results: Cursor) -> None:
        start, stop = code.partition(size, LINE)
        copy(stop - start, x + start, results + (clock.load_index(CURRENT) * size + start))
        with code.when(code.worker.equals(0)):
            clock.store_index(NEXT, clock.load_index(CURRENT) + 1)

    yield Kernel(kernel)
