"""Back through max pooling and a convolution, visiting only the positions that were chosen.

Each channel chose its own positions, so the vectors run along a window, not along the channels:
a chosen position adds its gradient times its window to that channel's filter, and its gradient
times the filter to its window.
"""

from typing import TypeVar

from trainnet.backends.native.fusion import SparseConvolutionBackward
from trainnet.backends.native.host import processor
from trainnet.backends.native.kernel import Kernel, Parts, Scratch, ceil_div, even_block, round_up
from trainnet.backends.native.kernels.activation import gate_in_place
from trainnet.backends.native.kernels.partials import total_of
from trainnet.backends.native.maths import activate_backward
from trainnet.backends.native.packing import Panels
from trainnet.backends.native.product import extent, offset_of
from trainnet.backends.native.vectors import (
    LANES,
    Code,
    Cursor,
    Index,
    Lanes,
    Variable,
    along,
    where,
    zero,
)
from trainnet.backends.native.windows import Windows
from trainnet.backends.ops import PoolingBackward

_GROUP_FLOATS = 6 * 1024  # of x, which stay in the first-level cache while the channels go by

Tap = TypeVar("Tap", Index, Lanes)


class _Shapes:
    def __init__(self, op: SparseConvolutionBackward) -> None:
        self.pooling: PoolingBackward = op.pooling
        self.samples, self.pooled, self.outputs = op.pooling.dy.shape
        self.pitch, self.taps = round_up(self.outputs, LANES), op.pooling.window.taps
        sample_floats = Windows(op.convolution, 1).padded_size + 2 * self.pooled * self.pitch
        self.windows = Windows(
            op.convolution, min(max(_GROUP_FLOATS // sample_floats, 1), self.samples)
        )
        runs, self.run = self.windows.runs
        self.runs, self.run_vectors = extent(runs), ceil_div(self.run, LANES)
        # Where each vector of a window lies, in as few sets as the registers allow.
        starts = [
            offset_of(run, runs) + at
            for run in range(self.runs)
            for at in range(0, self.run, LANES)
        ]
        self.vectors, size = len(starts), even_block(len(starts), processor().registers - 2)
        self.sets = [[*enumerate(starts)][at : at + size] for at in range(0, len(starts), size)]
        self.window_strides = [stride for _, stride in self.windows.places[1:]]

    def place(self, pooled: Index, tap: Tap, strides: list[int]) -> Tap:
        """A pooling window's tap, as an offset by the `strides` of the convolution's positions."""
        pairs = [*zip(self.pooling.window.zyx, strides, strict=True)]
        corners = tuple((axis.output, axis.stride * stride) for axis, stride in pairs)
        taps = tuple((axis.filter, stride) for axis, stride in pairs)
        padding = sum(axis.padding * stride for axis, stride in pairs)
        return offset_of(tap, taps) + (offset_of(pooled, corners) - padding)

    def gradient(
        self, pool_x: Cursor, pool_dy: Cursor, choices: Cursor, sample: Index, at: Index, k: Index
    ) -> tuple[Lanes, Lanes]:
        """For a vector of channels from `k` at a pooled position: the gradient and the tap."""
        op, place = self.pooling, (sample * self.pooled + at) * self.outputs + k
        gradient, choice = pool_dy[place], choices[place]
        if op.activation:
            code, (_, y, x) = at.code, op.window.zyx
            saved, positions = Variable(code.lanes(0)), op.window.input_positions
            for tap in code.range(0, self.taps):
                position = self.place(at, tap, [y.size * x.size, x.size, 1])
                position = position.at_least(0).at_most(positions - 1)
                value = pool_x[(sample * positions + position) * self.outputs + k]
                saved.value = where(choice.compare("==", tap), value, saved.value)
            gradient = activate_backward(op.activation, saved.value, gradient)
        return gradient, choice


def backward(op: SparseConvolutionBackward) -> Parts:
    shapes = _Shapes(op)
    yield shapes.windows.scratch
    if op.convolution.dweight:
        yield from _weight_gradient(op, shapes)
    if op.convolution.dx:
        yield from _input_gradient(op, shapes)


def _weight_gradient(op: SparseConvolutionBackward, n: _Shapes) -> Parts:
    windows, filter_size = n.windows, n.vectors * LANES
    size, listed = n.outputs * filter_size + n.pitch, windows.group * n.pooled * n.pitch

    def multiply(
        code: Code,
        x: Cursor,
        pool_x: Cursor,
        pool_dy: Cursor,
        pool_choices: Cursor,
        padded: Cursor,
        chosen: Cursor,
        partials: Cursor,
    ) -> None:
        gradients, offsets = chosen, (chosen + listed).as_integers()
        zero(size, partials)
        windows.clear_padding(padded)
        for first, count in code.blocks(*code.share(n.samples), windows.group):
            a = windows.with_padding(x + first * windows.x_size, padded, count)
            for item in code.range(0, count * n.pooled):
                sample, at = item // n.pooled, item % n.pooled
                for k in code.range(0, n.outputs, LANES):
                    gradient, tap = n.gradient(pool_x, pool_dy, pool_choices, first + sample, at, k)
                    place = n.place(at, tap, n.window_strides) + sample * windows.padded_size
                    gradients[item * n.pitch + k], offsets[item * n.pitch + k] = gradient, place
                    partials[n.outputs * filter_size + k] += gradient
            for k in code.range(0, n.outputs):
                for vectors in n.sets:
                    sums = [Variable(code.lanes(0)) for _ in vectors]
                    for item in code.range(k, count * n.pooled * n.pitch, n.pitch):
                        gradient, window = gradients.one(item), a + offsets.number(item)
                        for total, (_, start) in zip(sums, vectors, strict=True):
                            total.value += gradient * window[start]
                    for total, (number, _) in zip(sums, vectors, strict=True):
                        partials[k * filter_size + number * LANES] += total.value

    def combine(code: Code, partials: Cursor, dweight: Cursor, dbias: Cursor) -> None:
        summed = code.stack(LANES)
        for number in code.range(*code.share(n.vectors)):
            first = number % n.run_vectors * LANES
            rows = dweight + (number // n.run_vectors * n.run + first) * n.outputs
            for k in code.range(0, n.outputs):
                summed[0] = total_of(partials + (k * filter_size + number * LANES), size)
                for lane in code.range(0, (n.run - first).at_most(LANES)):
                    rows.narrowed(1)[lane * n.outputs + k] = summed.one(lane)
        if op.convolution.dbias:
            with code.when(code.worker.equals(0)):
                for own, out in along(n.outputs, partials + n.outputs * filter_size, dbias):
                    out[0] = total_of(own, size)

    yield Scratch("chosen", 2 * listed, each="thread")
    yield Scratch("partials", size, each="worker")
    yield Kernel(multiply)
    yield Kernel(combine)


def _input_gradient(op: SparseConvolutionBackward, n: _Shapes) -> Parts:
    """The channels are sorted by the position that they chose, so each window is added to once."""
    windows, panels = n.windows, Panels(n.outputs, n.run, LANES)
    lists = n.pooled * n.taps

    def kernel(
        code: Code,
        x: Cursor,
        dx: Cursor,
        pool_x: Cursor,
        pool_dy: Cursor,
        pool_choices: Cursor,
        transposed: Cursor,
        padded: Cursor,
        sorted_: Cursor,
    ) -> None:
        gradients, counts = sorted_, (sorted_ + n.pooled * n.pitch).as_integers()
        channels = counts + round_up(lists, LANES)
        for sample in code.range(*code.share(n.samples)):
            zero(windows.padded_size + LANES, padded)
            zero(round_up(lists, LANES), counts)
            for at in code.range(0, n.pooled):
                for k in code.range(0, n.outputs, LANES):
                    gradient, _ = n.gradient(pool_x, pool_dy, pool_choices, sample, at, k)
                    gradients[at * n.pitch + k] = gradient
            for k in code.range(0, n.outputs):
                for at in code.range(0, n.pooled):
                    tap = pool_choices.number((sample * n.pooled + at) * n.outputs + k)
                    count = counts.number(at * n.taps + tap)
                    channels.set_number((at * n.taps + tap) * n.outputs + count, k)
                    is_zero = gradients.as_integers().number(at * n.pitch + k).equals(0)
                    counts.set_number(at * n.taps + tap, (count + 1).unless(is_zero, count))
            for vectors in n.sets:
                for item in code.range(0, lists):
                    at, count = item // n.taps, counts.number(item)
                    with code.when(count > 0):
                        sums = [Variable(code.lanes(0)) for _ in vectors]
                        for entry in code.range(item * n.outputs, item * n.outputs + count):
                            k = channels.number(entry)
                            gradient = gradients.one(at * n.pitch + k)
                            for total, (number, _) in zip(sums, vectors, strict=True):
                                total.value += (
                                    gradient * transposed[(number * n.outputs + k) * LANES]
                                )
                        window = padded + n.place(at, item % n.taps, n.window_strides)
                        for total, (_, start) in zip(sums, vectors, strict=True):
                            window[start] += total.value
            at = sample * windows.x_size
            windows.move(dx + at, padded, code.index(1), inward=False)
            gate_in_place(op.convolution, windows.x_size, x + at, dx + at)

    yield Scratch("transposed", n.runs * panels.size)
    yield Scratch("sorted_", n.pooled * n.pitch + LANES + lists * (1 + n.outputs), each="thread")
    yield panels.packer("weight", "transposed", transposes=True, matrices=n.runs)
    yield Kernel(kernel, shares=n.samples)
