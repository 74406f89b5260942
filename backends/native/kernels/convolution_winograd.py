"""Convolution of images with small filters, in a quarter of the multiplies for 3x3.

Tiles of 6x6 inputs go to 36 points, where the convolution is one matrix product over the channels
for each point, and come back as outputs. A worker takes a block of tiles through all three stages
in its own cache. The input's gradient is the same convolution with the filter flipped; the
weight's is the product of both sides' points.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from math import prod

from trainnet.backends.native.costs import WINOGRAD_TILE as SIDE
from trainnet.backends.native.kernel import LINE, Kernel, Parts, Scratch, ceil_div, round_up
from trainnet.backends.native.kernels import convolution_winograd_maths as maths
from trainnet.backends.native.kernels.activation import backward_epilogue, forward_epilogue
from trainnet.backends.native.kernels.partials import sum_partials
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
Epilogue = Callable[[Lanes, Index, Index | int, int], Lanes]  # value, offset, channel, width


@dataclass(frozen=True)
class _Images:
    """A convolution's input or output, [samples, *sizes, channels], under a grid of tiles."""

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
        """The distance from a pixel to the same one in the tile below, for prefetching."""
        return self.steps[0] * self.sizes[1] * self.channels

    def pixel(self, tile: Index, i: Index | int, j: Index | int) -> tuple[Index, Index]:
        """Return the offset of a tile's pixel, and whether it lies outside the image."""
        height, width = self.sizes
        down, across = self.grid
        row = tile // across % down * self.steps[0] + i - self.padding[0]
        column = tile % across * self.steps[1] + j - self.padding[1]
        offset = ((tile // (across * down) * height + row) * width + column) * self.channels
        return offset, row.is_outside(height) | column.is_outside(width)


def _tiled_images(
    filters: tuple[int, ...],
    padding: tuple[int, ...],
    in_images: tuple[tuple[int, ...], int],
    out_images: tuple[tuple[int, ...], int],
) -> tuple[_Images, _Images]:
    """Lay one grid of tiles over an input and an output, each given as (sizes, channels)."""
    steps = tuple(SIDE + 1 - size for size in filters)
    grid = tuple(map(ceil_div, out_images[0], steps))
    return _Images(*in_images, grid, steps, padding), _Images(*out_images, grid, steps)


def _forward_images(op: Convolution | ConvolutionBackward) -> tuple[_Images, _Images]:
    axes = op.window.axes
    in_images = tuple(axis.size for axis in axes), op.x.shape[2]
    out_images = op.window.output, op.weight.shape[1]
    return _tiled_images(
        op.window.filter, tuple(axis.padding for axis in axes), in_images, out_images
    )


def _odd_lines(size: int) -> int:
    """Round up to an odd number of cache lines, so that a tile's points fall in different sets."""
    return (ceil_div(size, LINE) | 1) * LINE


class _TileTransform:
    """Winograd's transform of one tile, down its columns and then along its rows.

    The scratch is [2 + 36, pitch]: a pixel of zeros to read outside the image, a pixel that takes
    the writes outside it, and the tile between the two passes.
    """

    def __init__(self, memory: Cursor, pitch: int) -> None:
        self.code = memory.code
        self.pitch = pitch
        self.zeros = memory
        self.discard = memory + pitch
        self.intermediate = memory + 2 * pitch
        zero(pitch, self.zeros)

    @staticmethod
    def scratch(name: str, pitch: int) -> Scratch:
        return Scratch(name, (POINTS + 2) * pitch, scope="thread")

    def _cell(self, i: Index | int, j: Index | int) -> Cursor:
        return self.intermediate + (i * SIDE + j) * self.pitch

    def to_points(
        self,
        images: _Images,
        source: Cursor,
        tile: Index,
        matrices: Sequence[maths.Matrix],
        place: Callable[[Index, Index], Cursor],
        totals: Cursor | None = None,
    ) -> None:
        """Transform a tile into `place(point, channel)`, and add its pixels to `totals`."""
        code = self.code
        height, width = (len(matrix[0]) for matrix in matrices)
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

    def from_points(
        self,
        images: _Images,
        points: Cursor,
        stride: int,
        tile: Index,
        out: Cursor,
        epilogue: Epilogue,
    ) -> None:
        """Transform 36 points that lie `stride` apart into a tile of `out`, with the epilogue."""
        code = self.code
        down, across = map(maths.outputs, images.steps)
        for j in code.range(0, SIDE):
            for channel in code.range(0, images.channels, LANES):
                values = [points[(i * SIDE + j) * stride + channel] for i in range(SIDE)]
                for i, value in enumerate(maths.from_points(down, values)):
                    self._cell(i, j)[channel] = value
        for row in code.range(0, images.steps[0]):
            pixels = [images.pixel(tile, row, j) for j in range(images.steps[1])]
            targets = [(out + at).unless(is_outside, self.discard) for at, is_outside in pixels]
            offsets = [at.unless(is_outside, 0) for at, is_outside in pixels]
            for at, width in vectors_of(code, images.channels):
                values = maths.from_points(across, [self._cell(row, j)[at] for j in range(SIDE)])
                for value, target, offset in zip(values, targets, offsets, strict=True):
                    target.narrowed(width)[at] = epilogue(value, offset, at, width)
                    target.prefetch(at + images.tile_row_size)


def _point(tile: Cursor, stride: int, point: Index, channel: Index) -> Cursor:
    return tile + (point * stride + channel)


def _both_axes(square: list[list[Lanes]], down: Transform, across: Transform) -> Iterator[Lanes]:
    for row in zip(*(down(column) for column in zip(*square, strict=True)), strict=True):
        yield from across(row)


def _convolution(
    op: Convolution | ConvolutionBackward,
    in_images: _Images,
    out_images: _Images,
    epilogue: Callable[[Cursor], Epilogue],
    **bind: str,
) -> Parts:
    """Convolve in three kernels: pack the weight, transform the filters, then do the tiles.

    `epilogue(epilogue_input)` returns the function that is applied to each output vector.
    """
    is_flipped = isinstance(op, ConvolutionBackward)
    height, width = op.window.filter
    tiles = op.x.shape[0] * prod(in_images.grid)
    pitch = max(in_images.pitch, out_images.pitch)
    block = round_up(min(_BLOCK, tiles), best_tile(min(_BLOCK, tiles), out_images.channels)[0])
    product = Product(
        a_rows=((block, in_images.pitch),),
        a_depth=((in_images.channels, 1),),
        columns=out_images.pitch,
        whole_tiles=True,
    )
    panels = replace(product.panels, columns=out_images.channels)
    stride = _odd_lines(block * pitch)
    filter_stride = _odd_lines(panels.size)

    def transform_filters(code: Code, packed: Cursor, filters: Cursor) -> None:
        """Transform `packed` [taps, panels] into `filters` [36, panels].

        A worker takes a range of the packed values, with all the taps of each.
        """
        taps = range(height * width)[:: -1 if is_flipped else 1]
        down, across = (partial(maths.to_points, maths.taps(size)) for size in (height, width))
        for at in code.range(*code.partition(panels.size, LINE), LANES):
            values = [packed[tap * panels.size + at] for tap in taps]
            square = [values[i * width : (i + 1) * width] for i in range(height)]
            for point, value in enumerate(_both_axes(square, down, across)):
                filters[point * filter_stride + at] = value

    def convolve(
        code: Code,
        source: Cursor,
        target: Cursor,
        epilogue_input: Cursor,
        filters: Cursor,
        points: Cursor,
        tile_scratch: Cursor,
    ) -> None:
        """Convolve a range of the batch's tiles, a block at a time.

        A block goes to `points` [36, block, pitch]. Each point's [block, channels] is then
        multiplied by its filter matrix, and the results are transformed back, tile by tile.
        """
        # Each point's product overwrites the inputs of the point before.
        tile_transform = _TileTransform(tile_scratch, pitch)
        input_points = points + stride
        zero((POINTS + 1) * stride, points)
        for first, count in code.blocks(*code.partition(tiles), block):
            for i in code.range(0, count):
                place = partial(_point, input_points + i * in_images.pitch, stride)
                tile_transform.to_points(in_images, source, first + i, _INPUTS, place)
            for point in code.range(0, POINTS):
                a = input_points + point * stride
                c = points + point * stride
                product(a, filters + point * filter_stride, c, rows=count)
            for i in code.range(0, count):
                own = points + i * out_images.pitch
                tile_transform.from_points(
                    out_images, own, stride, first + i, target, epilogue(epilogue_input)
                )

    yield Scratch("packed", height * width * panels.size + LINE)
    yield Scratch("filters", POINTS * filter_stride)
    yield Scratch("points", (POINTS + 1) * stride, scope="thread")
    yield _TileTransform.scratch("tile_scratch", pitch)
    yield panels.packer("weight", "packed", transposes=is_flipped, matrices=height * width)
    yield Kernel(transform_filters)
    yield Kernel(convolve, bind, max_workers=tiles // (4 * block))


def forward(op: Convolution) -> Parts:
    def epilogue(bias: Cursor) -> Epilogue:
        return lambda y, _, channel, width: forward_epilogue(
            op, y + bias.narrowed(width)[channel] if op.bias else y
        )

    return _convolution(
        op, *_forward_images(op), epilogue, source="x", target="y", epilogue_input="bias"
    )


def backward(op: ConvolutionBackward) -> Parts:
    def epilogue(x: Cursor) -> Epilogue:
        def apply(dx: Lanes, at: Index, channel: Index | int, width: int) -> Lanes:
            if op.activation:
                x.prefetch(at + channel + inputs.tile_row_size)
            return backward_epilogue(op, (x + (at + channel)).narrowed(width), dx)

        return apply

    inputs, outputs = _forward_images(op)
    if op.dweight:
        yield from _weight_gradient(op, inputs, outputs)
    if op.dx:
        padding = tuple(axis.filter - 1 - axis.padding for axis in op.window.axes)
        in_images, out_images = ((side.sizes, side.channels) for side in (outputs, inputs))
        images = _tiled_images(op.window.filter, padding, in_images, out_images)
        yield from _convolution(op, *images, epilogue, source="dy", target="dx", epilogue_input="x")


def _weight_gradient(op: ConvolutionBackward, inputs: _Images, outputs: _Images) -> Parts:
    tiles = op.x.shape[0] * prod(inputs.grid)
    pitch = max(inputs.pitch, outputs.pitch)
    block = min(_GRADIENT_BLOCK, tiles)
    rows = round_up(inputs.channels, best_tile(inputs.channels, outputs.channels)[0])
    product = Product(
        a_rows=((rows, 1),),
        a_depth=((block, inputs.pitch),),
        columns=outputs.pitch,
        whole_tiles=True,
    )
    x_stride = _odd_lines(block * inputs.pitch)
    dy_stride = _odd_lines(product.panels.size)
    sums_stride = _odd_lines(round_up(rows, product.tile_rows) * outputs.pitch)
    size = POINTS * sums_stride + outputs.pitch

    def multiply(
        code: Code,
        x: Cursor,
        dy: Cursor,
        partials: Cursor,
        both_points: Cursor,
        dweight_tile_scratch: Cursor,
    ) -> None:
        """Sum the weight's gradient at each point, over a range of tiles.

        A block of x goes to [36, block, pitch], and its dy to packed panels for each point. Each
        point then adds x^T @ dy to `partials`, which is [36, inputs, pitch], then dbias.
        """
        tile_transform = _TileTransform(dweight_tile_scratch, pitch)
        dy_points = both_points + POINTS * x_stride
        totals = partials + POINTS * sums_stride
        matrices = [*map(maths.outputs, outputs.steps)]
        zero(size, partials)
        for first, count in code.blocks(*code.partition(tiles), block):
            for i in code.range(0, count):
                x_place = partial(_point, both_points + i * inputs.pitch, x_stride)

                def dy_place(point: Index, channel: Index, i: Index = i) -> Cursor:
                    start = dy_points + (point * dy_stride + i * product.panels.width)
                    return product.panels.vector(start, channel)

                tile_transform.to_points(inputs, x, first + i, _INPUTS, x_place)
                tile_transform.to_points(
                    outputs, dy, first + i, matrices, dy_place, totals if op.dbias else None
                )
            for point in code.range(0, POINTS):
                a = both_points + point * x_stride
                b = dy_points + point * dy_stride
                product(a, b, partials + point * sums_stride, adds=True, depth=count)

    def reduce(code: Code, partials: Cursor, dweight: Cursor, dbias: Cursor) -> None:
        """Add up the partial sums, and transform them into dweight [taps, inputs, outputs].

        A worker takes a range of the input channels. Worker 0 also takes dbias.
        """
        down, across = (partial(maths.from_points, maths.taps(size)) for size in op.window.filter)
        summed = code.stack(POINTS * LANES)
        tap_size = inputs.channels * outputs.channels
        for row in code.range(*code.partition(inputs.channels)):
            starts = partials + row * outputs.pitch, dweight + row * outputs.channels
            for own, out in along(outputs.channels, *starts):
                for point in code.range(0, POINTS):
                    summed[point * LANES] = sum_partials(own + point * sums_stride, size)
                square = [
                    [summed[(i * SIDE + j) * LANES] for j in range(SIDE)] for i in range(SIDE)
                ]
                for tap, value in enumerate(_both_axes(square, down, across)):
                    out[tap * tap_size] = value
        if op.dbias:
            with code.when(code.worker.equals(0)):
                for own, out in along(outputs.channels, partials + POINTS * sums_stride, dbias):
                    out[0] = sum_partials(own, size)

    yield Scratch("partials", size, scope="worker")
    yield Scratch("both_points", POINTS * (x_stride + dy_stride), scope="thread")
    yield _TileTransform.scratch("dweight_tile_scratch", pitch)
    yield Kernel(multiply)
    yield Kernel(reduce)
