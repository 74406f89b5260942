"""Recurrent cells. Each worker takes its share of the batch through every step, with no barrier.

Past a sample's length nothing runs, so its state and its gradient wait at zero for the first
real step in either direction.
"""

from collections.abc import Callable

from trainnet.backends.native.kernel import (
    LINE,
    Kernel,
    Parts,
    Pointer,
    Scratch,
    copy,
    round_up,
    share,
    zero,
)
from trainnet.backends.native.maths import activate, activate_backward, sigmoid, tanh
from trainnet.backends.native.product import Product
from trainnet.backends.native.vectors import Cursor, elementwise
from trainnet.backends.ops import Activation, Recurrence, RecurrenceBackward

_GROUP = 24  # samples whose states stay in the cache from step to step


def _cell_forward(op: Recurrence) -> Callable[..., None]:
    width = op.weight.shape[0]
    offsets = [gate * width for gate in range(op.gate_count)]

    def cell(
        gates: Cursor, hidden: Cursor, h: Cursor, c: Cursor, previous: Cursor, memory: Cursor
    ) -> None:
        previous[0] = h[0]
        sums = [gates[at] + hidden[at] for at in offsets]
        if op.cell == "lstm":
            values = [sigmoid(sums[0]), sigmoid(sums[1]), tanh(sums[2]), sigmoid(sums[3])]
            enter, forget, fresh, show = values
            memory[0] = old = c[0]
            c[0] = new = forget * old + enter * fresh
            h[0] = show * tanh(new)
        elif op.cell == "gru":
            reset, keep = sigmoid(sums[0]), sigmoid(sums[1])
            memory[0] = recalled = hidden[2 * width]
            fresh = tanh(gates[2 * width] + reset * recalled)
            values = [reset, keep, fresh]
            h[0] = fresh + keep * (h[0] - fresh)
        else:
            values = [activate(Activation(op.cell), sums[0])]
            h[0] = values[0]
        for at, value in zip(offsets, values, strict=True):
            gates[at] = value

    return elementwise(cell, width)


def _cell_backward(op: RecurrenceBackward) -> Callable[..., None]:
    """`carried` skips the weights: the gradient of an LSTM's cell, or of a GRU's kept state."""
    width = op.weight.shape[0]
    offsets = [gate * width for gate in range(op.gate_count)]

    def cell(
        gates: Cursor,
        previous: Cursor,
        memory: Cursor,
        dy: Cursor,
        dh: Cursor,
        carried: Cursor,
        dgates: Cursor,
        dhidden: Cursor,
    ) -> None:
        values, gradient = [gates[at] for at in offsets], dh[0] + dy[0]
        if op.cell == "lstm":
            enter, forget, fresh, show = values
            shown = tanh(forget * memory[0] + enter * fresh)
            dc = carried[0] + gradient * show * (1 - shown * shown)
            carried[0] = dc * forget
            results = [
                dc * fresh * enter * (1 - enter),
                dc * memory[0] * forget * (1 - forget),
                dc * enter * (1 - fresh * fresh),
                gradient * shown * show * (1 - show),
            ]
        elif op.cell == "gru":
            reset, keep, fresh = values
            gradient += carried[0]
            carried[0] = gradient * keep
            dfresh = gradient * (1 - keep) * (1 - fresh * fresh)
            dreset = dfresh * memory[0] * reset * (1 - reset)
            dkeep = gradient * (previous[0] - fresh) * keep * (1 - keep)
            results = [dreset, dkeep, dfresh]
            for at, value in zip(offsets, [dreset, dkeep, dfresh * reset], strict=True):
                dhidden[at] = value
        else:
            results = [activate_backward(Activation(op.cell), values[0], gradient)]
        for at, value in zip(offsets, results, strict=True):
            dgates[at] = value

    return elementwise(cell, width)


def forward(op: Recurrence) -> Parts:
    (batch, steps, wide), width = op.gates.shape, op.weight.shape[0]
    group, directions = min(batch, _GROUP), op.y.shape[2]
    direction, last, size = op.direction, op.last, round_up(group * (wide + 2 * width), LINE)
    product = Product(
        a_rows=((group, width),), a_depth=((width, 1),), columns=wide, packed=True, has_bias=True
    )
    multiply, panels, cell = product.function, product.panels, _cell_forward(op)

    def kernel(
        worker: int,
        workers: int,
        lengths: Pointer,
        packed: Pointer,
        bias: Pointer,
        gates: Pointer,
        previous: Pointer,
        memory: Pointer,
        y: Pointer,
        states: Pointer,
    ) -> None:
        h = states + worker * size
        c, hidden = h + group * width, h + 2 * group * width
        start, stop = share(batch, 1, worker, workers)
        for first in range(start, stop, group):
            count = min(group, stop - first)
            zero(2 * group * width, h)
            for tick in range(steps):
                step = steps - 1 - tick if direction else tick
                multiply(h, packed, hidden, bias, 0, count, 0, panels, width)
                for i in range(count):
                    row, own = (first + i) * steps + step, h + i * width
                    at, out = row * width, y + (row * directions + direction) * width
                    if step < lengths[first + i]:
                        sums = hidden + i * wide
                        cell(
                            gates + row * wide, sums, own, c + i * width, previous + at, memory + at
                        )
                        if not last:
                            copy(width, own, out)
                    else:
                        zero(width, previous + at)
                        if not last:
                            zero(width, out)
            if last:
                for i in range(count):
                    copy(width, h + i * width, y + ((first + i) * directions + direction) * width)

    yield Scratch("packed", product.packed_size)
    yield Scratch("states", size, each=True)
    yield product.packer(transposed=False, source="weight", target="packed")
    yield Kernel(kernel)


def backward(op: RecurrenceBackward) -> Parts:
    (batch, steps, wide), width = op.gates.shape, op.weight.shape[0]
    group, directions = min(batch, _GROUP), op.dy.shape[2]
    direction, last, size = op.direction, op.last, round_up((2 * group + 1) * width, LINE)
    product = Product(
        a_rows=((group, steps * wide),), a_depth=((wide, 1),), columns=width, packed=True
    )
    multiply, panels, cell = product.function, product.panels, _cell_backward(op)

    def kernel(
        worker: int,
        workers: int,
        lengths: Pointer,
        transposed: Pointer,
        gates: Pointer,
        previous: Pointer,
        memory: Pointer,
        dy: Pointer,
        dgates: Pointer,
        dhidden: Pointer,
        states: Pointer,
    ) -> None:
        dh = states + worker * size
        carried, nothing = dh + group * width, dh + 2 * group * width
        start, stop = share(batch, 1, worker, workers)
        for first in range(start, stop, group):
            count = min(group, stop - first)
            zero(size, dh)
            for tick in range(steps):
                step = tick if direction else steps - 1 - tick
                for i in range(count):
                    row, length = (first + i) * steps + step, lengths[first + i]
                    at, gate = row * width, row * wide
                    if step >= length:
                        zero(wide, dgates + gate)
                        zero(wide, dhidden + gate)
                        continue
                    incoming = dy + ((first + i if last else row) * directions + direction) * width
                    if last and step != (0 if direction else length - 1):
                        incoming = nothing
                    cell(
                        gates + gate,
                        previous + at,
                        memory + at,
                        incoming,
                        dh + i * width,
                        carried + i * width,
                        dgates + gate,
                        dhidden + gate,
                    )
                a = dhidden + (first * steps + step) * wide
                multiply(a, transposed, dh, dh, 0, count, 0, panels, wide)

    yield Scratch("transposed", product.packed_size)
    yield Scratch("states", size, each=True)
    yield product.packer(transposed=True, source="weight", target="transposed")
    yield Kernel(kernel, {} if op.dhidden else {"dhidden": "dgates"})
