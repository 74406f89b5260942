"""Convolution of images with small filters, in a quarter of the multiplies for 3x3.

Tiles of 6x6 inputs go to 36 points, where the convolution is one matrix product over the channels
for each point, and come back as outputs. A worker takes a block of tiles through all three stages
in its own cache. The input's gradient is the same convolution with the filter flipped; the
weight's is the product of both sides' points.

With many channels, the filters' points are too large to pass through the cache for every block. The
stages are then kernels of their own, on the whole batch, and the workers divide up the filters.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from math import prod

from trainnet.backends.native.costs import WINOGRAD_TILE as SIDE
from trainnet.backends.native.kernel import LINE, Kernel, Parts, Scratch, odd_lines
from trainnet.backends.native.kernels import convolution_winograd_maths as maths
from trainnet.backends.native.kernels.activation import backward_epilogue, forward_epilogue
from trainnet.backends.native.kernels.convolution_winograd_tiles import (
    POINTS,
    Epilogue,
    Images,
    TileTransform,
    forward_images,
    tiled_images,
)
from trainnet.backends.native.kernels.partials import sum_partials
from trainnet.backends.native.product import Product, best_tile
from trainnet.backends.native.vectors import (
    LANES,
    Code,
    Cursor,
    Index,
    Lanes,
    along,
    zero,
)
from trainnet.backends.ops import Convolution, ConvolutionBackward
from trainnet.common.arithmetic import round_up

_INPUTS = (maths.SIX.inputs(), maths.SIX.inputs())
_BLOCK = 24  # tiles at a time
_GRADIENT_BLOCK = 48  # they are the depth of the weight's product, which wants more
_LARGE_FILTERS = 192 * 192  # pairs of channels; their points take 5 MiB
_MOST_POINTS = 8  # of a staged batch, for each of the filters'

Transform = Callable[[Sequence[Lanes]], list[Lanes]]


def _point(tile: Cursor, stride: int, point: Index, channel: Index) -> Cursor:
    return tile + (point * stride + channel)


def _both_axes(square: list[list[Lanes]], down: Transform, across: Transform) -> Iterator[Lanes]:
    for row in zip(*(down(column) for column in zip(*square, strict=True)), strict=True):
        yield from across(row)


def _is_staged(in_images: Images, out_images: Images, tiles: int) -> bool:
    """Return whether the filters' points are large, and the whole batch's are not much larger."""
    filters = in_images.channels * out_images.channels
    points = tiles * (in_images.channels + out_images.channels)
    return filters >= _LARGE_FILTERS and points <= _MOST_POINTS * filters


def _multiply_points(product: Product, strides: tuple[int, int, int], **bind: str) -> Kernel:
    """Return a kernel for c = a @ b at each point. A worker takes a range of b's panels."""
    panels = product.panels.count

    def multiply(code: Code, a: Cursor, b: Cursor, c: Cursor) -> None:
        for item in code.range(*code.partition(POINTS * panels)):
            operands = (t + item // panels * by for t, by in zip((a, b, c), strides, strict=True))
            product(*operands, panels=(item % panels, item % panels + 1))

    return Kernel(multiply, bind, max_workers=POINTS)


def _convolution(
    op: Convolution | ConvolutionBackward,
    in_images: Images,
    out_images: Images,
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
    is_staged = _is_staged(in_images, out_images, tiles)
    block = round_up(min(_BLOCK, tiles), best_tile(min(_BLOCK, tiles), out_images.channels)[0])
    if is_staged:
        block = tiles
    product = Product(
        a_rows=((block, in_images.pitch),),
        a_depth=((in_images.channels, 1),),
        columns=out_images.pitch,
        whole_tiles=not is_staged,
        streams_b=is_staged,
    )
    panels = replace(product.panels, columns=out_images.channels)
    stride = odd_lines(block * pitch)
    filter_stride = odd_lines(panels.size)

    def transform_filters(code: Code, packed: Cursor, filters: Cursor) -> None:
        """Transform `packed` [taps, panels] into `filters` [36, panels].

        A worker takes a range of the packed values, with all the taps of each.
        """
        taps = range(height * width)[:: -1 if is_flipped else 1]
        down, across = (partial(maths.to_points, maths.SIX.taps(size)) for size in (height, width))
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
        tile_transform = TileTransform(tile_scratch, pitch)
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

    def to_points(code: Code, source: Cursor, points: Cursor, tile_scratch: Cursor) -> None:
        """If staged, transform a range of the batch's tiles into `points` [36, tiles, pitch]."""
        tile_transform = TileTransform(tile_scratch, pitch)
        for tile in code.range(*code.partition(tiles)):
            place = partial(_point, points + tile * in_images.pitch, stride)
            tile_transform.to_points(in_images, source, tile, _INPUTS, place)

    def from_points(
        code: Code, products: Cursor, target: Cursor, epilogue_input: Cursor, tile_scratch: Cursor
    ) -> None:
        """If staged, transform a range of the tiles back from `products` [36, tiles, pitch]."""
        tile_transform = TileTransform(tile_scratch, pitch)
        for tile in code.range(*code.partition(tiles)):
            own = products + tile * out_images.pitch
            tile_transform.from_points(
                out_images, own, stride, tile, target, epilogue(epilogue_input)
            )

    yield Scratch("packed", height * width * panels.size + LINE)
    yield Scratch("filters", POINTS * filter_stride)
    yield TileTransform.scratch("tile_scratch", pitch)
    yield panels.packer("weight", "packed", transposes=is_flipped, matrices=height * width)
    yield Kernel(transform_filters)
    if is_staged:
        yield from (Scratch(name, POINTS * stride) for name in ("points", "products"))
        yield Kernel(to_points, bind)
        strides = stride, filter_stride, stride
        yield _multiply_points(product, strides, a="points", b="filters", c="products")
        yield Kernel(from_points, bind)
    else:
        yield Scratch("points", (POINTS + 1) * stride, scope="thread")
        yield Kernel(convolve, bind, max_workers=tiles // (4 * block))


def forward(op: Convolution) -> Parts:
    def epilogue(bias: Cursor) -> Epilogue:
        return lambda y, _, channel, width: forward_epilogue(
            op, y + bias.narrowed(width)[channel] if op.bias else y
        )

    return _convolution(
        op, *forward_images(op), epilogue, source="x", target="y", epilogue_input="bias"
    )


def backward(op: ConvolutionBackward) -> Parts:
    def epilogue(x: Cursor) -> Epilogue:
        def apply(dx: Lanes, at: Index, channel: Index | int, width: int) -> Lanes:
            if op.activation:
                x.prefetch(at + channel + inputs.tile_row_size)
            return backward_epilogue(op, (x + (at + channel)).narrowed(width), dx)

        return apply

    inputs, outputs = forward_images(op)
    if op.dweight:
        yield from _weight_gradient(op, inputs, outputs)
    if op.dx:
        padding = tuple(axis.filter - 1 - axis.padding for axis in op.window.axes)
        in_images, out_images = ((side.sizes, side.channels) for side in (outputs, inputs))
        images = tiled_images(op.window.filter, padding, in_images, out_images)
        yield from _convolution(op, *images, epilogue, source="dy", target="dx", epilogue_input="x")


def _weight_gradient(op: ConvolutionBackward, inputs: Images, outputs: Images) -> Parts:
    """Sum x^T @ dy at each point into `sums` [36, inputs, pitch], and transform those.

    Each worker has its own `sums`, for its own tiles, unless the op is staged.
    """
    tiles = op.x.shape[0] * prod(inputs.grid)
    pitch = max(inputs.pitch, outputs.pitch)
    is_staged = _is_staged(inputs, outputs, tiles)
    block = tiles if is_staged else min(_GRADIENT_BLOCK, tiles)
    rows = round_up(inputs.channels, best_tile(inputs.channels, outputs.channels)[0])
    x_pitch = odd_lines(inputs.pitch) if is_staged else inputs.pitch
    product = Product(
        a_rows=((rows, 1),), a_depth=((block, x_pitch),), columns=outputs.pitch, whole_tiles=True
    )
    x_stride = odd_lines(block * x_pitch)
    dy_stride = odd_lines(product.panels.size)
    sums_stride = odd_lines(round_up(rows, product.tile_rows) * outputs.pitch)
    size = POINTS * sums_stride

    def multiply(
        code: Code,
        x: Cursor,
        dy: Cursor,
        sums: Cursor,
        dbias_sums: Cursor,
        x_points: Cursor,
        dy_points: Cursor,
        dweight_tile_scratch: Cursor,
    ) -> None:
        """Take a range of tiles, a block at a time. If staged, only transform them.

        A block of x goes to [36, block, pitch], and its dy to packed panels for each point.
        """
        tile_transform = TileTransform(dweight_tile_scratch, pitch)
        matrices = [*map(maths.SIX.outputs, outputs.steps)]
        zero(outputs.pitch, dbias_sums)
        if not is_staged:
            zero(size, sums)
        for first, count in code.blocks(*code.partition(tiles), block):
            for tile in code.range(first, first + count):
                i = tile if is_staged else tile - first
                x_place = partial(_point, x_points + i * x_pitch, x_stride)

                def dy_place(point: Index, channel: Index, i: Index = i) -> Cursor:
                    start = dy_points + (point * dy_stride + i * product.panels.width)
                    return product.panels.vector(start, channel)

                tile_transform.to_points(inputs, x, tile, _INPUTS, x_place)
                tile_transform.to_points(
                    outputs, dy, tile, matrices, dy_place, dbias_sums if op.dbias else None
                )
            if not is_staged:
                for point in code.range(0, POINTS):
                    a = x_points + point * x_stride
                    b = dy_points + point * dy_stride
                    product(a, b, sums + point * sums_stride, adds=True, depth=count)

    def reduce(
        code: Code, sums: Cursor, dbias_sums: Cursor, dweight: Cursor, dbias: Cursor
    ) -> None:
        """Add up the workers' sums, and transform them into dweight [taps, inputs, outputs].

        A worker takes a range of the input channels. Worker 0 also takes dbias.
        """
        matrices = map(maths.SIX.taps, op.window.filter)
        down, across = (partial(maths.from_points, matrix) for matrix in matrices)
        summed = code.stack(POINTS * LANES)
        tap_size = inputs.channels * outputs.channels
        for row in code.range(*code.partition(inputs.channels)):
            starts = sums + row * outputs.pitch, dweight + row * outputs.channels
            for own, out in along(outputs.channels, *starts):
                for point in code.range(0, POINTS):
                    at = own + point * sums_stride
                    summed[point * LANES] = at[0] if is_staged else sum_partials(at, size)
                square = [
                    [summed[(i * SIDE + j) * LANES] for j in range(SIDE)] for i in range(SIDE)
                ]
                for tap, value in enumerate(_both_axes(square, down, across)):
                    out[tap * tap_size] = value
        if op.dbias:
            with code.when(code.worker.equals(0)):
                for own, out in along(outputs.channels, dbias_sums, dbias):
                    out[0] = sum_partials(own, outputs.pitch)

    yield Scratch("sums", size, scope="op" if is_staged else "worker")
    yield Scratch("dbias_sums", outputs.pitch, scope="worker")
    for name, stride in (("x_points", x_stride), ("dy_points", dy_stride)):
        yield Scratch(name, POINTS * stride, scope="op" if is_staged else "thread")
    yield TileTransform.scratch("dweight_tile_scratch", pitch)
    yield Kernel(multiply)
    if is_staged:
        strides = x_stride, dy_stride, sums_stride
        yield _multiply_points(product, strides, a="x_points", b="dy_points", c="sums")
    yield Kernel(reduce)
