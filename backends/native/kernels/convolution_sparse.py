"""The backward pass of max pooling and a convolution, at the chosen positions only.

Each output channel chose its own positions, so the vectors run along a window, not along the output
channels. A chosen position adds its gradient times its window to that channel's filter gradient. It
adds its gradient times the filter to its window of dx.
"""

from typing import TypeVar

from trainnet.backends.native.expressions import activate_backward
from trainnet.backends.native.fusion import SparseConvolutionBackward
from trainnet.backends.native.host import processor
from trainnet.backends.native.kernel import Kernel, Parts, Scratch, even_block
from trainnet.backends.native.kernels.activation import backward_epilogue_in_place
from trainnet.backends.native.kernels.convolution_windows import Windows
from trainnet.backends.native.kernels.partials import sum_partials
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
from trainnet.backends.ops import PoolingBackward
from trainnet.common.arithmetic import ceil_div, round_up

_GROUP_FLOATS = 6 * 1024  # of x, which stay in the first-level cache while the channels go by

Tap = TypeVar("Tap", Index, Lanes)


class _Shapes:
    """The sizes and offsets that the kernels of both gradients use."""

    def __init__(self, op: SparseConvolutionBackward) -> None:
        self.pooling: PoolingBackward = op.pooling
        self.samples, self.pooled, self.outputs = op.pooling.dy.shape
        self.pitch = round_up(self.outputs, LANES)
        self.taps = op.pooling.window.taps
        sample_floats = Windows(op.convolution, 1).padded_size + 2 * self.pooled * self.pitch
        self.windows = Windows(
            op.convolution, min(max(_GROUP_FLOATS // sample_floats, 1), self.samples)
        )
        runs, self.run = self.windows.runs
        self.runs = extent(runs)
        self.run_vectors = ceil_div(self.run, LANES)
        # Where each vector of a window lies, in as few sets as the registers allow.
        starts = [
            offset_of(run, runs) + at
            for run in range(self.runs)
            for at in range(0, self.run, LANES)
        ]
        self.vectors = len(starts)
        size = even_block(len(starts), processor().registers - 2)
        self.register_sets = [
            [*enumerate(starts)][at : at + size] for at in range(0, len(starts), size)
        ]
        self.window_strides = [stride for _, stride in self.windows.positions[1:]]

    def place(self, pooled: Index, tap: Tap, strides: list[int]) -> Tap:
        """Return the offset of a pooling window's tap, given the convolution positions' strides."""
        pairs = [*zip(self.pooling.window.zyx, strides, strict=True)]
        corners = tuple((axis.output, axis.stride * stride) for axis, stride in pairs)
        taps = tuple((axis.filter, stride) for axis, stride in pairs)
        padding = sum(axis.padding * stride for axis, stride in pairs)
        return offset_of(tap, taps) + (offset_of(pooled, corners) - padding)

    def gradient(
        self,
        pool_x: Cursor,
        pool_dy: Cursor,
        choices: Cursor,
        sample: Index,
        at: Index,
        channel: Index,
    ) -> tuple[Lanes, Lanes]:
        """Return the gradient and chosen tap of a vector of channels, at pooled position `at`."""
        op = self.pooling
        place = (sample * self.pooled + at) * self.outputs + channel
        gradient = pool_dy[place]
        choice = choices[place]
        if op.activation:
            code = at.code
            _, y, x = op.window.zyx
            saved = Variable(code.lanes(0))
            positions = op.window.input_positions
            for tap in code.range(0, self.taps):
                position = self.place(at, tap, [y.size * x.size, x.size, 1])
                position = position.at_least(0).at_most(positions - 1)
                value = pool_x[(sample * positions + position) * self.outputs + channel]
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


def _weight_gradient(op: SparseConvolutionBackward, shapes: _Shapes) -> Parts:
    windows = shapes.windows
    filter_size = shapes.vectors * LANES
    size = shapes.outputs * filter_size + shapes.pitch
    list_size = windows.group * shapes.pooled * shapes.pitch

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
        """Sum each filter's gradient over a range of samples, a group at a time.

        The first loop lists the gradient and the window's offset of every choice, each as
        [group * pooled, pitch]. The second takes one output channel at a time, and sums gradient
        times window in registers. `partials` is [outputs, vectors, LANES], then dbias.
        """
        gradients = chosen
        offsets = (chosen + list_size).as_integers()
        zero(size, partials)
        windows.clear_padding(padded)
        for first, count in code.blocks(*code.partition(shapes.samples), windows.group):
            a = windows.with_padding(x + first * windows.x_size, padded, count)
            for item in code.range(0, count * shapes.pooled):
                sample = item // shapes.pooled
                at = item % shapes.pooled
                for channel in code.range(0, shapes.outputs, LANES):
                    gradient, tap = shapes.gradient(
                        pool_x, pool_dy, pool_choices, first + sample, at, channel
                    )
                    place = shapes.place(at, tap, shapes.window_strides)
                    place += sample * windows.padded_size
                    gradients[item * shapes.pitch + channel] = gradient
                    offsets[item * shapes.pitch + channel] = place
                    partials[shapes.outputs * filter_size + channel] += gradient
            for channel in code.range(0, shapes.outputs):
                for vectors in shapes.register_sets:
                    sums = [Variable(code.lanes(0)) for _ in vectors]
                    for item in code.range(
                        channel, count * shapes.pooled * shapes.pitch, shapes.pitch
                    ):
                        gradient = gradients.broadcast(item)
                        window = a + offsets.load_index(item)
                        for total, (_, start) in zip(sums, vectors, strict=True):
                            total.value += gradient * window[start]
                    for total, (number, _) in zip(sums, vectors, strict=True):
                        partials[channel * filter_size + number * LANES] += total.value

    def reduce(code: Code, partials: Cursor, dweight: Cursor, dbias: Cursor) -> None:
        """Add up the partial sums, and transpose them into dweight [taps * channels, outputs].

        A worker takes a range of a window's vectors. Worker 0 also takes dbias.
        """
        summed = code.stack(LANES)
        for number in code.range(*code.partition(shapes.vectors)):
            first = number % shapes.run_vectors * LANES
            rows = dweight + (number // shapes.run_vectors * shapes.run + first) * shapes.outputs
            for channel in code.range(0, shapes.outputs):
                summed[0] = sum_partials(partials + (channel * filter_size + number * LANES), size)
                for lane in code.range(0, (shapes.run - first).at_most(LANES)):
                    rows.narrowed(1)[lane * shapes.outputs + channel] = summed.broadcast(lane)
        if op.convolution.dbias:
            with code.when(code.worker.equals(0)):
                for own, out in along(
                    shapes.outputs, partials + shapes.outputs * filter_size, dbias
                ):
                    out[0] = sum_partials(own, size)

    yield Scratch("chosen", 2 * list_size, scope="thread")
    yield Scratch("partials", size, scope="worker")
    yield Kernel(multiply)
    yield Kernel(reduce)


def _input_gradient(op: SparseConvolutionBackward, shapes: _Shapes) -> Parts:
    """Compute dx. A worker takes a range of samples, one at a time.

    It sorts the output channels into bins by the (pooled position, tap) that they chose, and
    leaves out zero gradients. For each bin it sums gradient times filter in registers, and adds
    that once to the window in padded scratch.

    `transposed` is the weight as [vectors, outputs, LANES]. `bins` holds the gradients
    [pooled, pitch], the counts [pooled * taps] and the channels [pooled * taps, outputs].
    """
    windows = shapes.windows
    panels = Panels(shapes.outputs, shapes.run, LANES)
    bin_count = shapes.pooled * shapes.taps

    def kernel(
        code: Code,
        x: Cursor,
        dx: Cursor,
        pool_x: Cursor,
        pool_dy: Cursor,
        pool_choices: Cursor,
        transposed: Cursor,
        padded: Cursor,
        bins: Cursor,
    ) -> None:
        gradients = bins
        counts = (bins + shapes.pooled * shapes.pitch).as_integers()
        channels = counts + round_up(bin_count, LANES)
        for sample in code.range(*code.partition(shapes.samples)):
            zero(windows.padded_size + LANES, padded)
            zero(round_up(bin_count, LANES), counts)
            for at in code.range(0, shapes.pooled):
                for channel in code.range(0, shapes.outputs, LANES):
                    gradient, _ = shapes.gradient(
                        pool_x, pool_dy, pool_choices, sample, at, channel
                    )
                    gradients[at * shapes.pitch + channel] = gradient
            for channel in code.range(0, shapes.outputs):
                for at in code.range(0, shapes.pooled):
                    tap = pool_choices.load_index(
                        (sample * shapes.pooled + at) * shapes.outputs + channel
                    )
                    count = counts.load_index(at * shapes.taps + tap)
                    channels.store_index((at * shapes.taps + tap) * shapes.outputs + count, channel)
                    bits = gradients.as_integers().load_index(at * shapes.pitch + channel)
                    is_zero = bits.equals(0)
                    counts.store_index(at * shapes.taps + tap, (count + 1).unless(is_zero, count))
            for vectors in shapes.register_sets:
                for item in code.range(0, bin_count):
                    at = item // shapes.taps
                    count = counts.load_index(item)
                    with code.when(count > 0):
                        sums = [Variable(code.lanes(0)) for _ in vectors]
                        for entry in code.range(
                            item * shapes.outputs, item * shapes.outputs + count
                        ):
                            channel = channels.load_index(entry)
                            gradient = gradients.broadcast(at * shapes.pitch + channel)
                            for total, (number, _) in zip(sums, vectors, strict=True):
                                total.value += (
                                    gradient
                                    * transposed[(number * shapes.outputs + channel) * LANES]
                                )
                        window = padded + shapes.place(
                            at, item % shapes.taps, shapes.window_strides
                        )
                        for total, (_, start) in zip(sums, vectors, strict=True):
                            window[start] += total.value
            at = sample * windows.x_size
            windows.copy_interior(dx + at, padded, code.index(1), inward=False)
            backward_epilogue_in_place(op.convolution, windows.x_size, x + at, dx + at)

    yield Scratch("transposed", shapes.runs * panels.size)
    yield Scratch(
        "bins",
        shapes.pooled * shapes.pitch + LANES + bin_count * (1 + shapes.outputs),
        scope="thread",
    )
    yield panels.packer("weight", "transposed", transposes=True, matrices=shapes.runs)
    yield Kernel(kernel, max_workers=shapes.samples)
