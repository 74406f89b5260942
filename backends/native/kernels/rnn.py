"""Recurrent layers, with the hidden units as the lanes.

Each worker takes a range of the batch through every step, with no barrier. A weight too large for
one worker's cache is split by panels instead, with barriers around each step's product. The loops
count iterations, which go through the steps in the direction's order.

A step is a few short passes over the samples, not one long one, so that the processor can overlap
their exponentials. Past a sample's length its state is not updated. So the state and its gradient
stay at zero until the first real step, in either direction.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

from trainnet.backends.native.barrier import barrier
from trainnet.backends.native.kernel import LINE, Kernel, Parts, Scratch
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
from trainnet.common.arithmetic import round_up

_GROUP = 16  # samples whose states stay in the cache from step to step
_CACHED_FLOATS = 32 * 1024  # of gates
_SPLIT_FLOATS = 256 * 1024  # of a weight


class _Sizes:
    """A layer's sizes. In scratch, rows are padded to whole vectors, and groups to whole tiles."""

    def __init__(self, op: RnnOp, columns: int) -> None:
        self.batch, self.steps, self.gate_size = op.gates.shape
        self.hidden = op.weight.shape[0]
        self.pitch = round_up(self.hidden, LANES)
        self.gate_pitch = round_up(self.gate_size, LANES)
        self.splits_weight = op.weight.size >= _SPLIT_FLOATS
        group = min(self.batch, _GROUP * (2 if self.splits_weight else 1))
        self.group = round_up(group, best_tile(group, columns)[0])
        self.gate_offsets = range(0, self.gate_size, self.hidden)

    def groups(self, sync: Cursor, states: Cursor, size: int) -> Iterator[tuple[Index, Index]]:
        """Yield the (first sample, count) of each of this worker's groups, with states zeroed."""
        code = sync.code
        start, stop = (0, self.batch) if self.splits_weight else code.partition(self.batch)
        for first, count in code.blocks(start, stop, self.group):
            with code.when(not self.splits_weight or code.worker.equals(0)):
                zero(size, states)
            if self.splits_weight:
                barrier(sync)
            yield first, count
            if self.splits_weight:
                barrier(sync)

    @contextmanager
    def own_panels(self, sync: Cursor, product: Product) -> Iterator[tuple[Index, Index] | None]:
        """Give this worker's panels of a split weight between two barriers, or None for all."""
        if not self.splits_weight:
            yield None
            return
        barrier(sync)
        yield sync.code.partition(product.panels.count)
        barrier(sync)

    def samples(self, first: Index, count: Index, step: Index) -> Iterator[tuple[Index, Index]]:
        """Yield (index in the group, row at this step) for each of this worker's samples."""
        start, stop = first.code.partition(self.group) if self.splits_weight else (0, count)
        for i in first.code.range(start, count.at_most(stop)):
            yield i, (first + i) * self.steps + step

    def prefetch(self, row: Index, gates: Cursor, *states: Cursor) -> None:
        """Prefetch the next step's row. Samples lie too far apart for the processor to guess it."""
        if self.batch * self.steps * self.gate_size > _CACHED_FLOATS:
            for size, tensors in ((self.gate_size, [gates]), (self.hidden, states)):
                for at in row.code.range(row * size, (row + 1) * size, LINE):
                    for tensor in filter(None, tensors):
                        tensor.prefetch(at)


def _activate_gates(op: Rnn, gates: Cursor, hidden_term: Cursor) -> None:
    """Activate the gates that depend only on the sum of their two terms, in one loop.

    An LSTM's cell gate joins that loop because tanh(x) is 2 sigmoid(2 x) - 1.
    """
    code = gates.code
    hidden = op.weight.shape[0]
    if op.cell == "gru":
        for sums, other in along(2 * hidden, gates, hidden_term):
            sums[0] = sigmoid(sums[0] + other[0])
    elif op.cell == "lstm":
        for at, count in vectors_of(code, 4 * hidden):
            gate = (lane_numbers(code) + at) - 2 * hidden
            scale = where(gate < 0, 1, where(gate < hidden, 2, 1))
            activated = sigmoid((gates.narrowed(count)[at] + hidden_term[at]) * scale)
            gates.narrowed(count)[at] = activated * scale + (1 - scale)


def forward(op: Rnn) -> Parts:
    """Run one direction. `gates` [batch, steps, gates * hidden] comes in as the input terms.

    The loops are groups of samples, then steps. A step multiplies h by the packed weight, activates
    the gates in place, and updates the states. `states` holds h and c, each [group, pitch], and the
    hidden terms [group, gate_pitch].
    """
    sizes = _Sizes(op, op.gates.shape[2])
    directions = op.y.shape[2]
    product = Product(
        a_rows=((sizes.group, sizes.pitch),),
        a_depth=((sizes.hidden, 1),),
        columns=sizes.gate_size,
        c_rows=((sizes.group, sizes.gate_pitch),),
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
        sync: Cursor,
    ) -> None:
        h, c, hidden_term = (states + part * sizes.group * sizes.pitch for part in range(3))

        def output(row: Index) -> Cursor:
            return y + (row * directions + op.direction) * sizes.hidden

        for first, count in sizes.groups(sync, states, 2 * sizes.group * sizes.pitch):
            for iteration in code.range(0, sizes.steps):
                step = sizes.steps - 1 - iteration if op.direction else iteration
                with sizes.own_panels(sync, product) as span:
                    product(h, packed, hidden_term, bias=bias, rows=count, panels=span)
                for i, row in sizes.samples(first, count, step):
                    sizes.prefetch(row - 1 if op.direction else row + 1, gates, previous, memory)
                    _activate_gates(
                        op, gates + row * sizes.gate_size, hidden_term + i * sizes.gate_pitch
                    )
                for i, row in sizes.samples(first, count, step):
                    is_real = step < lengths.load_index(first + i)
                    with code.when(is_real):
                        for at, width in vectors_of(code, sizes.hidden):
                            own = i * sizes.pitch + at
                            place = row * sizes.hidden + at
                            old_h = h[own]
                            previous.narrowed(width)[place] = old_h
                            activated = (gates + (row * sizes.gate_size + at)).narrowed(width)
                            sums = hidden_term + (i * sizes.gate_pitch + at)
                            state = next_state(
                                op.cell, activated, sums, sizes.hidden, old_h, c[own]
                            )
                            h[own] = state.h
                            c[own] = state.c
                            if memory:
                                memory.narrowed(width)[place] = state.memory
                            if not op.last:
                                output(row).narrowed(width)[at] = state.h
                    with code.when(~is_real):
                        zero(sizes.hidden, previous + row * sizes.hidden)
                        if not op.last:
                            zero(sizes.hidden, output(row))
            if op.last:
                for i, _ in sizes.samples(first, count, code.index(0)):
                    copy(sizes.hidden, h + i * sizes.pitch, output(first + i))

    yield Scratch("packed", product.panels.size)
    yield Scratch(
        "states",
        sizes.group * (2 * sizes.pitch + sizes.gate_pitch),
        scope="op" if sizes.splits_weight else "thread",
    )
    yield product.panels.packer("weight", "packed", transposes=False)
    yield Kernel(kernel, has_barriers=sizes.splits_weight)


def backward(op: RnnBackward) -> Parts:
    """Backpropagate one direction through time, into dgates [batch, steps, gates * hidden].

    The loops are groups of samples, then steps in reverse. A step recomputes an LSTM's tanh(c),
    takes the gates' gradients, and multiplies them by weight^T for the next dh. `states` holds dh,
    the carried gradient and tanh(c), each [group, pitch]. The hidden terms' gradients
    [group, sums_pitch] and a row of zeros follow.
    """
    sizes = _Sizes(op, op.weight.shape[0])
    directions = op.dy.shape[2]
    sums_pitch = sizes.gate_pitch + LINE  # or wide rows would share their cache sets
    product = Product(
        a_rows=((sizes.group, sums_pitch),),
        a_depth=((sizes.gate_size, 1),),
        columns=sizes.pitch,
        whole_tiles=True,
        has_few_rows=True,
    )
    panels = replace(product.panels, columns=sizes.hidden)
    size = sizes.group * (3 * sizes.pitch + sums_pitch) + sizes.pitch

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
        sync: Cursor,
    ) -> None:
        dh, carried, tanh_c, dsums = (
            states + part * sizes.group * sizes.pitch for part in range(4)
        )
        zeros = dsums + sizes.group * sums_pitch

        def cell(i: Index, row: Index, incoming: Cursor) -> None:
            for at, width in vectors_of(code, sizes.hidden):
                own = i * sizes.pitch + at
                place = row * sizes.hidden + at
                gate = row * sizes.gate_size + at
                dinput_terms, dhidden_terms, carried[own] = gate_gradients(
                    op.cell,
                    [gates[gate + offset] for offset in sizes.gate_offsets],
                    dh[own] + incoming[at],
                    previous=previous[place],
                    memory=(memory or previous)[place],
                    tanh_c=tanh_c[own],
                    carried=carried[own],
                )
                for offset, dinput_term, dhidden_term in zip(
                    sizes.gate_offsets, dinput_terms, dhidden_terms, strict=True
                ):
                    dgates.narrowed(width)[gate + offset] = dinput_term
                    dsums.narrowed(width)[i * sums_pitch + at + offset] = dhidden_term
                    if dhidden:
                        dhidden.narrowed(width)[gate + offset] = dhidden_term

        for first, count in sizes.groups(sync, states, size):
            for iteration in code.range(0, sizes.steps):
                step = iteration if op.direction else sizes.steps - 1 - iteration
                if op.cell == "lstm":
                    for i, row in sizes.samples(first, count, step):
                        for at in code.range(0, sizes.hidden, LANES):
                            input_gate, forget_gate, cell_gate = (
                                gates[row * sizes.gate_size + at + g]
                                for g in sizes.gate_offsets[:3]
                            )
                            old_c = memory[row * sizes.hidden + at]
                            new_c = forget_gate * old_c + input_gate * cell_gate
                            tanh_c[i * sizes.pitch + at] = tanh(new_c)
                for i, row in sizes.samples(first, count, step):
                    length = lengths.load_index(first + i)
                    sizes.prefetch(row + 1 if op.direction else row - 1, gates, memory)
                    with code.when(step < length):
                        source = first + i if op.last else row
                        incoming = dy + (source * directions + op.direction) * sizes.hidden
                        if op.last:
                            is_last = step.equals(0 if op.direction else length - 1)
                            incoming = zeros.unless(is_last, incoming)
                        cell(i, row, incoming)
                    with code.when(~(step < length)):
                        zero(sizes.gate_size, dsums + i * sums_pitch)
                        for out in filter(None, (dgates, dhidden)):
                            zero(sizes.gate_size, out + row * sizes.gate_size)
                with (
                    code.when(iteration < sizes.steps - 1),
                    sizes.own_panels(sync, product) as span,
                ):
                    product(dsums, transposed, dh, rows=count, panels=span)

    yield Scratch("transposed", panels.size)
    yield Scratch("states", size, scope="op" if sizes.splits_weight else "thread")
    yield panels.packer("weight", "transposed", transposes=True)
    yield Kernel(kernel, has_barriers=sizes.splits_weight)
