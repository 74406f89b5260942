"""Feeds a program from a data set that stays on the host, because the device has no room for it.

The device holds a ring of a few pieces, each of some batches. While the program runs on one piece,
threads fill the others. The program gathers from the ring as it would from the whole data set, so
its results have the same bits.
"""

from collections import deque
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import cache, partial
from math import ceil, gcd, prod

import numpy as np

from trainnet.backends.interface import Array, Backend, Buffer, Program
from trainnet.backends.ops import Clock, Gather, GatherRows, Op, Tensor
from trainnet.common.machine import default_threads
from trainnet.netcfg.geometry import Precision
from trainnet.network.plan import Plan

PIECES = 4  # in the ring; one is in use while the others are filled
PIECE_BYTES = 1 << 23  # unless one batch is larger
SPARE_BYTES = 1 << 28  # of the device, for the compiled kernels
_PART_BYTES = 1 << 22  # of a piece, that are worth a thread
_MOST_THREADS = 8


def must_stream(backend: Backend, plan: Plan, new_arrays: Sequence[Array]) -> bool:
    """Tell whether copying these arrays would leave the device too little memory to work in.

    The kernels' working space and the scoring plans are yet to come. Each may need about as much
    as the plan itself.
    """
    needed = sum(map(backend.bytes_to_upload, new_arrays))
    if needed <= PIECES * PIECE_BYTES:
        return False
    return needed + 2 * plan.nbytes + SPARE_BYTES > backend.free_memory()


@dataclass(frozen=True)
class HostArrays:
    """The arrays of a data set that stays on the host, by the names of their tensors."""

    arrays: Mapping[str, Array]

    def compile(
        self,
        backend: Backend,
        ops: Sequence[Op],
        buffers: Mapping[str, Buffer],
        precision: Precision,
    ) -> Program:
        if any(isinstance(op, Gather | GatherRows) for op in ops):
            return _StreamedProgram(backend, ops, buffers, self.arrays, precision)
        return backend.compile(ops, buffers, precision)


@dataclass(frozen=True)
class _Table:
    """An array of the data set, in which a sample is `size` values, and one starts every `stride`.

    Windows overlap there. In the ring, each has its own place.
    """

    values: Array
    stride: int
    size: int

    def copy(self, samples: Array, target: Array) -> None:
        """Copy the values of these samples, one after another, to the flat array `target`."""
        width = gcd(self.stride, self.size)
        firsts = samples.astype(np.int64) * (self.stride // width)
        rows = (firsts[:, None] + np.arange(self.size // width)).ravel()
        # With `clip`, NumPy writes straight to `out`, and the sample number -1 does no harm.
        self.values.reshape(-1, width).take(rows, 0, target.reshape(-1, width), mode="clip")


def _tables(ops: Sequence[Op], arrays: Mapping[str, Array]) -> Iterator[tuple[str, _Table]]:
    for op in ops:
        if isinstance(op, Gather):
            name = op.source.name
            yield name, _Table(arrays[name], op.source_stride, prod(op.x.shape[1:]))
            if op.source_lengths:
                yield op.source_lengths.name, _Table(arrays[op.source_lengths.name], 1, 1)
        elif isinstance(op, GatherRows):
            yield op.table.name, _Table(arrays[op.table.name], op.stride, op.rows.shape[1])


def _from_the_ring(op: Op, places: Tensor) -> Op:
    if isinstance(op, Gather):
        return replace(op, order=places, source_stride=prod(op.x.shape[1:]))
    if isinstance(op, GatherRows):
        return replace(op, order=places, stride=op.rows.shape[1])
    return op


class _StreamedProgram(Program):
    """A program whose gathers read `arrays` on the host. It is fed and run like any other."""

    def __init__(
        self,
        backend: Backend,
        ops: Sequence[Op],
        buffers: Mapping[str, Buffer],
        arrays: Mapping[str, Array],
        precision: Precision,
    ) -> None:
        gather = next(op for op in ops if isinstance(op, Gather | GatherRows))
        self._backend = backend
        self._clock = buffers[gather.clock.name]
        self._order = buffers[gather.order.name]
        self._tables = dict(_tables(ops, arrays))
        feed_rows, self._batch = gather.order.shape
        sample_bytes = sum(table.size * table.values.itemsize for table in self._tables.values())
        self._piece_batches = min(max(PIECE_BYTES // (sample_bytes * self._batch), 1), feed_rows)
        piece = self._piece_batches * self._batch
        self._threads = min(max(default_threads(), 2), _MOST_THREADS)
        threads = min(ceil(piece * sample_bytes / _PART_BYTES), self._threads)
        self._part = ceil(piece / threads)  # the samples of a piece that one thread sends
        count = 1 + PIECES * piece  # place 0 keeps sample 0, which stands in for a missing sample
        backend.require_memory(count * sample_bytes, "the data", "lower `train.batch_size`")
        ring = {}
        self._senders = {}  # for each table, one for each piece
        for name, table in self._tables.items():
            ring[name] = backend.allocate(count * table.size, table.values.dtype.name)
            backend.write(ring[name], table.values.reshape(-1)[: table.size])
            starts = range(table.size, ring[name].size, piece * table.size)
            parts = (ring[name].part(start, piece * table.size) for start in starts)
            self._senders[name] = list(map(backend.sender, parts))
        places = replace(gather.order, name="ring.places")
        self._places = backend.allocate(places.size, places.dtype)
        self._program = backend.compile(
            [_from_the_ring(op, places) for op in ops],
            {**buffers, **ring, places.name: self._places},
            precision,
        )

    def run(self, times: int = 1) -> None:
        start = int(self._backend.read(self._clock)[Clock.NEXT]) * self._batch
        count = min(times * self._batch, self._order.size - start)
        samples = self._backend.read(self._order.part(start, count))
        piece = self._piece_batches * self._batch
        places = np.where(samples < 0, -1, 1 + np.arange(count) % (PIECES * piece))
        self._backend.write(self._places.part(start, count), places)
        with ThreadPoolExecutor(self._threads) as pool:

            def begin(number: int) -> list[Future[None]]:
                own = samples[number * piece : (number + 1) * piece]
                return [
                    pool.submit(self._send, own[first : first + self._part], number % PIECES, first)
                    for first in range(0, len(own), self._part)
                ]

            begun = deque(map(begin, range(PIECES - 2)))

            @cache
            def make_ready(number: int) -> None:
                """Wait for a piece, and begin another in the place of one that has run."""
                begun.append(begin(number + PIECES - 2))
                for part in begun.popleft():
                    part.result()

            for number, done in enumerate(range(0, times, self._piece_batches)):
                make_ready(number)  # unless that was done while the piece before it ran
                steps = min(self._piece_batches, times - done)
                self._program.run_beside(steps, partial(make_ready, number + 1))

    def _send(self, samples: Array, piece: int, first: int) -> None:
        """Send samples to a piece of the ring, from its place `first` on."""
        for name, table in self._tables.items():
            sender = self._senders[name][piece]
            start = first * table.size
            count = len(samples) * table.size
            table.copy(samples, sender.values[start : start + count])
            sender.send(start, count)
