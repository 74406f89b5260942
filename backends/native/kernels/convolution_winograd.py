"""Convolution of images with small filters, in a quarter of the multiplies for 3x3.

Tiles of 6x6 inputs go to 36 points, where the convolution is one matrix product over the channels
for each point, and come back as outputs. A worker takes a block of tiles through all three stages
in its own cache. The input's gradient is the same convolution with the filter turned round; the
weight's is the product of both sides' points.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from math import prod

from trainnet.backends.native import winograd_maths as maths
from trainnet.backends.native.costs import WINOGRAD_TILE as SIDE
from trainnet.backends.native.kernel import LINE, Kernel, Parts, Scratch, ceil_div, round_up
from trainnet.backends.native.kernels.activation import activated, gated
from trainnet.backends.native.kernels.partials import total_of
from trainnet.backends.native.product import Product, best_tile
from trainnet.backends.native.vectors import (
    LANES,
    Code,
    Cursor,
    Index,
    Lanes,
    along,
    vectors_of,
    zero,
)
from trainnet.backends.ops import Convolution, ConvolutionBackward

POINTS = SIDE * SIDE
_INPUTS = (maths.INPUTS, maths.INPUTS)
_BLOCK = 24  # tiles at a time
_GRADIENT_BLOCK = 48  # they are the depth of the weight's product, which wants more

Transform = Callable[[Sequence[Lanes]], list[Lanes]]
Finish = Callable[[Lanes, Index, Index | int, int], Lanes]  # value, offset, channel, width


@dataclass(frozen=True)
class _Images:
    """One side of the convolution: [samples, *sizes, channels], under a grid of tiles."""

    sizes: tuple[int, ...]
    channels: int
    grid: tuple[int, ...]
    steps: tuple[int, ...]  # from one tile to the next
    padding: tuple[int, ...] = (0, 0)

    @property
    def pitch(self) -> int:
        return round_up(self.channels, LANES)

    @property
    def tile_row_size(self) -> int:
        """From a pixel to the same one in the tile below, which is worth fetching early."""
        return self.steps[0] * self.sizes[1] * self.channels

    def pixel(self, tile: Index, i: Index | int, j: Index | int) -> tuple[Index, Index]:
        """The offset of a tile's pixel, and whether it lies outside the image."""
        (height, width), (down, across) = self.sizes, self.grid
        row = tile // across % down * self.steps[0] + i - self.padding[0]
        column = tile % across * self.steps[1] + j - self.padding[1]
        offset = ((tile // (across * down) * height + row) * width + column) * self.channels
        return offset, row.is_outside(height) | column.is_outside(width)


def _sides(
    filters: tuple[int, ...],
    padding: tuple[int, ...],
    given: tuple[tuple[int, ...], int],
    made: tuple[tuple[int, ...], int],
) -> tuple[_Images, _Images]:
    """`given` and `made` are the sizes and channels that go in and come out."""
    steps = tuple(SIDE + 1 - size for size in filters)
    grid = tuple(map(ceil_div, made[0], steps))
    return _Images(*given, grid, steps, padding), _Images(*made, grid, steps)


def _forward_sides(op: Convolution | ConvolutionBackward) -> tuple[_Images, _Images]:
    axes = op.window.axes
    given = tuple(axis.size for axis in axes), op.x.shape[2]
    made = op.window.output, op.weight.shape[1]
    return _sides(op.window.filter, tuple(axis.padding for axis in axes), given, made)


def _spread(size: int) -> int:
    """An odd number of cache lines, so that the points of a tile fall into different sets."""
    return (ceil_div(size, LINE) | 1) * LINE


class _Workbench:
    """A worker's room for one tile between its two axes, a pixel of zeros and one to discard."""

    def __init__(self, memory: Cursor, pitch: int) -> None:
        self.code, self.pitch = memory.code, pitch
        self.zeros, self.spare, self.half_done = memory, memory + pitch, memory + 2 * pitch
        zero(pitch, self.zeros)

    @staticmethod
    def scratch(name: str, pitch: int) -> Scratch:
        return Scratch(name, (POINTS + 2) * pitch, each="thread")

    def _cell(self, i: Index | int, j: Index | int) -> Cursor:
        return self.half_done + (i * SIDE + j) * self.pitch

    def take_in(
        self,
        images: _Images,
        source: Cursor,
        tile: Index,
        matrices: Sequence[maths.Matrix],
        place: Callable[[Index, Index], Cursor],
        totals: Cursor | None = None,
    ) -> None:
        """A tile to `place(point, channel)`. Its pixels are also added to `totals`."""
        code, (height, width) = self.code, (len(matrix[0]) for matrix in matrices)
        for j in code.range(0, width):
            pixels = (images.pixel(tile, i, j) for i in range(height))
            column = [(source + at).unless(is_outside, self.zeros) for at, is_outside in pixels]
            for channel in code.range(0, images.channels, LANES):
                values = [pixel[channel] for pixel in column]
                for pixel in column[-images.steps[0] :]:
                    pixel.prefetch(channel + images.tile_row_size)
                for i, value in enumerate(maths.to_points(matrices[0], values)):
                    self._cell(i, j)[channel] = value
                if totals:
                    totals[channel] += sum(values[1:], values[0])
        for row in code.range(0, SIDE):
            for channel in code.range(0, images.channels, LANES):
                values = [self._cell(row, j)[channel] for j in range(width)]
                for k, value in enumerate(maths.to_points(matrices[1], values)):
                    place(row * SIDE + k, channel)[0] = value

    def give_out(
        self, images: _Images, points: Cursor, stride: int, tile: Index, out: Cursor, finish: Finish
    ) -> None:
        code, (down, across) = self.code, map(maths.outputs, images.steps)
        for j in code.range(0, SIDE):
            for channel in code.range(0, images.channels, LANES):
                values = [points[(i * SIDE + j) * stride + channel] for i in range(SIDE)]
                for i, value in enumerate(maths.from_points(down, values)):
                    self._cell(i, j)[channel] = value
        for row in code.range(0, images.steps[0]):
            pixels = [images.pixel(tile, row, j) for j in range(images.steps[1])]
            targets = [(out + at).unless(is_outside, self.spare) for at, is_outside in pixels]
            offsets = [at.unless(is_outside, 0) for at, is_outside in pixels]
            for at, width in vectors_of(code, images.channels):
                values = maths.from_points(across, [self._cell(row, j)[at] for j in range(SIDE)])
                for value, target, offset in zip(values, targets, offsets, strict=True):
                    target.narrowed(width)[at] = finish(value, offset, at, width)
                    target.prefetch(at + images.tile_row_size)


def _point(tile: Cursor, stride: int, point: Index, channel: Index) -> Cursor:
    return tile + (point * stride + channel)


def _both_axes(square: list[list[Lanes]], down: Transform, across: Transform) -> Iterator[Lanes]:
    for row in zip(*(down(column) for column in zip(*square, strict=True)), strict=True):
        yield from across(row)


def _convolving(
    op: Convolution | ConvolutionBackward,
    given: _Images,
    made: _Images,
    finish: Callable[[Cursor], Finish],
    **bind: str,
) -> Parts:
    """`finish(extra)` gives each output its last touch."""
    is_turned, (height, width) = isinstance(op, ConvolutionBackward), op.window.filter
    tiles, pitch = op.x.shape[0] * prod(given.grid), max(given.pitch, made.pitch)
    block = round_up(min(_BLOCK, tiles), best_tile(min(_BLOCK, tiles), made.channels)[0])
    product = Product(
        a_rows=((block, given.pitch),),
        a_depth=((given.channels, 1),),
        columns=made.pitch,
        whole_tiles=True,
    )
    panels, stride = replace(product.panels, columns=made.channels), _spread(block * pitch)
    filter_stride = _spread(panels.size)

    def transform(code: Code, packed: Cursor, filters: Cursor) -> None:
        taps = range(height * width)[:: -1 if is_turned else 1]
        down, across = (partial(maths.to_points, maths.taps(size)) for size in (height, width))
        for at in code.range(*code.share(panels.size, LINE), LANES):
            values = [packed[tap * panels.size + at] for tap in taps]
            square = [values[i * width : (i + 1) * width] for i in range(height)]
            for point, value in enumerate(_both_axes(square, down, across)):
                filters[point * filter_stride + at] = value

    def convolve(
        code: Code,
        source: Cursor,
        target: Cursor,
        extra: Cursor,
        filters: Cursor,
        points: Cursor,
        bench: Cursor,
    ) -> None:
        # Each point's product overwrites the inputs of the point before.
        workbench, inputs = _Workbench(bench, pitch), points + stride
        zero((POINTS + 1) * stride, points)
        for first, count in code.blocks(*code.share(tiles), block):
            for i in code.range(0, count):
                place = partial(_point, inputs + i * given.pitch, stride)
                workbench.take_in(given, source, first + i, _INPUTS, place)
            for point in code.range(0, POINTS):
                a, c = inputs + point * stride, points + point * stride
                product(a, filters + point * filter_stride, c, rows=count)
            for i in code.range(0, count):
                own = points + i * made.pitch
                workbench.give_out(made, own, stride, first + i, target, finish(extra))

    yield Scratch("packed", height * width * panels.size + LINE)
    yield Scratch("filters", POINTS * filter_stride)
    yield Scratch("points", (POINTS + 1) * stride, each="thread")
    yield _Workbench.scratch("bench", pitch)
    yield panels.packer("weight", "packed", transposes=is_turned, matrices=height * width)
    yield Kernel(transform)
    yield Kernel(convolve, bind, shares=tiles // (4 * block))


def forward(op: Convolution) -> Parts:
    def finish(bias: Cursor) -> Finish:
        return lambda y, _, channel, width: activated(
            op, y + bias.narrowed(width)[channel] if op.bias else y
        )

    return _convolving(op, *_forward_sides(op), finish, source="x", target="y", extra="bias")


def backward(op: ConvolutionBackward) -> Parts:
    def finish(x: Cursor) -> Finish:
        def gate(dx: Lanes, at: Index, channel: Index | int, width: int) -> Lanes:
            if op.activation:
                x.prefetch(at + channel + inputs.tile_row_size)
            return gated(op, (x + (at + channel)).narrowed(width), dx)

        return gate

    inputs, outputs = _forward_sides(op)
    if op.dweight:
        yield from _weight_gradient(op, inputs, outputs)
    if op.dx:
        padding = tuple(axis.filter - 1 - axis.padding for axis in op.window.axes)
        given, made = ((side.sizes, side.channels) for side in (outputs, inputs))
        sides = _sides(op.window.filter, padding, given, made)
        yield from _convolving(op, *sides, finish, source="dy", target="dx", extra="x")


def _weight_gradient(op: ConvolutionBackward, inputs: _Images, outputs: _Images) -> Parts:
    tiles, pitch = op.x.shape[0] * prod(inputs.grid), max(inputs.pitch, outputs.pitch)
    block = min(_GRADIENT_BLOCK, tiles)
    rows = round_up(inputs.channels, best_tile(inputs.channels, outputs.channels)[0])
    product = Product(
        a_rows=((rows, 1),),
        a_depth=((block, inputs.pitch),),
        columns=outputs.pitch,
        whole_tiles=True,
    )
    x_stride, dy_stride = _spread(block * inputs.pitch), _spread(product.panels.size)
    sums_stride = _spread(round_up(rows, product.tile_rows) * outputs.pitch)
    size = POINTS * sums_stride + outputs.pitch

    def multiply(
        code: Code, x: Cursor, dy: Cursor, partials: Cursor, sides: Cursor, room: Cursor
    ) -> None:
        workbench, dy_points = _Workbench(room, pitch), sides + POINTS * x_stride
        totals, matrices = partials + POINTS * sums_stride, [*map(maths.outputs, outputs.steps)]
        zero(size, partials)
        for first, count in code.blocks(*code.share(tiles), block):
            for i in code.range(0, count):
                x_place = partial(_point, sides + i * inputs.pitch, x_stride)

                def dy_place(point: Index, channel: Index, i: Index = i) -> Cursor:
                    start = dy_points + (point * dy_stride + i * product.panels.width)
                    return product.panels.vector(start, channel)

                workbench.take_in(inputs, x, first + i, _INPUTS, x_place)
                workbench.take_in(
                    outputs, dy, first + i, matrices, dy_place, totals if op.dbias else None
                )
            for point in code.range(0, POINTS):
                a, b = sides + point * x_stride, dy_points + point * dy_stride
                product(a, b, partials + point * sums_stride, adds=True, depth=count)

    def combine(code: Code, partials: Cursor, dweight: Cursor, dbias: Cursor) -> None:
        down, across = (partial(maths.from_points, maths.taps(size)) for size in op.window.filter)
        summed, tap_size = code.stack(POINTS * LANES), inputs.channels * outputs.channels
        for row in code.range(*code.share(inputs.channels)):
            starts = partials + row * outputs.pitch, dweight + row * outputs.channels
            for own, out in along(outputs.channels, *starts):
                for point in code.range(0, POINTS):
                    summed[point * LANES] = total_of(own + point * sums_stride, size)
                square = [
                    [summed[(i * SIDE + j) * LANES] for j in range(SIDE)] for i in range(SIDE)
                ]
                for tap, value in enumerate(_both_axes(square, down, across)):
                    out[tap * tap_size] = value
        if op.dbias:
            with code.when(code.worker.equals(0)):
                for own, out in along(outputs.channels, partials + POINTS * sums_stride, dbias):
                    out[0] = total_of(own, size)

    yield Scratch("partials", size, each="worker")
    yield Scratch("sides", POINTS * (x_stride + dy_stride), each="thread")
    yield _Workbench.scratch("room", pitch)
    yield Kernel(multiply)
    yield Kernel(combine)
