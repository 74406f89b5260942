"""Fully connected layers.

With many rows, each direction is a blocked product. With few, the weights' trip from the cache
is the cost: each worker streams the same weight rows in place, forward and backward, and takes
the input's gradient, their own and their update from one trip.
"""

from collections.abc import Iterator

from trainnet.backends.native.blocked import Blocked
from trainnet.backends.native.host import processor
from trainnet.backends.native.kernel import LINE, Kernel, Parts, Scratch, ceil_div, even_block
from trainnet.backends.native.kernels.activation import activate_in_place, activated, gate_in_place
from trainnet.backends.native.kernels.partials import combining, gradient_partials, total_of
from trainnet.backends.native.kernels.update import Rule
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

_FEW_ROWS = 24
_STREAMED_ROWS = 24  # of the weight, between two visits to the sums
_DOT_ROWS = 3  # of the weight, in a tile of dot products


def _streams(op: Linear | LinearBackward) -> bool:
    (rows, inputs), outputs = op.x.shape, op.weight.shape[1]
    return rows <= _FEW_ROWS and outputs >= 64 and inputs >= 2 * rows


def _pieces(code: Code, total: int, size: int) -> Iterator[tuple[Index, int]]:
    """The (start, size) of each piece of `total`: a loop, then what is left."""
    whole = total - total % size
    if whole:
        for start in code.range(0, whole, size):
            yield start, size
    if total % size:
        yield code.index(whole), total % size


def forward(op: Linear) -> Parts:
    if _streams(op):
        yield from _streamed_forward(op)
        return
    product = Blocked(rows=op.x.shape[0], depth=op.x.shape[1], columns=op.weight.shape[1])

    def kernel(
        code: Code, x: Cursor, weight: Cursor, bias: Cursor, y: Cursor, blocks: Cursor
    ) -> None:
        def finish(values: Cursor, _: Index, count: Index) -> None:
            activate_in_place(op, count, values)

        product(x, weight, y, blocks, bias=bias, finish=finish if op.activation else None)

    yield product.scratch
    yield Kernel(kernel, shares=product.shares)


def _streamed_forward(op: Linear) -> Parts:
    (rows, inputs), outputs = op.x.shape, op.weight.shape[1]
    tall, wide = best_tile(rows, outputs)
    panel, pitch = wide * LANES, ceil_div(outputs, LANES) * LANES

    def multiply(code: Code, x: Cursor, weight: Cursor, partials: Cursor) -> None:
        zero(rows * pitch, partials)
        for level, depth in code.blocks(*code.share(inputs), _STREAMED_ROWS):
            block = weight + level * outputs
            for column, width in _pieces(code, outputs, panel):
                # The tiles go down the columns, so they fetch the next block in its own order.
                ahead = block + (_STREAMED_ROWS * outputs + column * _STREAMED_ROWS)

                def fetch(step: Index, ahead: Cursor = ahead) -> None:
                    for at in range(0, panel, LINE):
                        ahead.prefetch(step * panel + at)

                for top, height in _pieces(code, rows, tall):
                    starts = [x + ((top + i) * inputs + level) for i in range(height)]
                    steps = ((_STREAMED_ROWS, 1),)
                    tile = multiply_tile(
                        starts, steps, depth, block + column, outputs, width, fetch
                    )
                    for i, sums in enumerate(tile):
                        for j, value in enumerate(sums):
                            partials[(top + i) * pitch + column + j * LANES] += value

    def combine(code: Code, partials: Cursor, bias: Cursor, y: Cursor) -> None:
        for row in code.range(*code.share(rows)):
            for own, shift, out in along(outputs, partials + row * pitch, bias, y + row * outputs):
                total = total_of(own, rows * pitch)
                out[0] = activated(op, total + shift[0] if op.bias else total)

    yield Scratch("partials", rows * pitch, each="worker")
    yield Kernel(multiply)
    yield Kernel(combine)


def backward(op: LinearBackward) -> Parts:
    if _streams(op):
        yield from _streamed_backward(op)
        return
    (rows, inputs), outputs = op.x.shape, op.weight.shape[1]
    if op.dx:
        product = Blocked(rows=rows, depth=outputs, columns=inputs, b_is_transposed=True)

        def kernel(
            code: Code, x: Cursor, dy: Cursor, weight: Cursor, dx: Cursor, blocks: Cursor
        ) -> None:
            def finish(values: Cursor, at: Index, count: Index) -> None:
                gate_in_place(op, count, x + at, values)

            product(dy, weight, dx, blocks, finish=finish if op.activation else None)

        yield Scratch("dx_blocks", product.scratch.size, each="thread")
        yield Kernel(kernel, {"blocks": "dx_blocks"}, shares=product.shares)
    if op.learns:
        yield from _weight_gradient(op)


def _weight_gradient(op: LinearBackward) -> Parts:
    (rows, inputs), outputs = op.x.shape, op.weight.shape[1]
    product = Blocked(rows=inputs, depth=rows, columns=outputs, a_is_transposed=True)
    partial = gradient_partials(inputs, outputs)

    def by_rows(code: Code, x: Cursor, dy: Cursor, partials: Cursor, blocks: Cursor) -> None:
        start, stop = code.share(rows)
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
        rule = op.update and Rule(op.update, controls, weight, first, second, average)

        def finish(values: Cursor, start: Index, count: Index) -> None:
            assert rule
            for at, width in vectors_of(code, count):
                rule.apply(start + at, width, values.narrowed(width)[at])

        product(
            x, dy, dweight, blocks, b_sums=dbias, finish=finish if rule else None, keeps_c=not rule
        )

    yield product.scratch
    if op.update:
        yield product.passing_c("dweight")
    if op.dweight and rows >= 4 * max(inputs, 16):
        yield partial
        yield Kernel(by_rows, slices=product.slices)
        yield combining(inputs, outputs, bool(op.dbias))
    else:
        yield Kernel(by_weights, shares=product.shares)


def _streamed_backward(op: LinearBackward) -> Parts:
    (rows, inputs), outputs = op.x.shape, op.weight.shape[1]
    wide = (processor().registers - 4) // (2 * _DOT_ROWS)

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
        rule = op.update and Rule(op.update, controls, weight, first, second, average)

        def visit(top: Index, height: int) -> None:
            if op.dx:
                for part in code.range(top, top + height, _DOT_ROWS):
                    _dot_products(
                        op, dy, weight + part * outputs, dx + part, min(height, _DOT_ROWS)
                    )
            if not op.learns:
                return
            starts = [x + (top + i) for i in range(height)]
            for column, width in _pieces(code, outputs, wide * LANES):
                tile = multiply_tile(starts, ((rows, inputs),), rows, dy + column, outputs, width)
                for i, sums in enumerate(tile):
                    for lane, gradient in zip(range(0, width, LANES), sums, strict=True):
                        at = (top + i) * outputs + column + lane
                        if lane % LINE == 0:
                            weight.prefetch(at + height * outputs)
                        if rule:
                            rule.apply(at, width - lane, gradient)
                        else:
                            dweight.narrowed(width - lane)[at] = gradient

        height = 2 * _DOT_ROWS
        start, stop = code.share(inputs, height)
        whole = stop - (stop - start) % height
        for top in code.range(start, whole, height):
            visit(top, height)
        if inputs % height:
            for top in code.range(whole, stop):
                visit(top, 1)
        for row in code.range(0, rows * inputs, inputs):
            gate_in_place(op, stop - start, x + (row + start), dx + (row + start))
        if op.dbias:
            with code.when(code.worker.equals(0)):
                for given, sums in along(outputs, dy, dbias):
                    total = Variable(code.lanes(0))
                    for row in code.range(0, rows * outputs, outputs):
                        total.value += given[row]
                    sums[0] = total.value

    yield Kernel(kernel)


def _dot_products(op: LinearBackward, dy: Cursor, weight: Cursor, dx: Cursor, count: int) -> None:
    """`count` columns of dx, each value the dot product of two rows: nothing is transposed."""
    (rows, inputs), outputs, code = op.x.shape, op.weight.shape[1], dy.code
    tall = even_block(rows, (processor().registers - _DOT_ROWS - 1) // _DOT_ROWS)
    for top, height in _pieces(code, rows, tall):
        sums = [[Variable(code.lanes(0)) for _ in range(count)] for _ in range(height)]
        for at, width in vectors_of(code, outputs):
            weights = [weight[j * outputs + at] for j in range(count)]
            for i, row_sums in enumerate(sums):
                value = dy[(top + i) * outputs + at]
                for total, vector in zip(row_sums, weights, strict=True):
                    more = total.value + value * vector
                    is_whole = width == LANES
                    total.value = (
                        more if is_whole else where(lane_numbers(code) < width, more, total.value)
                    )
        for i, row_sums in enumerate(sums):
            for j, total in enumerate(row_sums):
                dx.narrowed(1)[(top + i) * inputs + j] = total.value.total()
