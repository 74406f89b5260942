"""Fully connected layers.

With many rows, each pass is a blocked product. With few, loading the weights is the cost. Each
worker then streams the same rows of the weight in place, forward and backward. One load of them
serves the input's gradient, the weight's gradient and the update.
"""

from trainnet.backends.native.host import processor
from trainnet.backends.native.kernel import LINE, Kernel, Parts, Scratch, even_block
from trainnet.backends.native.kernels.activation import (
    backward_epilogue_in_place,
    forward_epilogue,
    forward_epilogue_in_place,
)
from trainnet.backends.native.kernels.linear_blocked import BlockedProduct
from trainnet.backends.native.kernels.partials import (
    gradient_partials,
    reduction_kernel,
    sum_partials,
)
from trainnet.backends.native.kernels.update import SolverStep
from trainnet.backends.native.product import best_tile, multiply_tile
from trainnet.backends.native.vectors import (
    LANES,
    Code,
    Cursor,
    Index,
    Variable,
    along,
    lane_numbers,
    vectors_of,
    where,
    zero,
)
from trainnet.backends.ops import Linear, LinearBackward
from trainnet.common.arithmetic import round_up

_FEW_ROWS = 24
_STREAMED_ROWS = 24  # of the weight, between two visits to the sums
_DOT_ROWS = 3  # of the weight, in a tile of dot products


def _streams(op: Linear | LinearBackward) -> bool:
    rows, inputs = op.x.shape
    outputs = op.weight.shape[1]
    return rows <= _FEW_ROWS and outputs >= 64 and inputs >= 2 * rows


def forward(op: Linear) -> Parts:
    """Compute y [rows, outputs] = x [rows, inputs] @ weight [inputs, outputs] + bias.

    Unless the weight is streamed, a worker takes a rectangle of y.
    """
    if _streams(op):
        yield from _streamed_forward(op)
        return
    product = BlockedProduct(rows=op.x.shape[0], depth=op.x.shape[1], columns=op.weight.shape[1])

    def kernel(
        code: Code, x: Cursor, weight: Cursor, bias: Cursor, y: Cursor, blocks: Cursor
    ) -> None:
        def epilogue(values: Cursor, _: Index, count: Index) -> None:
            forward_epilogue_in_place(op, count, values)

        product(x, weight, y, blocks, bias=bias, epilogue=epilogue if op.activation else None)

    yield product.scratch
    yield Kernel(kernel, max_workers=product.max_workers)


def _streamed_forward(op: Linear) -> Parts:
    rows, inputs = op.x.shape
    outputs = op.weight.shape[1]
    tile_rows, tile_vectors = best_tile(rows, outputs)
    panel = tile_vectors * LANES
    pitch = round_up(outputs, LANES)

    def multiply(code: Code, x: Cursor, weight: Cursor, partials: Cursor) -> None:
        """Sum a range of the weight's rows into this worker's `partials` [rows, pitch].

        The loops are blocks of the weight's rows, panels of columns, then tiles of x's rows.
        """
        zero(rows * pitch, partials)
        for k, depth in code.blocks(*code.partition(inputs), _STREAMED_ROWS):
            block = weight + k * outputs
            for column, width in code.fixed_blocks(outputs, panel):
                # The tiles go down the columns, so they fetch the next block in its own order.
                ahead = block + (_STREAMED_ROWS * outputs + column * _STREAMED_ROWS)

                def prefetch(step: Index, ahead: Cursor = ahead) -> None:
                    for at in range(0, panel, LINE):
                        ahead.prefetch(step * panel + at)

                for top, height in code.fixed_blocks(rows, tile_rows):
                    starts = [x + ((top + i) * inputs + k) for i in range(height)]
                    steps = ((_STREAMED_ROWS, 1),)
                    tile = multiply_tile(
                        starts, steps, depth, block + column, outputs, width, prefetch
                    )
                    for i, sums in enumerate(tile):
                        for j, value in enumerate(sums):
                            partials[(top + i) * pitch + column + j * LANES] += value

    def reduce(code: Code, partials: Cursor, bias: Cursor, y: Cursor) -> None:
        """Add up the partial sums and the bias. A worker takes a range of y's rows."""
        for row in code.range(*code.partition(rows)):
            for own, shift, out in along(outputs, partials + row * pitch, bias, y + row * outputs):
                total = sum_partials(own, rows * pitch)
                out[0] = forward_epilogue(op, total + shift[0] if op.bias else total)

    yield Scratch("partials", rows * pitch, scope="worker")
    yield Kernel(multiply)
    yield Kernel(reduce)


def backward(op: LinearBackward) -> Parts:
    """Compute dx [rows, inputs] = dy [rows, outputs] @ weight^T, then the weight's gradient.

    Unless the weight is streamed, a worker takes a rectangle of dx.
    """
    if _streams(op):
        yield from _streamed_backward(op)
        return
    rows, inputs = op.x.shape
    outputs = op.weight.shape[1]
    if op.dx:
        product = BlockedProduct(rows=rows, depth=outputs, columns=inputs, b_is_transposed=True)

        def kernel(
            code: Code, x: Cursor, dy: Cursor, weight: Cursor, dx: Cursor, blocks: Cursor
        ) -> None:
            def epilogue(values: Cursor, at: Index, count: Index) -> None:
                backward_epilogue_in_place(op, count, x + at, values)

            product(dy, weight, dx, blocks, epilogue=epilogue if op.activation else None)

        yield Scratch("dx_blocks", product.scratch.size, scope="thread")
        yield Kernel(kernel, {"blocks": "dx_blocks"}, max_workers=product.max_workers)
    if op.learns:
        yield from _weight_gradient(op)


def _weight_gradient(op: LinearBackward) -> Parts:
    """Compute dweight [inputs, outputs] = x^T @ dy, and dbias as dy's column sums."""
    rows, inputs = op.x.shape
    outputs = op.weight.shape[1]
    product = BlockedProduct(rows=inputs, depth=rows, columns=outputs, a_is_transposed=True)
    partial = gradient_partials(inputs, outputs)

    def by_rows(code: Code, x: Cursor, dy: Cursor, partials: Cursor, blocks: Cursor) -> None:
        """Sum a range of the batch's rows into this worker's partial sums, for a long batch."""
        start, stop = code.partition(rows)
        with code.when(start.equals(stop)):
            zero(partial.size, partials)
        sums = partials + inputs * outputs if op.dbias else None
        product(x, dy, partials, blocks, depths=(start, stop), b_sums=sums)

    def by_weights(
        code: Code,
        x: Cursor,
        dy: Cursor,
        dweight: Cursor,
        dbias: Cursor,
        blocks: Cursor,
        controls: Cursor,
        weight: Cursor,
        first: Cursor,
        second: Cursor,
        average: Cursor,
    ) -> None:
        """Compute a rectangle of dweight from all the rows. A fused update is its epilogue."""
        solver = op.update and SolverStep(op.update, controls, weight, first, second, average)

        def epilogue(values: Cursor, start: Index, count: Index) -> None:
            assert solver
            for at, width in vectors_of(code, count):
                solver.apply(start + at, width, values.narrowed(width)[at])

        product(
            x,
            dy,
            dweight,
            blocks,
            b_sums=dbias,
            epilogue=epilogue if solver else None,
            keeps_c=not solver,
        )

    yield product.scratch
    if op.update:
        yield product.temporary_c("dweight")
    if op.dweight and rows >= 4 * max(inputs, 16):
        yield partial
        yield Kernel(by_rows, slices=product.slices)
        yield reduction_kernel(inputs, outputs, bool(op.dbias))
    else:
        yield Kernel(by_weights, max_workers=product.max_workers)


def _streamed_backward(op: LinearBackward) -> Parts:
    """Compute every gradient in one pass over the weight [inputs, outputs].

    A worker takes a range of the weight's rows, six at a time. Their dot products with dy give six
    columns of dx. Their gradient x^T @ dy is then made in registers, and stored or applied. Worker
    0 also takes dbias.
    """
    rows, inputs = op.x.shape
    outputs = op.weight.shape[1]
    tile_vectors = (processor().registers - 4) // (2 * _DOT_ROWS)

    def kernel(
        code: Code,
        x: Cursor,
        dy: Cursor,
        dx: Cursor,
        dweight: Cursor,
        dbias: Cursor,
        controls: Cursor,
        weight: Cursor,
        first: Cursor,
        second: Cursor,
        average: Cursor,
    ) -> None:
        solver = op.update and SolverStep(op.update, controls, weight, first, second, average)

        def weight_rows(top: Index, height: int) -> None:
            if op.dx:
                for part in code.range(top, top + height, _DOT_ROWS):
                    _dot_products(
                        op, dy, weight + part * outputs, dx + part, min(height, _DOT_ROWS)
                    )
            if not op.learns:
                return
            starts = [x + (top + i) for i in range(height)]
            for column, width in code.fixed_blocks(outputs, tile_vectors * LANES):
                tile = multiply_tile(starts, ((rows, inputs),), rows, dy + column, outputs, width)
                for i, sums in enumerate(tile):
                    for lane, gradient in zip(range(0, width, LANES), sums, strict=True):
                        at = (top + i) * outputs + column + lane
                        if lane % LINE == 0:
                            weight.prefetch(at + height * outputs)
                        if solver:
                            solver.apply(at, width - lane, gradient)
                        else:
                            dweight.narrowed(width - lane)[at] = gradient

        height = 2 * _DOT_ROWS
        start, stop = code.partition(inputs, height)
        whole = stop - (stop - start) % height
        for top in code.range(start, whole, height):
            weight_rows(top, height)
        if inputs % height:
            for top in code.range(whole, stop):
                weight_rows(top, 1)
        for row in code.range(0, rows * inputs, inputs):
            backward_epilogue_in_place(op, stop - start, x + (row + start), dx + (row + start))
        if op.dbias:
            with code.when(code.worker.equals(0)):
                for dy_column, sums in along(outputs, dy, dbias):
                    total = Variable(code.lanes(0))
                    for row in code.range(0, rows * outputs, outputs):
                        total.value += dy_column[row]
                    sums[0] = total.value

    yield Kernel(kernel)


def _dot_products(op: LinearBackward, dy: Cursor, weight: Cursor, dx: Cursor, count: int) -> None:
    """Compute `count` columns of dx as dot products of rows, so that nothing is transposed."""
    rows, inputs = op.x.shape
    outputs = op.weight.shape[1]
    code = dy.code
    tile_rows = even_block(rows, (processor().registers - _DOT_ROWS - 1) // _DOT_ROWS)
    for top, height in code.fixed_blocks(rows, tile_rows):
        sums = [[Variable(code.lanes(0)) for _ in range(count)] for _ in range(height)]
        for at, width in vectors_of(code, outputs):
            weights = [weight[j * outputs + at] for j in range(count)]
            for i, row_sums in enumerate(sums):
                value = dy[(top + i) * outputs + at]
                for total, vector in zip(row_sums, weights, strict=True):
                    more = total.value + value * vector
                    if width < LANES:
                        more = where(lane_numbers(code) < width, more, total.value)
                    total.value = more
        for i, row_sums in enumerate(sums):
            for j, total in enumerate(row_sums):
                dx.narrowed(1)[(top + i) * inputs + j] = total.value.reduce_sum()
