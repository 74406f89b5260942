"""Depthwise convolution, in which each channel has a filter of its own.

There is no sum over channels, so there is no matrix product either. Vectors run along the channels.
A worker takes a range of lines, where a line is the last axis at one (sample, z, y). Within a line
the loops are bundles of channels, positions, and then the taps that lie inside the input.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence

from trainnet.backends.native.kernel import Kernel, Parts
from trainnet.backends.native.kernels.activation import backward_epilogue, forward_epilogue
from trainnet.backends.native.kernels.partials import gradient_partials, reduction_kernel
from trainnet.backends.native.vectors import LANES, Code, Cursor, Index, Variable, along, zero
from trainnet.backends.ops import DepthwiseConvolution, DepthwiseConvolutionBackward
from trainnet.netcfg.geometry import Axis

_BUNDLE = 4 * LANES  # channels that share the work of finding each tap
_UNROLLED_TAPS = 3

# From an axis, a position and a tap to the position on the convolution's other side, and its size.
Across = Callable[[Axis, Index, Index], tuple[Index, int]]


def _input_under(axis: Axis, output: Index, tap: Index) -> tuple[Index, int]:
    return output * axis.stride + tap * axis.dilation - axis.padding, axis.size


def _output_over(axis: Axis, position: Index, tap: Index) -> tuple[Index, int]:
    start = position + axis.padding - tap * axis.dilation
    return (start // axis.stride).unless(start % axis.stride > 0, -1), axis.output


def _positions(
    code: Code, samples: int, sizes: Sequence[int], channels: int
) -> Iterator[tuple[list[Index], Index, list[tuple[Index, int]]]]:
    """Yield a [sample, z, y, x], its offset, and the (channel, width) of a bundle's vectors."""
    depth, height, width = sizes
    for line in code.range(*code.partition(samples * depth * height)):
        outer = [line // (depth * height), line // height % depth, line % height]
        for first, count in code.fixed_blocks(channels, _BUNDLE):
            vectors = [(first + at, count - at) for at in range(0, count, LANES)]
            for x in code.range(0, width):
                yield [*outer, x], (line * width + x) * channels, vectors


def _taps(
    axes: Sequence[Axis], place: Sequence[Index], across: Across
) -> Iterator[tuple[Index, Index]]:
    """Yield each tap's number, and the number of the position that it joins `place` to."""
    code = place[0].code
    if not axes:
        yield code.index(0), place[0]
        return
    axis = axes[-1]
    for outer_tap, outer_position in _taps(axes[:-1], place[:-1], across):
        taps: Iterable[Index] = code.range(0, axis.filter)
        if axis.filter <= _UNROLLED_TAPS:
            taps = map(code.index, range(axis.filter))
        for tap in taps:
            position, size = across(axis, place[-1], tap)
            with code.when(~position.is_outside(size)):
                yield outer_tap * axis.filter + tap, outer_position * size + position


def forward(op: DepthwiseConvolution) -> Parts:
    """Sum each output over its taps, in registers."""
    samples, _, channels = op.x.shape
    axes = op.window.zyx
    sizes = [axis.output for axis in axes]

    def kernel(code: Code, x: Cursor, weight: Cursor, bias: Cursor, y: Cursor) -> None:
        for place, at, vectors in _positions(code, samples, sizes, channels):
            sums = [Variable(bias[channel] if bias else code.lanes(0)) for channel, _ in vectors]
            for tap, position in _taps(axes, place, _input_under):
                inputs = x + position * channels
                weights = weight + tap * channels
                for total, (channel, _) in zip(sums, vectors, strict=True):
                    total.value += inputs[channel] * weights[channel]
            for total, (channel, width) in zip(sums, vectors, strict=True):
                y.narrowed(width)[at + channel] = forward_epilogue(op, total.value)

    yield Kernel(kernel, max_workers=samples)


def backward(op: DepthwiseConvolutionBackward) -> Parts:
    """Take both gradients in one pass over the inputs, so that x and dy are read once.

    An input gathers dx from the outputs over it, and adds its terms to the worker's dweight.
    """
    samples, _, channels = op.x.shape
    axes = op.window.zyx
    sizes = [axis.size for axis in axes]
    partial = gradient_partials(op.window.taps, channels)

    def kernel(
        code: Code, x: Cursor, dy: Cursor, weight: Cursor, dx: Cursor, partials: Cursor
    ) -> None:
        if op.dweight:
            zero(partial.size, partials)
        for place, at, vectors in _positions(code, samples, sizes, channels):
            sums = [Variable(code.lanes(0)) for _ in vectors]
            inputs = [x[at + channel] for channel, _ in vectors]
            for tap, position in _taps(axes, place, _output_over):
                for total, value, (channel, width) in zip(sums, inputs, vectors, strict=True):
                    gradient = dy[position * channels + channel]
                    total.value += gradient * weight[tap * channels + channel]
                    if op.dweight:
                        partials.narrowed(width)[tap * channels + channel] += gradient * value
            if op.dx:
                for total, (channel, width) in zip(sums, vectors, strict=True):
                    result = backward_epilogue(op, x + (at + channel), total.value)
                    dx.narrowed(width)[at + channel] = result
        if op.dbias:
            for row in code.range(*code.partition(op.dy.size // channels)):
                for terms, dbias in along(channels, dy + row * channels, partials + op.weight.size):
                    dbias[0] += terms[0]

    if op.dweight:
        yield partial
    yield Kernel(kernel)
    if op.dweight:
        yield reduction_kernel(op.window.taps, channels, bool(op.dbias))
