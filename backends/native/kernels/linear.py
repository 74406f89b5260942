"""Fully connected layers.

With many rows the weights are packed into panels first. With few, the weights' trip from the
cache is the cost, so they are read in place, and the backward pass takes the input's gradient,
their own and their update from one trip.
"""

from trainnet.backends.native.kernel import Kernel, Parts, Pointer, Scratch, round_up, share, zero
from trainnet.backends.native.kernels.partials import column_adder, combining, partial_size
from trainnet.backends.native.kernels.update import stepper
from trainnet.backends.native.product import Product, dot_products
from trainnet.backends.native.vectors import LANES, traced
from trainnet.backends.ops import Linear, LinearBackward

_FEW_ROWS = 48
_NARROW = 64  # columns; this narrow, a matrix is as good as packed
_DOT_ROWS = 3  # weight rows in a tile of dot products


def _multiplying(product: Product, **bind: str) -> Kernel:
    multiply, rows, depth = product.function, product.rows, product.depth
    tile_rows, panels = product.tile_rows, product.panels
    by_rows = rows // tile_rows >= min(panels, 32)

    def kernel(
        worker: int, workers: int, a: Pointer, b: Pointer, c: Pointer, bias: Pointer
    ) -> None:
        first_row, stop_row, first_panel, stop_panel = 0, rows, 0, panels
        if by_rows:
            first_row, stop_row = share(rows, tile_rows, worker, workers)
        else:
            first_panel, stop_panel = share(panels, 1, worker, workers)
        multiply(a, b, c, bias, first_row, stop_row, first_panel, stop_panel, depth)

    return Kernel(kernel, bind)


def forward(op: Linear) -> Parts:
    (rows, inputs), outputs = op.x.shape, op.weight.shape[1]
    product = Product(
        a_rows=((rows, inputs),),
        a_depth=((inputs, 1),),
        columns=outputs,
        packed=rows > _FEW_ROWS and outputs > _NARROW,
        has_bias=bool(op.bias),
    )
    if product.packed:
        yield Scratch("packed", product.packed_size)
        yield product.packer(transposed=False, source="weight", target="packed")
    yield _multiplying(product, a="x", b="packed" if product.packed else "weight", c="y")


def backward(op: LinearBackward) -> Parts:
    (rows, inputs), outputs = op.x.shape, op.weight.shape[1]
    by_dots = bool(op.dx) and rows <= _FEW_ROWS and outputs >= 8 * LANES
    if op.dx and not by_dots:
        product = Product(
            a_rows=((rows, outputs),), a_depth=((outputs, 1),), columns=inputs, packed=True
        )
        yield Scratch("transposed", product.packed_size)
        yield product.packer(transposed=True, source="weight", target="transposed")
        yield _multiplying(product, a="dy", b="transposed", c="dx")
    if op.dweight and rows > _FEW_ROWS and rows >= 2 * inputs:
        yield from _by_batch_rows(op)
    elif op.learns or by_dots:
        yield from _by_weight_rows(op, by_dots)


def _by_batch_rows(op: LinearBackward) -> Parts:
    (rows, inputs), outputs = op.x.shape, op.weight.shape[1]
    chunk, size, has_bias = 128, partial_size(inputs, outputs), bool(op.dbias)
    product = Product(a_rows=((inputs, 1),), a_depth=((chunk, inputs),), columns=outputs, adds=True)
    multiply, panels, add_columns = product.function, product.panels, column_adder(outputs)

    def kernel(worker: int, workers: int, x: Pointer, dy: Pointer, partials: Pointer) -> None:
        sums = partials + worker * size
        zero(size, sums)
        start, stop = share(rows, 1, worker, workers)
        for row in range(start, stop, chunk):
            count, block = min(chunk, stop - row), dy + row * outputs
            multiply(x + row * inputs, block, sums, sums, 0, inputs, 0, panels, count)
            if has_bias:
                add_columns(block, count, sums + inputs * outputs)

    yield Scratch("partials", size, each=True)
    yield Kernel(kernel)
    yield combining(inputs, outputs, has_bias)


def _by_weight_rows(op: LinearBackward, by_dots: bool) -> Parts:
    (rows, inputs), outputs = op.x.shape, op.weight.shape[1]
    learns, updates, has_bias = op.learns, bool(op.update), bool(op.dbias)
    product = Product(
        a_rows=((inputs, 1),),
        a_depth=((rows, inputs),),
        columns=outputs,
        packed=learns and outputs > _NARROW,
    )
    multiply, panels, add_columns = product.function, product.panels, column_adder(outputs)
    # Few rows: a block of weights stays in the first-level cache from its first use to its last.
    block = round_up(6 if rows <= _FEW_ROWS else 96, product.tile_rows)
    block_size = round_up(block * outputs, 16)
    dots = dot_products(rows, outputs, _DOT_ROWS, inputs)
    step = stepper(op.update) if op.update else traced(lambda *_: None)

    def kernel(
        worker: int,
        workers: int,
        x: Pointer,
        dy: Pointer,
        b: Pointer,
        weight: Pointer,
        dx: Pointer,
        dweight: Pointer,
        dbias: Pointer,
        fresh: Pointer,
        controls: Pointer,
        first: Pointer,
        second: Pointer,
        average: Pointer,
    ) -> None:
        start, stop = share(inputs, block if inputs > 16 * block else 1, worker, workers)
        for row in range(start, stop, block):
            count, at = min(block, stop - row), row * outputs
            if by_dots:
                for part in range(row, row + count, _DOT_ROWS):
                    dots(dy, weight + part * outputs, dx + part, min(_DOT_ROWS, row + count - part))
            gradient = fresh + worker * block_size if updates else dweight + at
            if learns:
                multiply(x + row, b, gradient, gradient, 0, count, 0, panels, rows)
            if updates:
                step(
                    count * outputs,
                    controls,
                    controls,
                    weight + at,
                    gradient,
                    first + at,
                    second + at,
                    average + at,
                )
        if has_bias and worker == 0:
            zero(outputs, dbias)
            add_columns(dy, rows, dbias)

    if updates:
        yield Scratch("fresh", block_size, each=True)
    if product.packed:
        yield Scratch("packed", product.packed_size)
        yield product.packer(transposed=False, source="dy", target="packed")
    yield Kernel(kernel, {"b": "packed" if product.packed else "dy"})
