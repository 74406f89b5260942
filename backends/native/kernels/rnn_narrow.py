"""A recurrent layer too narrow to fill a vector: the lanes are samples, and the weights scalars.

In place of `gates`, the forward pass leaves a record of vectors for each step of each pack of
samples. The backward pass takes all the layer's gradients from those records.
"""

from collections.abc import Iterator
from dataclasses import replace

from trainnet.backends.native.fusion import NarrowRnn, NarrowRnnBackward
from trainnet.backends.native.kernel import Kernel, Parts, Scratch, ceil_div
from trainnet.backends.native.kernels.partials import combining, gradient_partials
from trainnet.backends.native.kernels.rnn_cells import gate_gradients, next_state
from trainnet.backends.native.maths import sigmoid, tanh
from trainnet.backends.native.vectors import (
    LANES,
    Code,
    Cursor,
    Index,
    Lanes,
    Variable,
    lane_numbers,
    where,
    zero,
)
from trainnet.backends.ops import RnnOp

_GROUP = 2  # packs that go through the steps together, so that one's waits are the other's work


class _Records:
    """[packs, ticks + 1, rows, LANES]. The attributes from `x` on are a record's first rows."""

    def __init__(self, op: RnnOp, inputs: int) -> None:
        (self.batch, self.steps, self.wide), self.width = op.gates.shape, op.weight.shape[0]
        self.inputs, self.packs, self.direction = inputs, ceil_div(self.batch, LANES), op.direction
        self.x, self.h, self.c = 0, inputs, inputs + self.width
        self.memory, self.shown, self.gates = (self.c + i * self.width for i in (1, 2, 3))
        self.recalled = self.gates + self.wide  # the state's share of the gates, or its gradient
        self.size = (self.recalled + self.wide * (op.cell != "lstm")) * LANES
        self.scratch = Scratch("gates", self.packs * (self.steps + 1) * self.size)

    def at(self, records: Cursor, pack: Index, tick: Index | int) -> Cursor:
        return records + (pack * (self.steps + 1) + tick) * self.size

    def step(self, tick: Index) -> Index:
        return self.steps - 1 - tick if self.direction else tick

    def lengths(self, lengths: Cursor, pack: Index) -> Lanes:
        is_sample = lane_numbers(pack.code) < self.batch - pack * LANES
        return where(is_sample, lengths[pack * LANES], pack.code.index(0))

    def samples(self, pack: Index) -> Iterator[tuple[Index, Index]]:
        """The lane and number of each sample."""
        for lane in pack.code.range(0, (self.batch - pack * LANES).at_most(LANES)):
            yield lane, pack * LANES + lane


def forward(fused: NarrowRnn) -> Parts:
    op, n = fused.recurrence, _Records(fused.recurrence, fused.projection.x.shape[1])
    directions, sizes = op.y.shape[2], (n.inputs, n.width)
    opened = {"lstm": 4, "gru": 2}.get(op.cell, 0) * n.width  # gates that need only their sums

    def kernel(
        code: Code,
        input_x: Cursor,
        input_weight: Cursor,
        input_bias: Cursor,
        lengths: Cursor,
        weight: Cursor,
        bias: Cursor,
        gates: Cursor,
        y: Cursor,
    ) -> None:
        def read(pack: Index) -> None:
            zero(2 * n.width * LANES, n.at(gates, pack, 0) + n.h * LANES)
            for tick in code.range(0, n.steps):
                zero(n.inputs * LANES, n.at(gates, pack, tick))
            for lane, sample in n.samples(pack):
                for tick in code.range(0, n.steps):
                    given = input_x + (sample * n.steps + n.step(tick)) * n.inputs
                    for i in range(n.inputs):
                        n.at(gates, pack, tick).narrowed(1)[i * LANES + lane] = given.one(i)

        def sum_gates(record: Cursor) -> None:
            x, h = (
                [record[(first + i) * LANES] for i in range(size)]
                for first, size in zip((n.x, n.h), sizes, strict=True)
            )
            for start, stop in ((0, opened), (opened, n.wide)):
                for k in code.range(start, stop):
                    given, recalled = (
                        sum((v * w.one(i * n.wide + k) for i, v in enumerate(values)), b.one(k))
                        for values, w, b in ((x, input_weight, input_bias), (h, weight, bias))
                    )
                    if start < opened:
                        given += recalled
                    else:
                        record[(n.recalled + k) * LANES] = recalled
                    record[(n.gates + k) * LANES] = given

        def open_gates(record: Cursor) -> None:
            for k in code.range(n.gates, n.gates + n.width * (opened > 0)):
                for gate in range(opened // n.width):
                    at = (k + gate * n.width) * LANES
                    record[at] = (tanh if gate == 2 else sigmoid)(record[at])

        def advance(record: Cursor, is_real: Lanes) -> None:
            for unit in code.range(0, n.width * LANES, LANES):
                row = record + unit
                h, c = row[n.h * LANES], row[n.c * LANES]
                values, recalled = row + n.gates * LANES, row + n.recalled * LANES
                state = next_state(op.cell, values, recalled, n.width * LANES, h, c)
                row[n.memory * LANES], row[n.shown * LANES] = state.memory, state.shown
                row[n.size + n.h * LANES] = where(is_real, state.h, h)
                row[n.size + n.c * LANES] = where(is_real, state.c, c)

        def write(pack: Index) -> None:
            for lane, sample in n.samples(pack):
                for tick in code.range(n.steps - 1 if op.last else 0, n.steps):
                    row = sample if op.last else sample * n.steps + n.step(tick)
                    out = (y + (row * directions + op.direction) * n.width).narrowed(1)
                    state = n.at(gates, pack, tick + 1) + (n.h * LANES + lane)
                    is_real = lengths.one(sample) > n.step(tick)
                    for j in range(n.width):
                        value = state.one(j * LANES)
                        out[j] = value if op.last else where(is_real, value, 0)

        for first, count in code.blocks(*code.share(n.packs), _GROUP):
            for pack in code.range(first, first + count):
                read(pack)
            for tick in code.range(0, n.steps):
                for short_pass in (sum_gates, open_gates):
                    for pack in code.range(first, first + count):
                        short_pass(n.at(gates, pack, tick))
                for pack in code.range(first, first + count):
                    is_real = n.lengths(lengths, pack) > n.step(tick)
                    advance(n.at(gates, pack, tick), is_real)
            for pack in code.range(first, first + count):
                write(pack)

    yield n.scratch
    yield Kernel(kernel)


def backward(fused: NarrowRnnBackward) -> Parts:
    op, n = fused.recurrence, _Records(fused.recurrence, fused.projection.x.shape[1])
    directions, span = op.dy.shape[2], n.width * LANES
    dhidden = n.recalled if op.cell == "gru" else n.gates

    def kernel(
        code: Code,
        lengths: Cursor,
        weight: Cursor,
        gates: Cursor,
        dy: Cursor,
        input_partials: Cursor,
        state_partials: Cursor,
    ) -> None:
        states = code.stack(_GROUP * 3 * span)  # for each pack: dy, dh and what is carried

        def read(pack: Index, step: Index | int, incoming: Cursor) -> None:
            for lane, sample in n.samples(pack):
                row = sample if op.last else sample * n.steps + step
                for j in range(n.width):
                    value = dy.one((row * directions + op.direction) * n.width + j)
                    incoming.narrowed(1)[j * LANES + lane] = value

        def cell(record: Cursor, own: Cursor, length: Lanes, step: Index) -> None:
            """The gates are replaced by their gradients."""
            is_real = takes_dy = length > step
            if op.last:
                last = code.lanes(code.index(0)) if op.direction else length - 1
                takes_dy = last.compare("==", step)
            for unit in code.range(0, span, LANES):
                row, places = record + unit, range(0, n.wide * LANES, span)
                values = [row[n.gates * LANES + at] for at in places]
                given, recalled, own[2 * span + unit] = gate_gradients(
                    op.cell,
                    values,
                    own[span + unit] + where(takes_dy, own[unit], 0),
                    previous=row[n.h * LANES],
                    memory=row[n.memory * LANES],
                    shown=row[n.shown * LANES],
                    carried=own[2 * span + unit],
                )
                for first, results in {n.gates: given, dhidden: recalled}.items():
                    for at, result in zip(places, results, strict=True):
                        row[first * LANES + at] = where(is_real, result, 0)

        def pass_back(record: Cursor, dh: Cursor) -> None:
            sums = [Variable(code.lanes(0)) for _ in range(n.width)]
            for k in code.range(0, n.wide):
                gradient = record[(dhidden + k) * LANES]
                for j, total in enumerate(sums):
                    total.value += gradient * weight.one(j * n.wide + k)
            for j, total in enumerate(sums):
                dh[j * LANES] = total.value

        def sum_weights(start: Index, stop: Index) -> None:
            sides = (n.gates, n.x, n.inputs), (dhidden, n.h, n.width)
            for k in code.range(0, n.wide):
                sums = [[Variable(code.lanes(0)) for _ in range(size + 1)] for *_, size in sides]
                for pack in code.range(start, stop):
                    for tick in code.range(0, n.steps):
                        record = n.at(gates, pack, tick)
                        for (gradients, first, _), (*weights, bias) in zip(
                            sides, sums, strict=True
                        ):
                            gradient = record[(gradients + k) * LANES]
                            bias.value += gradient
                            for i, total in enumerate(weights):
                                total.value += gradient * record[(first + i) * LANES]
                for partials, totals in zip((input_partials, state_partials), sums, strict=True):
                    for i, total in enumerate(totals):
                        partials.narrowed(1)[i * n.wide + k] = total.value.total()

        for first, count in code.blocks(*code.share(n.packs), _GROUP):
            zero(_GROUP * 3 * span, states)
            for done in code.range(0, n.steps):
                tick = n.steps - 1 - done
                for i in code.range(0, count):
                    own, step = states + i * 3 * span, n.step(tick)
                    with code.when(not op.last or done.equals(0)):
                        read(first + i, step, own)
                    cell(n.at(gates, first + i, tick), own, n.lengths(lengths, first + i), step)
                with code.when(tick > 0):
                    for i in code.range(0, count):
                        pass_back(n.at(gates, first + i, tick), states + (i * 3 + 1) * span)
        sum_weights(*code.share(n.packs))

    yield n.scratch
    yield Kernel(kernel)
    for side, rows in (("input", n.inputs), ("state", n.width)):
        names = {name: f"{side}_{name}" for name in ("partials", "dweight", "dbias")}
        yield replace(gradient_partials(rows, n.wide), name=names["partials"])
        yield replace(combining(rows, n.wide, has_bias=True), bind=names)
