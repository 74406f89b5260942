"""A recurrent layer too narrow to fill a vector: the lanes are samples, and the weights scalars.

A packet is LANES samples. In place of `gates`, the forward pass leaves a record of vectors for each
step of each packet. The backward pass takes all the layer's gradients from those records.
"""

from collections.abc import Iterator
from dataclasses import replace

from trainnet.backends.native.fusion import NarrowRnn, NarrowRnnBackward
from trainnet.backends.native.kernel import Kernel, Parts, Scratch
from trainnet.backends.native.kernels.partials import gradient_partials, reduction_kernel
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
from trainnet.common.arithmetic import ceil_div

_GROUP = 2  # packets that go through the steps together, to hide each other's latency


class _Records:
    """The layout of the records, [packets, steps + 1, rows, LANES], in the order of the loop.

    The attributes `x`, `h`, `c`, `memory`, `tanh_c`, `gates` and `hidden_term` give the row at
    which each part of a record starts. `h` and `c` are the state before the step.
    """

    def __init__(self, op: RnnOp, inputs: int) -> None:
        self.batch, self.steps, self.gate_size = op.gates.shape
        self.hidden = op.weight.shape[0]
        self.inputs = inputs
        self.packets = ceil_div(self.batch, LANES)
        self.direction = op.direction
        self.x = 0
        self.h = inputs
        self.c = inputs + self.hidden
        self.memory = self.c + self.hidden
        self.tanh_c = self.memory + self.hidden
        self.gates = self.tanh_c + self.hidden
        self.hidden_term = self.gates + self.gate_size  # or, in the backward pass, its gradient
        hidden_term_rows = 0 if op.cell == "lstm" else self.gate_size
        self.size = (self.hidden_term + hidden_term_rows) * LANES
        self.scratch = Scratch("gates", self.packets * (self.steps + 1) * self.size)

    def at(self, memory: Cursor, packet: Index, iteration: Index | int) -> Cursor:
        return memory + (packet * (self.steps + 1) + iteration) * self.size

    def step(self, iteration: Index) -> Index:
        return self.steps - 1 - iteration if self.direction else iteration

    def lengths(self, lengths: Cursor, packet: Index) -> Lanes:
        is_sample = lane_numbers(packet.code) < self.batch - packet * LANES
        return where(is_sample, lengths[packet * LANES], packet.code.index(0))

    def samples(self, packet: Index) -> Iterator[tuple[Index, Index]]:
        """Yield the lane and the number of each sample in a packet."""
        for lane in packet.code.range(0, (self.batch - packet * LANES).at_most(LANES)):
            yield lane, packet * LANES + lane


def forward(fused: NarrowRnn) -> Parts:
    """Run one direction, with its input's projection.

    A worker takes a range of packets, two at a time. It transposes their x into the records. At
    each step it sums the gates' terms, activates them, and writes the state to the next record. It
    then transposes h out into y.
    """
    op = fused.rnn
    records = _Records(fused.rnn, fused.projection.x.shape[1])
    directions = op.y.shape[2]
    # The first gates depend only on the sum of their input and hidden terms.
    summed_rows = {"lstm": 4, "gru": 2}.get(op.cell, 0) * records.hidden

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
        def read(packet: Index) -> None:
            zero(2 * records.hidden * LANES, records.at(gates, packet, 0) + records.h * LANES)
            for iteration in code.range(0, records.steps):
                zero(records.inputs * LANES, records.at(gates, packet, iteration))
            for lane, sample in records.samples(packet):
                for iteration in code.range(0, records.steps):
                    row = sample * records.steps + records.step(iteration)
                    source = input_x + row * records.inputs
                    for i in range(records.inputs):
                        value = source.broadcast(i)
                        records.at(gates, packet, iteration).narrowed(1)[i * LANES + lane] = value

        def project(values: list[Lanes], matrix: Cursor, shift: Cursor, k: Index) -> Lanes:
            """Return column k of values @ matrix + shift."""
            total = shift.broadcast(k)
            for i, value in enumerate(values):
                total += value * matrix.broadcast(i * records.gate_size + k)
            return total

        def sum_gates(record: Cursor) -> None:
            x = [record[(records.x + i) * LANES] for i in range(records.inputs)]
            h = [record[(records.h + i) * LANES] for i in range(records.hidden)]
            for start, stop in ((0, summed_rows), (summed_rows, records.gate_size)):
                for k in code.range(start, stop):
                    input_term = project(x, input_weight, input_bias, k)
                    hidden_term = project(h, weight, bias, k)
                    if start < summed_rows:
                        input_term += hidden_term
                    else:
                        record[(records.hidden_term + k) * LANES] = hidden_term
                    record[(records.gates + k) * LANES] = input_term

        def activate_gates(record: Cursor) -> None:
            units = records.hidden if summed_rows else 0
            for k in code.range(records.gates, records.gates + units):
                for gate in range(summed_rows // records.hidden):
                    at = (k + gate * records.hidden) * LANES
                    activation = tanh if gate == 2 else sigmoid  # 2 is an LSTM's cell gate
                    record[at] = activation(record[at])

        def advance(record: Cursor, is_real: Lanes) -> None:
            for unit in code.range(0, records.hidden * LANES, LANES):
                row = record + unit
                h = row[records.h * LANES]
                c = row[records.c * LANES]
                values = row + records.gates * LANES
                hidden_term = row + records.hidden_term * LANES
                state = next_state(op.cell, values, hidden_term, records.hidden * LANES, h, c)
                row[records.memory * LANES] = state.memory
                row[records.tanh_c * LANES] = state.tanh_c
                row[records.size + records.h * LANES] = where(is_real, state.h, h)
                row[records.size + records.c * LANES] = where(is_real, state.c, c)

        def write(packet: Index) -> None:
            for lane, sample in records.samples(packet):
                for iteration in code.range(records.steps - 1 if op.last else 0, records.steps):
                    row = sample if op.last else sample * records.steps + records.step(iteration)
                    out = (y + (row * directions + op.direction) * records.hidden).narrowed(1)
                    state = records.at(gates, packet, iteration + 1) + (records.h * LANES + lane)
                    is_real = lengths.broadcast(sample) > records.step(iteration)
                    for j in range(records.hidden):
                        value = state.broadcast(j * LANES)
                        out[j] = value if op.last else where(is_real, value, 0)

        for first, count in code.blocks(*code.partition(records.packets), _GROUP):
            for packet in code.range(first, first + count):
                read(packet)
            for iteration in code.range(0, records.steps):
                for short_pass in (sum_gates, activate_gates):
                    for packet in code.range(first, first + count):
                        short_pass(records.at(gates, packet, iteration))
                for packet in code.range(first, first + count):
                    is_real = records.lengths(lengths, packet) > records.step(iteration)
                    advance(records.at(gates, packet, iteration), is_real)
            for packet in code.range(first, first + count):
                write(packet)

    yield records.scratch
    yield Kernel(kernel)


def backward(fused: NarrowRnnBackward) -> Parts:
    """Backpropagate one direction through time, and sum the gradients of its parameters.

    A worker takes a range of packets, two at a time, through the steps in reverse. It then takes
    one gate column at a time, and sums that column's gradients over all its records. The partial
    sums are [inputs + 1, gates * hidden] and [hidden + 1, gates * hidden], with the bias last. Two
    more kernels reduce them.
    """
    op = fused.rnn
    records = _Records(fused.rnn, fused.projection.x.shape[1])
    directions = op.dy.shape[2]
    span = records.hidden * LANES
    dhidden = records.hidden_term if op.cell == "gru" else records.gates

    def kernel(
        code: Code,
        lengths: Cursor,
        weight: Cursor,
        gates: Cursor,
        dy: Cursor,
        input_partials: Cursor,
        state_partials: Cursor,
    ) -> None:
        states = code.stack(_GROUP * 3 * span)  # for each packet: dy, dh and what is carried

        def read(packet: Index, step: Index | int, incoming: Cursor) -> None:
            for lane, sample in records.samples(packet):
                row = sample if op.last else sample * records.steps + step
                for j in range(records.hidden):
                    value = dy.broadcast((row * directions + op.direction) * records.hidden + j)
                    incoming.narrowed(1)[j * LANES + lane] = value

        def cell(record: Cursor, own: Cursor, length: Lanes, step: Index) -> None:
            """Replace the gates in a record by their gradients."""
            is_real = length > step
            takes_dy = is_real
            if op.last:
                last = code.lanes(code.index(0)) if op.direction else length - 1
                takes_dy = last.compare("==", step)
            for unit in code.range(0, span, LANES):
                row = record + unit
                places = range(0, records.gate_size * LANES, span)
                values = [row[records.gates * LANES + at] for at in places]
                dinput_terms, dhidden_terms, own[2 * span + unit] = gate_gradients(
                    op.cell,
                    values,
                    own[span + unit] + where(takes_dy, own[unit], 0),
                    previous=row[records.h * LANES],
                    memory=row[records.memory * LANES],
                    tanh_c=row[records.tanh_c * LANES],
                    carried=own[2 * span + unit],
                )
                for first, results in {records.gates: dinput_terms, dhidden: dhidden_terms}.items():
                    for at, result in zip(places, results, strict=True):
                        row[first * LANES + at] = where(is_real, result, 0)

        def hidden_gradient(record: Cursor, dh: Cursor) -> None:
            sums = [Variable(code.lanes(0)) for _ in range(records.hidden)]
            for k in code.range(0, records.gate_size):
                gradient = record[(dhidden + k) * LANES]
                for j, total in enumerate(sums):
                    total.value += gradient * weight.broadcast(j * records.gate_size + k)
            for j, total in enumerate(sums):
                dh[j * LANES] = total.value

        def weight_gradients(start: Index, stop: Index) -> None:
            sides = (records.gates, records.x, records.inputs), (dhidden, records.h, records.hidden)
            for k in code.range(0, records.gate_size):
                sums = [[Variable(code.lanes(0)) for _ in range(size + 1)] for *_, size in sides]
                for packet in code.range(start, stop):
                    for iteration in code.range(0, records.steps):
                        record = records.at(gates, packet, iteration)
                        for (gradients, first, _), (*weights, bias) in zip(
                            sides, sums, strict=True
                        ):
                            gradient = record[(gradients + k) * LANES]
                            bias.value += gradient
                            for i, total in enumerate(weights):
                                total.value += gradient * record[(first + i) * LANES]
                for partials, totals in zip((input_partials, state_partials), sums, strict=True):
                    for i, total in enumerate(totals):
                        partials.narrowed(1)[i * records.gate_size + k] = total.value.reduce_sum()

        for first, count in code.blocks(*code.partition(records.packets), _GROUP):
            zero(_GROUP * 3 * span, states)
            for done in code.range(0, records.steps):
                iteration = records.steps - 1 - done
                for i in code.range(0, count):
                    own = states + i * 3 * span
                    step = records.step(iteration)
                    with code.when(not op.last or done.equals(0)):
                        read(first + i, step, own)
                    record = records.at(gates, first + i, iteration)
                    cell(record, own, records.lengths(lengths, first + i), step)
                with code.when(iteration > 0):
                    for i in code.range(0, count):
                        record = records.at(gates, first + i, iteration)
                        hidden_gradient(record, states + (i * 3 + 1) * span)
        weight_gradients(*code.partition(records.packets))

    yield records.scratch
    yield Kernel(kernel)
    for side, rows in (("input", records.inputs), ("state", records.hidden)):
        names = {name: f"{side}_{name}" for name in ("partials", "dweight", "dbias")}
        yield replace(gradient_partials(rows, records.gate_size), name=names["partials"])
        yield replace(reduction_kernel(rows, records.gate_size, has_bias=True), bind=names)
