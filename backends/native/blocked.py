"""The product of two dense matrices of any size.

A worker packs a block of B that fills a part of its second-level cache, and takes all its rows
through it. Nothing packed is shared, so there is no barrier and no trip to memory and back.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property

from trainnet.backends.native.kernel import LINE, Scratch, ceil_div, even_block, round_up
from trainnet.backends.native.product import ROW_BLOCK, Product, best_tile
from trainnet.backends.native.vectors import LANES, LONG, Code, Cursor, Index, zero

_DEPTH_BLOCK = 256
_FETCH_AHEAD = 16  # rows of a transposed A
_B_FLOATS = 48 * 1024
_PACKING_ROWS = 24  # packing B takes as long as multiplying it by this many
_READING_COLUMNS = 32  # likewise, fetching A and sharing cache lines of C with a neighbour
_SHARE_ROWS, _SHARE_COLUMNS = 512, 128  # in a cell this large, neither matters much

Span = tuple[Index, Index]  # start and stop


@dataclass(frozen=True, kw_only=True)
class Blocked:
    """C [rows, columns] = A [rows, depth] @ B [depth, columns]; either may lie transposed."""

    rows: int
    depth: int
    columns: int
    a_is_transposed: bool = False
    b_is_transposed: bool = False

    @property
    def _copies_a(self) -> bool:
        return self.a_is_transposed and self.rows > ROW_BLOCK

    @property
    def _packs_b(self) -> bool:
        return self.b_is_transposed or self.columns > best_tile(self.rows, self.columns)[1] * LANES

    @property
    def _a_stride(self) -> int:
        """Of a transposed A. Its copy's is an odd number of lines, to spread it over the cache."""
        return (ceil_div(self._row_block, LINE) | 1) * LINE if self._copies_a else self.rows

    @property
    def _row_block(self) -> int:
        return round_up(min(self.rows, ROW_BLOCK), best_tile(self.rows, self.columns)[0])

    @cached_property
    def _product(self) -> Product:
        depth = even_block(self.depth, _DEPTH_BLOCK)
        return Product(
            a_rows=((self.rows, 1 if self.a_is_transposed else self.depth),),
            a_depth=((depth, self._a_stride if self.a_is_transposed else 1),),
            columns=self.columns,
            b_stride=None if self._packs_b else self.columns,
            streams_b=True,
        )

    @property
    def _column_block(self) -> int:
        panels = self._product.panels
        return min(max(_B_FLOATS // (panels.depth * panels.width), 1), panels.count) * panels.width

    @property
    def scratch(self) -> Scratch:
        a_size = self._a_stride * self._copies_a
        return Scratch("blocks", self._product.depth * (self._column_block + a_size), each="thread")

    def passing_c(self, name: str) -> Scratch:
        """Room for a block of rows of a C that only `finish` reads."""
        assert self._product.depth == self.depth, "one pass must complete them"
        return Scratch(name, self._row_block * self.columns, each="thread")

    @property
    def shares(self) -> int:
        return max(self.rows // _SHARE_ROWS, 1) * max(self.columns // _SHARE_COLUMNS, 1)

    @property
    def slices(self) -> int:
        return self._product.panels.count

    def _cell(self, code: Code) -> tuple[Span, Span]:
        """This worker's rows and columns, in the grid whose largest cell costs least. Workers that
        divide the rows each pack the same B; those that divide the columns each read the same A."""
        tall, wide = self._product.tile_rows, self._product.panels.width
        tiles, panels = ceil_div(self.rows, tall), ceil_div(self.columns, wide)
        grids = code.stack(1, LONG)  # the cost above the count of cells across, so both compare
        grids.set_number(0, 1 << 62)
        for count in code.range(1, code.workers.at_most(panels) + 1):
            rows = ((tiles - 1) // (code.workers // count) + 1) * tall
            columns = ((panels - 1) // count + 1) * wide
            cost = (rows + _PACKING_ROWS) * (columns + _READING_COLUMNS)
            grids.set_number(0, grids.number(0).at_most(cost * (panels + 1) + count))
        across = grids.number(0) % (panels + 1)
        return (
            code.share(self.rows, tall, code.worker // across, code.workers // across),
            code.share(self.columns, wide, code.worker % across, across),
        )

    def __call__(
        self,
        a: Cursor,
        b: Cursor,
        c: Cursor,
        blocks: Cursor,
        *,
        bias: Cursor | None = None,
        depths: Span | None = None,
        b_sums: Cursor | None = None,
        finish: Callable[[Cursor, Index, Index], None] | None = None,
        keeps_c: bool = True,
    ) -> None:
        """A share of C; or with `depths`, a slice of C over that share of the depth.

        `b_sums` gets B's column totals. `finish(values, offset, count)` is called on each stretch
        of C when it is complete, and still in the cache. Without `keeps_c`, `c` is a `passing_c`.
        """
        code, product, panels = a.code, self._product, self._product.panels
        origin = code.index(0)
        if depths:
            rows = origin, code.index(self.rows)
            columns = code.share(self.columns, panels.width, *code.slice)
        else:
            rows, columns = self._cell(code)
        start, stop = depths or (origin, code.index(self.depth))
        is_split = bool(depths) or product.depth < self.depth
        for left, width in code.blocks(*columns, self._column_block):
            span = left // panels.width, (left + width + panels.width - 1) // panels.width
            sums_b = rows[0].equals(0) & (rows[1] > 0)
            if b_sums:
                with code.when(sums_b):
                    zero(width, b_sums + left)
            for level, depth in code.blocks(start, stop, product.depth):
                packed = self._b_block(b, blocks, level, depth, left, width)
                if b_sums:
                    with code.when(sums_b):
                        product.b_layout.sum_columns(packed, depth, span, b_sums)
                for top, count, a_part in self._row_blocks(a, blocks, rows, level, depth):
                    c_part = c + top * self.columns if keeps_c else c
                    product(
                        a_part,
                        packed,
                        c_part,
                        bias=bias,
                        adds=is_split and level > start,
                        rows=count,
                        depth=depth if is_split else None,
                        panels=span,
                    )
                    if finish:
                        with code.when((level + depth).equals(stop)):
                            for row in code.range(0, count):
                                at = row * self.columns + left
                                finish(c_part + at, top * self.columns + at, width)

    def _b_block(
        self, b: Cursor, blocks: Cursor, level: Index, depth: Index, left: Index, width: Index
    ) -> Cursor:
        """Where a block's panels would start, if those to its left were there too."""
        panels = self._product.panels
        if not self._packs_b:
            return b + level * self.columns
        if self.b_is_transposed:
            panels.pack_transposed(
                b + (left * self.depth + level), self.depth, blocks, depth, width
            )
        else:
            panels.pack(b + (level * self.columns + left), self.columns, blocks, depth, width)
        return blocks + left * -panels.depth

    def _row_blocks(
        self, a: Cursor, blocks: Cursor, rows: Span, level: Index, depth: Index
    ) -> Iterator[tuple[Index, Index, Cursor]]:
        code, copied = a.code, blocks + self._product.depth * self._column_block
        for top, count in code.blocks(*rows, self._row_block):
            if not self._copies_a:
                at = level * self.rows + top if self.a_is_transposed else top * self.depth + level
                yield top, count, a + at
                continue
            for step in code.range(0, depth):
                source = a + ((level + step) * self.rows + top)
                for at in code.range(0, count, LANES):
                    source.prefetch(at + _FETCH_AHEAD * self.rows)
                    copied[step * self._a_stride + at] = source[at]
            yield top, count, copied
