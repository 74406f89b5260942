"""The product of two dense matrices of any size.

A worker packs a block of B that fills a part of its second-level cache, and takes all its rows
through it. Nothing packed is shared, so there is no barrier and no trip to memory and back.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property

from trainnet.backends.native.kernel import Scratch, even_block, odd_lines
from trainnet.backends.native.product import ROW_BLOCK, Product, best_tile
from trainnet.backends.native.vectors import LANES, LONG, Code, Cursor, Index, zero
from trainnet.common.arithmetic import ceil_div, round_up

_DEPTH_BLOCK = 256
_PREFETCH_ROWS = 16  # rows of a transposed A
_B_FLOATS = 48 * 1024
_PACKING_ROWS = 24  # packing B takes as long as multiplying it by this many
_READING_COLUMNS = 32  # likewise, fetching A and sharing cache lines of C with a neighbour
# In a partition this large, neither of those costs matters much.
_PARTITION_ROWS = 512
_PARTITION_COLUMNS = 128

Span = tuple[Index, Index]  # start and stop


@dataclass(frozen=True, kw_only=True)
class BlockedProduct:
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
        """Return a transposed A's row stride."""
        return odd_lines(self._row_block) if self._copies_a else self.rows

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
        a_size = self._a_stride if self._copies_a else 0
        return Scratch(
            "blocks", self._product.depth * (self._column_block + a_size), scope="thread"
        )

    def temporary_c(self, name: str) -> Scratch:
        """Return scratch for one block of rows of a C that only the epilogue reads."""
        assert self._product.depth == self.depth, "one pass must complete them"
        return Scratch(name, self._row_block * self.columns, scope="thread")

    @property
    def max_workers(self) -> int:
        return max(self.rows // _PARTITION_ROWS, 1) * max(self.columns // _PARTITION_COLUMNS, 1)

    @property
    def slices(self) -> int:
        return self._product.panels.count

    def _partition(self, code: Code) -> tuple[Span, Span]:
        """Return this worker's rows and columns of C, in the grid whose largest cell costs least.

        Workers that divide the rows each pack the same B. Those that divide the columns each read
        the same A.
        """
        tile_rows = self._product.tile_rows
        panel_width = self._product.panels.width
        tiles = ceil_div(self.rows, tile_rows)
        panels = ceil_div(self.columns, panel_width)
        # One minimum finds both: `best` holds cost * (panels + 1) + the partitions across.
        best = code.stack(1, LONG)
        best.store_index(0, 1 << 62)
        for count in code.range(1, code.workers.at_most(panels) + 1):
            rows = ((tiles - 1) // (code.workers // count) + 1) * tile_rows
            columns = ((panels - 1) // count + 1) * panel_width
            cost = (rows + _PACKING_ROWS) * (columns + _READING_COLUMNS)
            best.store_index(0, best.load_index(0).at_most(cost * (panels + 1) + count))
        across = best.load_index(0) % (panels + 1)
        return (
            code.partition(self.rows, tile_rows, code.worker // across, code.workers // across),
            code.partition(self.columns, panel_width, code.worker % across, across),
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
        epilogue: Callable[[Cursor, Index, Index], None] | None = None,
        keeps_c: bool = True,
    ) -> None:
        """Emit this worker's partition of C. With `depths`, emit its slice over that depth range.

        The loops are column blocks, depth blocks, then row blocks. `b_sums` gets B's column sums.
        `epilogue(values, offset, count)` is called on each row of a block when it is complete, and
        still in the cache. Without `keeps_c`, `c` is a `temporary_c`.
        """
        code = a.code
        product = self._product
        panels = self._product.panels
        origin = code.index(0)
        if depths:
            rows = origin, code.index(self.rows)
            columns = code.partition(self.columns, panels.width, *code.slice)
        else:
            rows, columns = self._partition(code)
        start, stop = depths or (origin, code.index(self.depth))
        is_split = bool(depths) or product.depth < self.depth
        for left, width in code.blocks(*columns, self._column_block):
            span = left // panels.width, (left + width + panels.width - 1) // panels.width
            sums_b = rows[0].equals(0) & (rows[1] > 0)
            if b_sums:
                with code.when(sums_b):
                    zero(width, b_sums + left)
            for k, depth in code.blocks(start, stop, product.depth):
                packed = self._b_block(b, blocks, k, depth, left, width)
                if b_sums:
                    with code.when(sums_b):
                        product.b_layout.sum_columns(packed, depth, span, b_sums)
                for top, count, a_part in self._row_blocks(a, blocks, rows, k, depth):
                    c_part = c + top * self.columns if keeps_c else c
                    product(
                        a_part,
                        packed,
                        c_part,
                        bias=bias,
                        adds=is_split and k > start,
                        rows=count,
                        depth=depth if is_split else None,
                        panels=span,
                    )
                    if epilogue:
                        with code.when((k + depth).equals(stop)):
                            for row in code.range(0, count):
                                at = row * self.columns + left
                                epilogue(c_part + at, top * self.columns + at, width)

    def _b_block(
        self, b: Cursor, blocks: Cursor, k: Index, depth: Index, left: Index, width: Index
    ) -> Cursor:
        """Pack a block of B, and return where panel 0 would lie if all the panels were there."""
        panels = self._product.panels
        if not self._packs_b:
            return b + k * self.columns
        if self.b_is_transposed:
            panels.pack_transposed(b + (left * self.depth + k), self.depth, blocks, depth, width)
        else:
            panels.pack(b + (k * self.columns + left), self.columns, blocks, depth, width)
        return blocks + left * -panels.depth

    def _row_blocks(
        self, a: Cursor, blocks: Cursor, rows: Span, k: Index, depth: Index
    ) -> Iterator[tuple[Index, Index, Cursor]]:
        """Yield (first row, rows, A) for each block of rows. A tall transposed A is copied."""
        code = a.code
        copied = blocks + self._product.depth * self._column_block
        for top, count in code.blocks(*rows, self._row_block):
            if not self._copies_a:
                at = k * self.rows + top if self.a_is_transposed else top * self.depth + k
                yield top, count, a + at
                continue
            for step in code.range(0, depth):
                source = a + ((k + step) * self.rows + top)
                for at in code.range(0, count, LANES):
                    source.prefetch(at + _PREFETCH_ROWS * self.rows)
                    copied[step * self._a_stride + at] = source[at]
            yield top, count, copied
