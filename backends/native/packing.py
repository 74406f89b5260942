"""A matrix as panels of a few vectors' width, so that a product reads it in one unbroken stream."""

from collections.abc import Iterator
from dataclasses import dataclass

from trainnet.backends.native.kernel import Kernel
from trainnet.backends.native.vectors import (
    LANES,
    Code,
    Cursor,
    Index,
    Variable,
    lane_numbers,
    transposed,
    where,
)
from trainnet.common.arithmetic import ceil_div

_ROWS_AT_ONCE = 8  # of the source: few enough for the prefetcher to follow


@dataclass(frozen=True)
class Panels:
    """The layout of a [depth, columns] matrix as [count, depth, width].

    The last vector of each row is padded with zeros.
    """

    depth: int
    columns: int
    width: int

    @property
    def count(self) -> int:
        return ceil_div(self.columns, self.width)

    @property
    def size(self) -> int:
        return self.count * self.depth * self.width

    def vector(self, target: Cursor, column: Index) -> Cursor:
        return target + (column // self.width * (self.depth * self.width) + column % self.width)

    def pack(
        self, source: Cursor, stride: int, target: Cursor, depth: Index | int, columns: Index | int
    ) -> None:
        """Pack a source of [depth, columns], whose rows lie `stride` apart."""
        code = source.code
        for top, rows in code.blocks(0, depth, _ROWS_AT_ONCE):
            for column in code.range(0, columns, LANES):
                is_real = lane_numbers(code) < columns - column
                to = self.vector(target, column)
                for k in code.range(top, top + rows):
                    source.prefetch((k + _ROWS_AT_ONCE) * stride + column)
                    to[k * self.width] = where(is_real, source[k * stride + column], 0)

    def pack_transposed(
        self, source: Cursor, stride: int, target: Cursor, depth: Index | int, columns: Index | int
    ) -> None:
        """Pack a source of [columns, depth], by transposing squares of it in registers."""
        code = source.code
        discard = code.stack(LANES)
        for column, count in code.blocks(0, columns, LANES):
            rows = [source + (column + i).at_most(columns - 1) * stride for i in range(LANES)]
            is_real = lane_numbers(code) < count
            to = self.vector(target, column)
            for top in code.range(0, depth, LANES):
                for i, vector in enumerate(transposed([row[top] for row in rows])):
                    k = (to + (top + i) * self.width).unless(top + i > depth - 1, discard)
                    k[0] = where(is_real, vector, 0)

    def sum_columns(
        self, packed: Cursor, depth: Index, span: tuple[Index, Index] | None, sums: Cursor
    ) -> None:
        """Add each column's sum to `sums`, for a `span` of panels or for all."""
        code = packed.code
        for number, width in self.each(code, span):
            panel = packed + number * (self.depth * self.width)
            lanes = range(0, width, LANES)
            totals = [Variable(code.lanes(0)) for _ in lanes]
            for k in code.range(0, depth):
                for at, total in zip(lanes, totals, strict=True):
                    total.value += panel[k * self.width + at]
            for at, total in zip(lanes, totals, strict=True):
                sums.narrowed(width - at)[number * self.width + at] += total.value

    def each(self, code: Code, span: tuple[Index, Index] | None) -> Iterator[tuple[Index, int]]:
        """Yield the number and the column count of each panel in `span`, or of all."""
        whole, rest = divmod(self.columns, self.width)
        first, stop = span or (code.index(0), code.index(self.count))
        if whole:
            for number in code.range(first, stop.at_most(whole)):
                yield number, self.width
        if rest:
            with code.when((stop > whole) & (first < stop)):
                yield code.index(whole), rest

    def packer(self, source: str, target: str, *, transposes: bool, matrices: int = 1) -> Kernel:
        """Return a kernel that packs dense matrices into [matrices, count, depth, width].

        The source is [matrices, depth, columns], or [matrices, columns, depth] if it `transposes`.
        A worker takes a range of whole panels.
        """

        def pack(code: Code, source: Cursor, target: Cursor) -> None:
            for item in code.range(*code.partition(matrices * self.count)):
                first = item % self.count * self.width
                matrix = source + item // self.count * (self.depth * self.columns)
                panel = target + item * self.depth * self.width
                columns = self.columns - first
                sizes = self.depth, columns.at_most(self.width)
                if transposes:
                    self.pack_transposed(matrix + first * self.depth, self.depth, panel, *sizes)
                else:
                    self.pack(matrix + first, self.columns, panel, *sizes)

        return Kernel(pack, {"source": source, "target": target})
