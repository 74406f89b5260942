"""Recurrent cells. Each worker takes its share of the batch through every step, with no barrier.
A weight too large for one worker's cache is divided instead, and the workers meet at each step.

A step is a few short passes over the samples, not one long one: the processor can then overlap
the samples' exponentials. Past a sample's length nothing runs, so its state and its gradient
wait at zero for the first real step in either direction.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

from trainnet.backends.native.barrier import wait_for_all
from trainnet.backends.native.kernel import LINE, Kernel, Parts, Scratch, round_up
from trainnet.backends.native.kernels.rnn_cells import gate_gradients, next_state
from trainnet.backends.native.maths import sigmoid, tanh
from trainnet.backends.native.product import Product, best_tile
from trainnet.backends.native.vectors import (
    LANES,
    Code,
    Cursor,
    Index,
    along,
    copy,
    lane_numbers,
    vectors_of,
    where,
    zero,
)
from trainnet.backends.ops import Rnn, RnnBackward, RnnOp

_GROUP = 16  # samples whose states stay in the cache from step to step
_CACHED_FLOATS = 32 * 1024  # of gates
_DIVIDED_FLOATS = 256 * 1024  # of a weight


class _Sizes:
    """In scratch, each sample's row is whole vectors, and the samples are whole tiles."""

    def __init__(self, op: RnnOp, columns: int) -> None:
        (self.batch, self.steps, self.wide), self.width = op.gates.shape, op.weight.shape[0]
        self.pitch, self.wide_pitch = round_up(self.width, LANES), round_up(self.wide, LANES)
        self.is_divided = op.weight.size >= _DIVIDED_FLOATS
        group = min(self.batch, _GROUP * (2 if self.is_divided else 1))
        self.group = round_up(group, best_tile(group, columns)[0])
        self.gates = range(0, self.wide, self.width)

    def groups(self, team: Cursor, states: Cursor, size: int) -> Iterator[tuple[Index, Index]]:
        """The first sample and the count of each group that this worker has a part in."""
        code = team.code
        start, stop = (0, self.batch) if self.is_divided else code.share(self.batch)
        for first, count in code.blocks(start, stop, self.group):
            with code.when(not self.is_divided or code.worker.equals(0)):
                zero(size, states)
            if self.is_divided:
                wait_for_all(team)
            yield first, count
            if self.is_divided:
                wait_for_all(team)

    @contextmanager
    def own_panels(self, team: Cursor, product: Product) -> Iterator[tuple[Index, Index] | None]:
        if not self.is_divided:
            yield None
            return
        wait_for_all(team)
        yield team.code.share(product.panels.count)
        wait_for_all(team)

    def samples(self, first: Index, count: Index, step: Index) -> Iterator[tuple[Index, Index]]:
        """Each sample's place in the group, and its row at this step."""
        start, stop = first.code.share(self.group) if self.is_divided else (0, count)
        for i in first.code.range(start, count.at_most(stop)):
            yield i, (first + i) * self.steps + step

    def fetch(self, row: Index, gates: Cursor, *states: Cursor) -> None:
        """The next step's row: samples lie too far apart for the processor to guess it."""
        if self.batch * self.steps * self.wide > _CACHED_FLOATS:
            for size, tensors in ((self.wide, [gates]), (self.width, states)):
                for at in row.code.range(row * size, (row + 1) * size, LINE):
                    for tensor in filter(None, tensors):
                        tensor.prefetch(at)


def _open_gates(op: Rnn, gates: Cursor, recalled: Cursor) -> None:
    """The gates that need only their sums, as one run. tanh(x) is 2 sigmoid(2 x) - 1."""
    code, width = gates.code, op.weight.shape[0]
    if op.cell == "gru":
        for sums, other in along(2 * width, gates, recalled):
            sums[0] = sigmoid(sums[0] + other[0])
    elif op.cell == "lstm":
        for at, count in vectors_of(code, 4 * width):
            gate = (lane_numbers(code) + at) - 2 * width
            scale = where(gate < 0, 1, where(gate < width, 2, 1))
            opened = sigmoid((gates.narrowed(count)[at] + recalled[at]) * scale)
            gates.narrowed(count)[at] = opened * scale + (1 - scale)


def forward(op: Rnn) -> Parts:
    n, directions = _Sizes(op, op.gates.shape[2]), op.y.shape[2]
    product = Product(
        a_rows=((n.group, n.pitch),),
        a_depth=((n.width, 1),),
        columns=n.wide,
        c_rows=((n.group, n.wide_pitch),),
        whole_tiles=True,
        has_few_rows=True,
    )

    def kernel(
        code: Code,
        lengths: Cursor,
        packed: Cursor,
        bias: Cursor,
        gates: Cursor,
        previous: Cursor,
        memory: Cursor,
        y: Cursor,
        states: Cursor,
        team: Cursor,
    ) -> None:
        h, c, recalled = (states + part * n.group * n.pitch for part in range(3))

        def output(row: Index) -> Cursor:
            return y + (row * directions + op.direction) * n.width

        for first, count in n.groups(team, states, 2 * n.group * n.pitch):
            for tick in code.range(0, n.steps):
                step = n.steps - 1 - tick if op.direction else tick
                with n.own_panels(team, product) as span:
                    product(h, packed, recalled, bias=bias, rows=count, panels=span)
                for i, row in n.samples(first, count, step):
                    n.fetch(row - 1 if op.direction else row + 1, gates, previous, memory)
                    _open_gates(op, gates + row * n.wide, recalled + i * n.wide_pitch)
                for i, row in n.samples(first, count, step):
                    is_real = step < lengths.number(first + i)
                    with code.when(is_real):
                        for at, width in vectors_of(code, n.width):
                            own, place = i * n.pitch + at, row * n.width + at
                            previous.narrowed(width)[place] = old = h[own]
                            opened = (gates + (row * n.wide + at)).narrowed(width)
                            sums = recalled + (i * n.wide_pitch + at)
                            state = next_state(op.cell, opened, sums, n.width, old, c[own])
                            h[own], c[own] = state.h, state.c
                            if memory:
                                memory.narrowed(width)[place] = state.memory
                            if not op.last:
                                output(row).narrowed(width)[at] = state.h
                    with code.when(~is_real):
                        zero(n.width, previous + row * n.width)
                        if not op.last:
                            zero(n.width, output(row))
            if op.last:
                for i, _ in n.samples(first, count, code.index(0)):
                    copy(n.width, h + i * n.pitch, output(first + i))

    yield Scratch("packed", product.panels.size)
    yield Scratch(
        "states", n.group * (2 * n.pitch + n.wide_pitch), each="op" if n.is_divided else "thread"
    )
    yield product.panels.packer("weight", "packed", transposes=False)
    yield Kernel(kernel, meets=n.is_divided)


def backward(op: RnnBackward) -> Parts:
    n, directions = _Sizes(op, op.weight.shape[0]), op.dy.shape[2]
    sums_pitch = n.wide_pitch + LINE  # or wide rows would share their cache sets
    product = Product(
        a_rows=((n.group, sums_pitch),),
        a_depth=((n.wide, 1),),
        columns=n.pitch,
        whole_tiles=True,
        has_few_rows=True,
    )
    panels = replace(product.panels, columns=n.width)
    size = n.group * (3 * n.pitch + sums_pitch) + n.pitch

    def kernel(
        code: Code,
        lengths: Cursor,
        transposed: Cursor,
        gates: Cursor,
        previous: Cursor,
        memory: Cursor,
        dy: Cursor,
        dgates: Cursor,
        dhidden: Cursor,
        states: Cursor,
        team: Cursor,
    ) -> None:
        dh, carried, shown, dsums = (states + part * n.group * n.pitch for part in range(4))
        nothing = dsums + n.group * sums_pitch

        def cell(i: Index, row: Index, incoming: Cursor) -> None:
            for at, width in vectors_of(code, n.width):
                own, place, gate = i * n.pitch + at, row * n.width + at, row * n.wide + at
                given, recalled, carried[own] = gate_gradients(
                    op.cell,
                    [gates[gate + offset] for offset in n.gates],
                    dh[own] + incoming[at],
                    previous=previous[place],
                    memory=(memory or previous)[place],
                    shown=shown[own],
                    carried=carried[own],
                )
                for offset, for_input, for_state in zip(n.gates, given, recalled, strict=True):
                    dgates.narrowed(width)[gate + offset] = for_input
                    dsums.narrowed(width)[i * sums_pitch + at + offset] = for_state
                    if dhidden:
                        dhidden.narrowed(width)[gate + offset] = for_state

        for first, count in n.groups(team, states, size):
            for tick in code.range(0, n.steps):
                step = tick if op.direction else n.steps - 1 - tick
                if op.cell == "lstm":
                    for i, row in n.samples(first, count, step):
                        for at in code.range(0, n.width, LANES):
                            enter, forget, fresh = (
                                gates[row * n.wide + at + g] for g in n.gates[:3]
                            )
                            new = forget * memory[row * n.width + at] + enter * fresh
                            shown[i * n.pitch + at] = tanh(new)
                for i, row in n.samples(first, count, step):
                    length = lengths.number(first + i)
                    n.fetch(row + 1 if op.direction else row - 1, gates, memory)
                    with code.when(step < length):
                        source = first + i if op.last else row
                        incoming = dy + (source * directions + op.direction) * n.width
                        if op.last:
                            is_last = step.equals(0 if op.direction else length - 1)
                            incoming = nothing.unless(is_last, incoming)
                        cell(i, row, incoming)
                    with code.when(~(step < length)):
                        zero(n.wide, dsums + i * sums_pitch)
                        for out in filter(None, (dgates, dhidden)):
                            zero(n.wide, out + row * n.wide)
                with code.when(tick < n.steps - 1), n.own_panels(team, product) as span:
                    product(dsums, transposed, dh, rows=count, panels=span)

    yield Scratch("transposed", panels.size)
    yield Scratch("states", size, each="op" if n.is_divided else "thread")
    yield panels.packer("weight", "transposed", transposes=True)
    yield Kernel(kernel, meets=n.is_divided)
