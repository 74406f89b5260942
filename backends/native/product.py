"""The matrix product under every linear, convolution and recurrent kernel.

A tile of C stays in registers while the depth goes by: each step broadcasts one value of A per
row and loads a few vectors of B. A is addressed by strides alone, so a convolution reads its
windows in place, and a transposed A costs nothing.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from math import prod
from typing import TypeVar

from trainnet.backends.native.host import processor
from trainnet.backends.native.kernel import LINE, even_block
from trainnet.backends.native.packing import Panels
from trainnet.backends.native.vectors import (
    INT,
    LANES,
    Code,
    Cursor,
    Index,
    Lanes,
    Variable,
    lane_numbers,
    where,
    zero,
)
from trainnet.common.arithmetic import ceil_div, round_up

Axes = tuple[tuple[int, int], ...]  # (size, stride), outermost first
Number = TypeVar("Number", Index, Lanes, int)

ROW_BLOCK = 96  # rows of A that stay in the second-level cache while B's panels go by
_PANEL_FLOATS = 6 * 1024  # the part of a panel that stays in the first-level cache
_PREFETCH_ROWS = 8  # rows of a streamed B
_CHAINS = 8  # independent sums that hide a multiply's latency


def merged(axes: Axes) -> Axes:
    """Return axes that give the same addresses, and are as few as possible."""
    kept: list[tuple[int, int]] = []
    for size, stride in (axis for axis in axes if axis[0] > 1):
        if kept and kept[-1][1] == size * stride:
            size *= kept.pop()[0]
        kept.append((size, stride))
    return tuple(kept) or ((1, 0),)


def extent(axes: Axes) -> int:
    """Return the number of elements along all of the axes."""
    return prod(size for size, _ in axes)


def offset_of(number: Number, axes: Axes) -> Number:
    """Return the offset of the element with this row-major number."""
    (_, outer_stride), *inner = merged(axes)
    offset = number * 0
    for size, stride in reversed(inner):
        rest = number // size
        offset = offset + (number - rest * size) * stride
        number = rest
    return offset + number * outer_stride


def best_tile(rows: int, columns: int) -> tuple[int, int]:
    """Return the (rows, vectors) of the fastest tile, at two multiplies or loads a cycle."""
    registers = processor().registers
    vectors = ceil_div(columns, LANES)

    def cycles(tile: tuple[int, int]) -> tuple[float, int]:
        height, tile_vectors = tile
        widths = [min(tile_vectors, vectors - first) for first in range(0, vectors, tile_vectors)]
        step = sum(max(height * width + 1, 1.3 * (height + width), 9) for width in widths)
        return step * ceil_div(rows, height), -tile_vectors

    tiles = [
        (height, tile_vectors)
        for tile_vectors in range(1, min(vectors, 4) + 1)
        for height in range(1, min((registers - tile_vectors - 1) // tile_vectors, 10) + 1)
    ]
    return min(tiles, key=cycles)


def multiply_tile(
    starts: list[Cursor],
    a_depth: Axes,
    steps: Index | int,
    b: Cursor,
    b_stride: int,
    width: int,
    at_each_k: Callable[[Index], None] | None = None,
) -> list[list[Lanes]]:
    """Multiply the rows of A at `starts` by `width` columns of B, in registers.

    The result is a list of vectors for each row. `steps` counts along the outermost depth axis.
    """
    code = b.code
    lanes = range(0, width, LANES)
    sums = [[Variable(code.lanes(0)) for _ in lanes] for _ in starts]
    for a_offset, k in _walk(code, merged(a_depth), steps):
        b_row = b + k * b_stride
        loaded = [b_row[at] for at in lanes]
        if at_each_k:
            at_each_k(k)
        for start, row_sums in zip(starts, sums, strict=True):
            value = start.broadcast(a_offset)
            for total, vector in zip(row_sums, loaded, strict=True):
                total.value += value * vector
    return [[total.value for total in row_sums] for row_sums in sums]


def _walk(code: Code, axes: Axes, steps: Index | int) -> Iterator[tuple[Index, Index]]:
    """Yield (offset in A, depth index k), unrolled twice. With more, LLVM spills registers."""
    stride = axes[0][1]
    inner = axes[1:]
    if not inner:
        for step in code.range(0, steps - 1, 2):
            yield step * stride, step
            yield (step + 1) * stride, step + 1
        if isinstance(steps, Index) or steps % 2:
            with code.when(steps % 2 > 0):
                yield code.index((steps - 1) * stride), code.index(steps - 1)
    else:
        for step in code.range(0, steps):
            for offset, k in _walk(code, inner, inner[0][0]):
                yield step * stride + offset, step * extent(inner) + k


@dataclass(frozen=True, kw_only=True)
class Product:
    """C[row, column] = bias[column] + the sum over depth of A[row, depth] * B[depth, column]."""

    a_rows: Axes
    a_depth: Axes
    columns: int
    c_rows: Axes | None = None  # default: dense. When adding, they may overlap
    b_stride: int | None = None  # from one row of B to the next; default: B lies in `panels`
    whole_tiles: bool = False  # A and C have room to round the rows up to whole tiles
    has_few_rows: bool = False  # so that shorter tiles for the last of them are worth their code
    streams_b: bool = False  # from the second-level cache, so that a tile takes the whole depth

    @property
    def rows(self) -> int:
        return extent(self.a_rows)

    @property
    def depth(self) -> int:
        return extent(self.a_depth)

    @cached_property
    def tile_rows(self) -> int:
        return best_tile(self.rows, self.columns)[0]

    @cached_property
    def panels(self) -> Panels:
        return Panels(self.depth, self.columns, best_tile(self.rows, self.columns)[1] * LANES)

    @property
    def b_layout(self) -> Panels:
        """Return the layout in which B is given. With `b_stride`, B is at most one panel wide."""
        return Panels(self.depth, self.columns, self.b_stride) if self.b_stride else self.panels

    def __call__(
        self,
        a: Cursor,
        b: Cursor,
        c: Cursor,
        *,
        bias: Cursor | None = None,
        adds: Index | bool = False,
        rows: Index | None = None,
        depth: Index | None = None,
        panels: tuple[Index, Index] | None = None,
    ) -> None:
        """Emit the product. The loops are row blocks, depth blocks, panels of B, then tiles.

        With `adds`, the product is added to C instead of the bias. `rows` may stop short. So may
        `depth`, at a whole step of its outermost axis. `panels` is a (start, stop) range of them.
        """
        code = a.code
        panel = self.panels.width
        (outer_extent, outer_stride), *inner = merged(self.a_depth)
        inner_depth = extent(tuple(inner))
        b_stride = self.b_stride or panel
        depth_block = even_block(outer_extent, max(_PANEL_FLOATS // panel, 192) // inner_depth)
        outer = outer_extent if depth is None else depth // inner_depth
        is_split = depth_block < outer_extent and not self.streams_b
        zeros = code.stack(panel)
        discard_row = code.stack(panel)
        if not bias and adds is not True:
            zero(panel, zeros)

        def tiles(number: Index, width: int, k: Index | int, steps: Index | int) -> None:
            column = number * panel
            b_panel = b + column * (1 if self.b_stride else self.depth)
            b_part = b_panel + k * inner_depth * b_stride
            a_part = a + k * outer_stride
            accumulates = adds
            if isinstance(k, Index) and adds is not True:
                accumulates = k > 0 if adds is False else adds | (k > 0)
            first_base = bias + column if bias else zeros

            def prefetch(row: Cursor) -> None:
                for at in range(0, width if self.streams_b else 0, LINE):
                    row.prefetch(at)

            def prefetch_b(k: Index) -> None:
                prefetch(b_part + (k + _PREFETCH_ROWS) * b_stride)

            for tile in self._tiles_down(count):
                a_offsets, c_offsets = zip(*map(offsets, tile), strict=True)
                targets = [c + column + offset for offset in c_offsets]
                if not self.whole_tiles:
                    pairs = zip(targets, tile, strict=True)
                    targets = [at.unless(i > count - 1, discard_row) for at, i in pairs]
                starts = [a_part + offset for offset in a_offsets]
                for target in targets:
                    prefetch(target)
                sums = multiply_tile(
                    starts, self.a_depth, steps, b_part, b_stride, width, prefetch_b
                )
                for row_sums, target in zip(sums, targets, strict=True):
                    base: Cursor | None = None
                    if isinstance(accumulates, Index):
                        base = first_base.unless(accumulates, target)
                    elif accumulates:
                        base = target
                    elif bias:
                        base = first_base
                    _store(row_sums, target, width, base)

        block = round_up(min(ROW_BLOCK, self.rows), self.tile_rows)
        for first, count in code.blocks(0, rows or self.rows, block):
            offsets = self._offsets(first, count, block)
            for k, steps in code.blocks(0, outer, depth_block) if is_split else [(0, outer)]:
                for number, width in self.panels.each(code, panels):
                    tiles(number, width, k, steps)

    def _tiles_down(self, count: Index) -> Iterator[list[Index]]:
        """Yield the rows of each tile. Short tiles take the last rows if that wastes fewer."""
        height = self.tile_rows
        short_height = ceil_div(_CHAINS * LANES, self.panels.width)
        most_in_short = (height - 1) // short_height * short_height if self.has_few_rows else 0
        for row in count.code.range(0, count - most_in_short, height):
            yield [row + i for i in range(height)]
        if most_in_short:
            start = (count + (height - 1 - most_in_short)) // height * height
            for row in count.code.range(start, count, short_height):
                yield [row + i for i in range(short_height)]

    def _offsets(self, first: Index, count: Index, block: int) -> Callable[[Index], list[Index]]:
        """Return a function from a block's row to its offsets in A and in C.

        Rows that span several axes, such as a convolution's windows, are looked up in a table.
        """
        code = first.code
        both = [self.a_rows, self.c_rows or ((self.rows, self.columns),)]
        if all(len(merged(axes)) == 1 for axes in both):
            return lambda i: [
                offset_of(first + (i if self.whole_tiles else i.at_most(count - 1)), axes)
                for axes in both
            ]
        tables = [code.stack(round_up(block, LANES), INT) for _ in both]
        for lane in code.range(0, (count + self.tile_rows).at_most(block), LANES):
            numbers = lane_numbers(code) + lane
            numbers = where(numbers < count, numbers, count - 1) + first
            for table, axes in zip(tables, both, strict=True):
                table[lane] = offset_of(numbers, axes)
        return lambda i: [table.load_index(i) for table in tables]


def _store(sums: list[Lanes], target: Cursor, width: int, base: Cursor | None) -> None:
    for at, value in zip(range(0, width, LANES), sums, strict=True):
        target.narrowed(width - at)[at] = value + base.narrowed(width - at)[at] if base else value
