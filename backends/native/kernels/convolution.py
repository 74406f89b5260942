"""Convolution as matrix products over windows that are read in place.

Each worker takes its samples a few at a time. Padding is a copy of those few into its own
scratch, which stays in the cache.
"""

from collections.abc import Callable
from dataclasses import dataclass

from trainnet.backends.native.kernel import (
    LINE,
    Kernel,
    Parts,
    Pointer,
    Scratch,
    ceil_div,
    copy,
    jitable,
    round_up,
    share,
    zero,
)
from trainnet.backends.native.kernels.partials import column_adder, combining, partial_size
from trainnet.backends.native.product import Axes, Product, extent, merged
from trainnet.backends.ops import Convolution, ConvolutionBackward

_GROUP_POSITIONS = 192  # output positions that make one product worth its start
_NARROW = 64


@dataclass(frozen=True)
class _Layout:
    """Where the windows lie in a group of padded samples."""

    op: Convolution | ConvolutionBackward

    @property
    def channels(self) -> int:
        return self.op.x.shape[2]

    @property
    def group(self) -> int:
        return min(ceil_div(_GROUP_POSITIONS, self.op.window.output_positions), self.op.x.shape[0])

    @property
    def strides(self) -> tuple[int, int, int]:
        _, y, x = self.op.window.zyx
        return y.padded * x.padded * self.channels, x.padded * self.channels, self.channels

    @property
    def padded_size(self) -> int:
        return self.op.window.zyx[0].padded * self.strides[0]

    @property
    def is_padded(self) -> bool:
        return any(axis.padded > axis.size for axis in self.op.window.axes)

    @property
    def scratch_size(self) -> int:
        return round_up(self.group * self.padded_size, LINE)

    @property
    def windows(self) -> Axes:
        pairs = zip(self.op.window.zyx, self.strides, strict=True)
        places = ((axis.output, axis.stride * stride) for axis, stride in pairs)
        return ((self.group, self.padded_size), *places)

    @property
    def taps(self) -> Axes:
        pairs = zip(self.op.window.zyx, self.strides, strict=True)
        places = ((axis.filter, axis.dilation * stride) for axis, stride in pairs)
        return (*places, (self.channels, 1))

    def mover(self, *, inward: bool) -> Callable[[Pointer, Pointer, int], None]:
        """`move(dense, padded, samples)` copies into the padded samples' middle, or out of it."""
        (z, y, x), (plane, line, _) = self.op.window.zyx, self.strides
        depth, height, run, size = z.size, y.size, x.size * self.channels, self.padded_size
        corner = z.padding * plane + y.padding * line + x.padding * self.channels

        def move(dense: Pointer, padded: Pointer, samples: int) -> None:
            for row in range(samples * depth * height):
                sample, within = divmod(row, depth * height)
                at = sample * size + corner + within // height * plane + within % height * line
                if inward:
                    copy(run, dense + row * run, padded + at)
                else:
                    copy(run, padded + at, dense + row * run)

        mover: Callable[[Pointer, Pointer, int], None] = jitable(move) if self.is_padded else _stay
        return mover


_stay = jitable(lambda dense, padded, samples: None)


def forward(op: Convolution) -> Parts:
    layout, (samples, positions, outputs) = _Layout(op), op.y.shape
    group, is_padded, scratch_size = layout.group, layout.is_padded, layout.scratch_size
    product = Product(
        a_rows=layout.windows,
        a_depth=layout.taps,
        columns=outputs,
        packed=outputs > _NARROW // 2,
        has_bias=bool(op.bias),
    )
    multiply, panels, depth = product.function, product.panels, product.depth
    x_size, pad = op.x.size // samples, layout.mover(inward=True)

    def kernel(
        worker: int,
        workers: int,
        x: Pointer,
        b: Pointer,
        bias: Pointer,
        y: Pointer,
        padded: Pointer,
    ) -> None:
        own = padded + worker * scratch_size
        if is_padded:
            zero(scratch_size, own)
        start, stop = share(samples, 1, worker, workers)
        for sample in range(start, stop, group):
            count, a = min(group, stop - sample), x + sample * x_size
            pad(a, own, count)
            out = y + sample * positions * outputs
            multiply(own if is_padded else a, b, out, bias, 0, count * positions, 0, panels, depth)

    if is_padded:
        yield Scratch("padded", scratch_size, each=True)
    if product.packed:
        yield Scratch("packed", product.packed_size)
        yield product.packer(transposed=False, source="weight", target="packed")
    yield Kernel(kernel, {"b": "packed" if product.packed else "weight"})


def backward(op: ConvolutionBackward) -> Parts:
    layout = _Layout(op)
    if layout.is_padded:
        yield Scratch("padded", layout.scratch_size, each=True)
    if op.dx:
        yield from _input_gradient(op, layout)
    if op.dweight:
        yield from _weight_gradient(op, layout)


def _input_gradient(op: ConvolutionBackward, layout: _Layout) -> Parts:
    """Each window adds dy @ weight^T to where it was read from, one unbroken run of taps at a
    time. No multiply is spent on padding or on the gaps of a stride."""
    samples, positions, outputs = op.dy.shape
    group, is_padded, scratch_size = layout.group, layout.is_padded, layout.scratch_size
    taps = merged(layout.taps)
    run = taps[-1][0] if taps[-1][1] == 1 else 1
    outer = ((1, 0),) * 3 + (taps[:-1] if run > 1 else taps)
    (_, first_stride), (middles, middle_stride), (lasts, last_stride) = outer[-3:]
    product = Product(
        a_rows=((group * positions, outputs),),
        a_depth=((outputs, 1),),
        columns=run,
        c_rows=layout.windows,
        packed=True,
        adds=True,
    )
    multiply, panels, runs = product.function, product.panels, extent(outer)
    x_size, padded_size, packed_size = op.x.size // samples, layout.padded_size, product.packed_size
    unpad = layout.mover(inward=False)

    def kernel(
        worker: int, workers: int, dy: Pointer, transposed: Pointer, dx: Pointer, padded: Pointer
    ) -> None:
        start, stop = share(samples, 1, worker, workers)
        for sample in range(start, stop, group):
            count, a = min(group, stop - sample), dy + sample * positions * outputs
            sums = padded + worker * scratch_size if is_padded else dx + sample * x_size
            zero(count * padded_size, sums)
            for at in range(runs):
                offset = at // (middles * lasts) * first_stride + at % lasts * last_stride
                c = sums + (offset + at // lasts % middles * middle_stride)
                b = transposed + at * packed_size
                multiply(a, b, c, c, 0, count * positions, 0, panels, outputs)
            unpad(dx + sample * x_size, sums, count)

    yield Scratch("transposed", runs * packed_size)
    yield product.packer(transposed=True, source="weight", target="transposed", matrices=runs)
    yield Kernel(kernel)


def _weight_gradient(op: ConvolutionBackward, layout: _Layout) -> Parts:
    """The forward product with taps and windows exchanged."""
    samples, positions, outputs = op.dy.shape
    group, is_padded, scratch_size = layout.group, layout.is_padded, layout.scratch_size
    product = Product(a_rows=layout.taps, a_depth=layout.windows, columns=outputs, adds=True)
    multiply, panels, inputs = product.function, product.panels, product.rows
    size, has_bias = partial_size(inputs, outputs), bool(op.dbias)
    x_size, pad, add_columns = (
        op.x.size // samples,
        layout.mover(inward=True),
        column_adder(outputs),
    )

    def kernel(
        worker: int, workers: int, x: Pointer, dy: Pointer, partials: Pointer, padded: Pointer
    ) -> None:
        sums, own = partials + worker * size, padded + worker * scratch_size
        zero(size, sums)
        if is_padded:
            zero(scratch_size, own)
        start, stop = share(samples, 1, worker, workers)
        for sample in range(start, stop, group):
            count, a = min(group, stop - sample), x + sample * x_size
            pad(a, own, count)
            b, rows = dy + sample * positions * outputs, count * positions
            multiply(own if is_padded else a, b, sums, sums, 0, inputs, 0, panels, rows)
            if has_bias:
                add_columns(b, rows, sums + inputs * outputs)

    yield Scratch("partials", size, each=True)
    yield Kernel(kernel)
    yield combining(inputs, outputs, has_bias)
