"""Convolution as matrix products over windows that are read in place.

Each worker takes its samples a few at a time. Padding is a copy of those few into its own
scratch, which stays in the cache. A long sequence is taken alone, and only up to its length.
"""

from trainnet.backends.native import costs
from trainnet.backends.native.fusion import PooledConvolution, PooledConvolutionBackward
from trainnet.backends.native.kernel import Kernel, Parts, Scratch
from trainnet.backends.native.kernels import convolution_winograd, convolution_winograd_1d, linear
from trainnet.backends.native.kernels.activation import (
    backward_epilogue_in_place,
    forward_epilogue_in_place,
)
from trainnet.backends.native.kernels.convolution_windows import Windows
from trainnet.backends.native.kernels.partials import gradient_partials, reduction_kernel
from trainnet.backends.native.kernels.pooling import pool_sample, unpool_sample
from trainnet.backends.native.product import Product, best_tile, extent, offset_of
from trainnet.backends.native.vectors import LANES, Code, Cursor, Index, zero
from trainnet.backends.ops import (
    Convolution,
    ConvolutionBackward,
    Linear,
    LinearBackward,
    Pooling,
    PoolingBackward,
    Tensor,
)
from trainnet.common.arithmetic import ceil_div
from trainnet.netcfg.geometry import Axis

_GROUP_POSITIONS = 192  # output positions that make one product worth its start


def _windows(op: Convolution | ConvolutionBackward) -> Windows:
    return Windows(op, min(ceil_div(_GROUP_POSITIONS, op.window.output_positions), op.x.shape[0]))


def _real_rows(windows: Windows, y_lengths: Cursor, sample: Index, count: Index) -> Index:
    """Return how many of a group's output positions, from its first, have to be computed."""
    if windows.op.y_lengths and windows.group == 1:
        return y_lengths.load_index(sample).at_least(1)
    return count * windows.op.window.output_positions


def _is_pointwise(op: Convolution | ConvolutionBackward) -> bool:
    """Return whether each window is one position, which makes the op a linear layer on them."""
    return all(axis == Axis(size=axis.size) for axis in op.window.axes)


def _by_position(tensor: Tensor) -> Tensor:
    return tensor.view(-1, tensor.shape[2])


def forward(op: Convolution) -> Parts:
    if _is_pointwise(op):
        x, y = map(_by_position, (op.x, op.y))
        return linear.forward(
            Linear(x=x, y=y, weight=op.weight, bias=op.bias, activation=op.activation)
        )
    if not costs.suits_winograd(op):
        return _direct(op, None)
    if len(op.window.axes) == 1:
        return convolution_winograd_1d.forward(op)
    return convolution_winograd.forward(op)


def pooled_forward(op: PooledConvolution) -> Parts:
    return _direct(op.convolution, op.pooling)


def _direct(op: Convolution, pooling: Pooling | None) -> Parts:
    """Compute y [positions, outputs] = windows [positions, taps * channels] @ weight.

    One kernel packs the weight into panels. In the next, a worker takes a range of samples, a group
    at a time: it pads the group, multiplies, and applies the epilogue. With `pooling`, the product
    goes to the thread's scratch, and only the pooled values are stored.
    """
    windows = _windows(op)
    samples, positions, outputs = op.y.shape
    product = Product(a_rows=windows.positions, a_depth=windows.taps, columns=outputs)

    def kernel(
        code: Code,
        x: Cursor,
        packed: Cursor,
        bias: Cursor,
        y: Cursor,
        padded: Cursor,
        unpooled: Cursor,
        pool_y: Cursor,
        pool_choices: Cursor,
        y_lengths: Cursor,
    ) -> None:
        windows.clear_padding(padded)
        for sample, count in code.blocks(*code.partition(samples), windows.group):
            a = windows.with_padding(x + sample * windows.x_size, padded, count)
            out = unpooled or y + sample * positions * outputs
            rows = _real_rows(windows, y_lengths, sample, count)
            product(a, packed, out, bias=bias, rows=rows)
            forward_epilogue_in_place(op, rows * outputs, out)
            if op.y_lengths:
                zero((count * positions - rows) * outputs, out + rows * outputs)
            if pooling:
                for i in code.range(0, count):
                    unpooled_at = out + i * positions * outputs
                    at = (sample + i) * (pooling.y.size // samples)
                    pool_sample(pooling, unpooled_at, pool_y + at, pool_choices + at, code.index(0))

    if windows.is_padded:
        yield windows.scratch
    if pooling:
        yield Scratch("unpooled", windows.group * positions * outputs, scope="thread")
    yield Scratch("packed", product.panels.size)
    yield product.panels.packer("weight", "packed", transposes=False)
    yield Kernel(kernel, max_workers=samples // windows.group)


def backward(op: ConvolutionBackward) -> Parts:
    if _is_pointwise(op):
        yield from linear.backward(
            LinearBackward(
                x=_by_position(op.x),
                dy=_by_position(op.dy),
                dx=op.dx and _by_position(op.dx),
                weight=op.weight,
                dweight=op.dweight,
                dbias=op.dbias,
                activation=op.activation,
            )
        )
        return
    if costs.suits_winograd(op):
        if len(op.window.axes) == 1:
            yield from convolution_winograd_1d.backward(op)
        else:
            yield from convolution_winograd.backward(op)
        return
    windows = _windows(op)
    if windows.is_padded:
        yield windows.scratch
    if op.dweight:
        yield from _weight_gradient(op, windows, None)
    if op.dx:
        yield from _input_gradient(op, windows)


def pooled_backward(op: PooledConvolutionBackward) -> Parts:
    windows = _windows(op.convolution)
    if windows.is_padded:
        yield windows.scratch
    yield from _weight_gradient(op.convolution, windows, op.pooling)


def _input_gradient(op: ConvolutionBackward, windows: Windows) -> Parts:
    """Add dy [positions, outputs] @ weight^T to the windows of dx that x was read from.

    A worker takes a range of samples, a group at a time. It makes one product for each contiguous
    run of a window, so no multiply is spent on the gaps of a stride. The sums go to padded scratch
    if there is padding, and its interior is then copied to dx.
    """
    samples, positions, outputs = op.dy.shape
    runs, length = windows.runs
    product = Product(
        a_rows=((windows.group * positions, outputs),),
        a_depth=((outputs, 1),),
        columns=length,
        c_rows=windows.positions,
    )

    def kernel(
        code: Code,
        x: Cursor,
        dy: Cursor,
        transposed: Cursor,
        dx: Cursor,
        padded: Cursor,
        y_lengths: Cursor,
    ) -> None:
        for sample, count in code.blocks(*code.partition(samples), windows.group):
            a = dy + sample * positions * outputs
            at = sample * windows.x_size
            sums = padded if windows.is_padded else dx + at
            zero(count * windows.padded_size, sums)
            rows = _real_rows(windows, y_lengths, sample, count)
            for run in code.range(0, extent(runs)):
                b = transposed + run * product.panels.size
                product(a, b, sums + offset_of(run, runs), adds=True, rows=rows)
            if windows.is_padded:
                windows.copy_interior(dx + at, padded, count, inward=False)
            backward_epilogue_in_place(op, count * windows.x_size, x + at, dx + at)

    yield Scratch("transposed", extent(runs) * product.panels.size)
    yield product.panels.packer("weight", "transposed", transposes=True, matrices=extent(runs))
    yield Kernel(kernel, max_workers=samples // windows.group)


def _weight_gradient(
    op: ConvolutionBackward, windows: Windows, pooling: PoolingBackward | None
) -> Parts:
    """Compute dweight [taps * channels, outputs] = windows^T @ dy [positions, outputs].

    A worker takes a range of samples, and adds each group's product to its partial sums. A second
    kernel reduces those. With `pooling`, each group's dy is first unpooled into scratch.
    """
    samples, positions, outputs = op.dy.shape
    inputs = op.weight.shape[0]
    packs = outputs > best_tile(inputs, outputs)[1] * LANES  # else dy is one panel already
    product = Product(
        a_rows=windows.taps,
        a_depth=windows.positions,
        columns=outputs,
        b_stride=None if packs else outputs,
    )
    panels = product.b_layout
    partial = gradient_partials(inputs, outputs)
    size = positions * outputs

    def kernel(
        code: Code,
        x: Cursor,
        dy: Cursor,
        partials: Cursor,
        padded: Cursor,
        packed: Cursor,
        unpooled: Cursor,
        pool_x: Cursor,
        pool_dy: Cursor,
        pool_choices: Cursor,
        y_lengths: Cursor,
    ) -> None:
        zero(partial.size, partials)
        windows.clear_padding(padded)
        for sample, count in code.blocks(*code.partition(samples), windows.group):
            a = windows.with_padding(x + sample * windows.x_size, padded, count)
            b = unpooled or dy + sample * size
            rows = _real_rows(windows, y_lengths, sample, count)
            if pooling:
                for i in code.range(0, count):
                    at = (sample + i) * (pooling.dy.size // samples)
                    unpooled_at = pool_x + (sample + i) * size
                    chosen = pool_choices + at
                    unpool_sample(
                        pooling, unpooled_at, b + i * size, pool_dy + at, chosen, code.index(0)
                    )
            if packs:
                panels.pack(b, outputs, packed, rows, outputs)
                b = packed
            product(a, b, partials, adds=True, depth=rows)
            if op.dbias:
                panels.sum_columns(b, rows, None, partials + inputs * outputs)

    if pooling:
        yield Scratch("unpooled", windows.group * size, scope="thread")
    if packs:
        yield Scratch("packed", panels.size, scope="thread")
    yield partial
    yield Kernel(kernel)
    yield reduction_kernel(inputs, outputs, bool(op.dbias))
