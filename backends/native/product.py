"""The matrix product under every linear, convolution and recurrent kernel.

A tile of C stays in registers while the depth goes by: each step broadcasts one value of A per
row and loads a few vectors of B. A is addressed by strides alone, so a convolution reads its
windows in place, and a transposed A costs nothing.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from math import prod

from trainnet.backends.native.host import processor
from trainnet.backends.native.kernel import LINE, Kernel, Pointer, ceil_div, round_up, share
from trainnet.backends.native.vectors import (
    INT,
    LANES,
    Code,
    Cursor,
    Index,
    Lanes,
    Variable,
    lane_numbers,
    traced,
    vectors_of,
    where,
)

Axes = tuple[tuple[int, int], ...]  # (extent, stride), outermost first

_ROW_BLOCK = 96  # rows of A that stay in the second-level cache while B's panels go by
_PANEL_FLOATS = 5 * 1024  # the part of a panel that stays in the first-level cache
_STREAMED_DEPTH = 32  # rows of a wide, unpacked B that the prefetcher can follow at once


def merged(axes: Axes) -> Axes:
    """The same addresses with as few axes as possible."""
    kept: list[tuple[int, int]] = []
    for extent, stride in (axis for axis in axes if axis[0] > 1):
        if kept and kept[-1][1] == extent * stride:
            extent *= kept.pop()[0]
        kept.append((extent, stride))
    return tuple(kept) or ((1, 0),)


def extent(axes: Axes) -> int:
    return prod(size for size, _ in axes)


@dataclass(frozen=True, kw_only=True)
class Product:
    """C[row, column] = bias[column] + the sum over the depth of A[row, depth] * B[depth, column].

    `function(a, b, c, bias, first_row, stop_row, first_panel, stop_panel, depth)` computes some
    rows of some panels of columns. `depth` may stop short, at a whole step of its outermost axis.
    """

    a_rows: Axes
    a_depth: Axes
    columns: int
    c_rows: Axes | None = None  # default: dense
    packed: bool = (
        False  # B is [panels, depth, panel], as `packer` leaves it; else [depth, columns]
    )
    has_bias: bool = False
    adds: bool = False  # add to C; its rows may then overlap

    @property
    def rows(self) -> int:
        return extent(self.a_rows)

    @property
    def depth(self) -> int:
        return extent(self.a_depth)

    @cached_property
    def tile(self) -> tuple[int, int]:
        """The rows and vectors that take the fewest cycles, at two multiplies or loads a cycle."""
        registers, vectors = processor().registers, ceil_div(self.columns, LANES)

        def cycles(tile: tuple[int, int]) -> tuple[float, int]:
            rows, wide = tile
            widths = [wide] * (vectors // wide) + [vectors % wide] * bool(vectors % wide)
            step = sum(max(rows * width + 1, 1.3 * (rows + width), 9) for width in widths)
            return step * ceil_div(self.rows, rows), -wide

        tiles = [
            (rows, wide)
            for wide in range(1, min(vectors, 4) + 1)
            for rows in range(1, min((registers - wide - 1) // wide, 10) + 1)
        ]
        return min(tiles, key=cycles)

    @property
    def tile_rows(self) -> int:
        return self.tile[0]

    @property
    def panel(self) -> int:
        return self.tile[1] * LANES

    @property
    def panels(self) -> int:
        return ceil_div(self.columns, self.panel)

    @property
    def packed_size(self) -> int:
        return self.panels * self.depth * self.panel

    @cached_property
    def function(self) -> Callable[..., None]:
        return traced(self._emit)

    @property
    def _streams(self) -> bool:
        return not self.packed and self.columns > 4 * LINE

    def _emit(
        self,
        code: Code,
        a: Cursor,
        b: Cursor,
        c: Cursor,
        bias: Cursor,
        first_row: Index,
        stop_row: Index,
        first_panel: Index,
        stop_panel: Index,
        depth: Index,
    ) -> None:
        (outer_extent, outer_stride), *inner = merged(self.a_depth)
        b_step = self.panel if self.packed else self.columns
        inner_depth = extent(tuple(inner))
        few_rows = self._streams and self.rows <= _ROW_BLOCK // 2
        limit = _STREAMED_DEPTH if few_rows else _PANEL_FLOATS // self.panel
        blocks = ceil_div(outer_extent, max(limit // inner_depth, 1))
        depth_block, outer = ceil_div(outer_extent, blocks), depth // inner_depth
        row_block = round_up(min(_ROW_BLOCK, self.rows), self.tile_rows)
        a_offsets, c_offsets = (code.stack(round_up(row_block, LANES), INT) for _ in "ac")
        spare_row = code.stack(self.panel)  # takes the rows of a tile that are past the end

        def tiles(panel: Index | int, width: int) -> None:
            column = code.index(panel) * self.panel
            b_panel = b + column * (self.depth if self.packed else 1) + level * inner_depth * b_step
            for row in code.range(0, count, self.tile_rows):
                rows = [row + i for i in range(self.tile_rows)]
                starts = [a + a_offsets.number(i) + level * outer_stride for i in rows]
                sums = self._multiply(code, starts, b_panel, width, steps)
                targets = [
                    (c + c_offsets.number(i) + column).unless(i > count - 1, spare_row)
                    for i in rows
                ]
                if not self.adds:
                    with code.when(level < 1):
                        _store(sums, targets, width, bias + column if self.has_bias else None)
                if self.adds or blocks > 1:
                    with code.when(level > (-1 if self.adds else 0)):
                        for row_sums, target in zip(sums, targets, strict=True):
                            _store([row_sums], [target], width, target)

        whole_panels, last_width = divmod(self.columns, self.panel)
        for first in code.range(first_row, stop_row, row_block):
            count = (stop_row - first).at_most(row_block)
            for lane in code.range(0, (count + self.tile_rows).at_most(row_block), LANES):
                numbers = lane_numbers(code) + (first + lane)
                numbers = where(numbers < stop_row, numbers, stop_row - 1)
                a_offsets[lane] = _offsets(numbers, self.a_rows)
                c_offsets[lane] = _offsets(numbers, self.c_rows or ((self.rows, self.columns),))
            for level in code.range(0, outer, depth_block):
                steps = (outer - level).at_most(depth_block)
                if whole_panels:
                    for panel in code.range(first_panel, stop_panel.at_most(whole_panels)):
                        tiles(panel, self.panel)
                if last_width:
                    with code.when((stop_panel > whole_panels) & (first_panel < stop_panel)):
                        tiles(whole_panels, last_width)

    def _multiply(
        self, code: Code, starts: list[Cursor], b: Cursor, width: int, steps: Index
    ) -> list[list[Variable]]:
        b_step = self.panel if self.packed else self.columns
        lanes = range(0, width, LANES)
        sums = [[Variable(code.lanes(0)) for _ in lanes] for _ in starts]
        for a_offset, level in _walk(code, merged(self.a_depth), steps):
            b_row = b + level * b_step
            loaded = [b_row.narrowed(LANES if self.packed else width - at)[at] for at in lanes]
            if self._streams:
                for at in range(0, width, LINE):
                    b_row.prefetch(2 * self.panel + at)
            for start, row_sums in zip(starts, sums, strict=True):
                value = start.one(a_offset)
                for total, vector in zip(row_sums, loaded, strict=True):
                    total.value += value * vector
        return sums

    def packer(self, *, transposed: bool, source: str, target: str, matrices: int = 1) -> Kernel:
        """A kernel that packs B from [depth, columns], or transposed from [columns, depth]."""
        depth, columns, panel, panels = self.depth, self.columns, self.panel, self.panels
        depth_stride, column_stride = (1, depth) if transposed else (columns, 1)

        def pack(worker: int, workers: int, source: Pointer, target: Pointer) -> None:
            start, stop = share(matrices * panels, 1, worker, workers)
            for item in range(start, stop):
                first = item % panels * panel
                width = min(panel, columns - first)
                origin = source + (item // panels * depth * columns + first * column_stride)
                for level in range(depth):
                    row = target + (item * depth + level) * panel
                    if width == panel:
                        for column in range(panel):
                            row[column] = origin[level * depth_stride + column * column_stride]
                    else:
                        for column in range(panel):
                            at = level * depth_stride + min(column, width - 1) * column_stride
                            row[column] = origin[at]

        return Kernel(pack, {"source": source, "target": target})


def _offsets(numbers: Lanes, axes: Axes) -> Lanes:
    (_, outer_stride), *inner = merged(axes)
    offsets = numbers * 0
    for size, stride in reversed(inner):
        rest = numbers // size
        offsets, numbers = offsets + (numbers - rest * size) * stride, rest
    return offsets + numbers * outer_stride


def _walk(code: Code, axes: Axes, steps: Index | int) -> Iterator[tuple[Index, Index]]:
    """The (offset in A, level of depth) of each step. A short innermost axis is unrolled."""
    stride, inner = axes[0][1], axes[1:]
    if not inner and isinstance(steps, int) and steps <= 5:
        yield from ((code.index(step * stride), code.index(step)) for step in range(steps))
    elif not inner:
        pairs = code.index(steps) // 2 * 2
        for step in code.range(0, pairs, 2):
            yield step * stride, step
            yield (step + 1) * stride, step + 1
        if isinstance(steps, Index) or steps % 2:
            for step in code.range(pairs, steps):
                yield step * stride, step
    else:
        for step in code.range(0, steps):
            for offset, level in _walk(code, inner, inner[0][0]):
                yield step * stride + offset, step * extent(inner) + level


def _store(
    sums: list[list[Variable]], targets: list[Cursor], width: int, base: Cursor | None
) -> None:
    for at in range(0, width, LANES):
        start = base.narrowed(width - at)[at] if base else None
        for row_sums, target in zip(sums, targets, strict=True):
            value = row_sums[at // LANES].value
            target.narrowed(width - at)[at] = value + start if start else value


def dot_products(rows: int, length: int, others: int, stride: int) -> Callable[..., None]:
    """`function(a, b, c, count)`: c[i * stride + j] = a[i] . b[j], for `count` <= `others` of b.

    a is [rows, length] and b [count, length]. Needs no transposed copy of b, so it suits few rows.
    """
    tall = (processor().registers - others - 1) // others
    tall = ceil_div(rows, ceil_div(rows, tall))

    def emit(code: Code, a: Cursor, b: Cursor, c: Cursor, count: Index) -> None:
        picks = [code.index(j).at_most(count - 1) for j in range(others)]

        def tile(first: Index | int, height: int) -> None:
            top = code.index(first)
            sums = [[Variable(code.lanes(0)) for _ in picks] for _ in range(height)]
            for at, width in vectors_of(code, length):
                loaded = [(b + j * length).narrowed(width)[at] for j in picks]
                if width < LANES:
                    loaded = [where(lane_numbers(code) < width, vector, 0) for vector in loaded]
                for i, row_sums in enumerate(sums):
                    value = (a + (top + i) * length).narrowed(width)[at]
                    for total, vector in zip(row_sums, loaded, strict=True):
                        total.value += value * vector
                (b + others * length + top // tall * length).prefetch(at)
            for i, row_sums in enumerate(sums):
                for j, total in zip(picks, row_sums, strict=True):
                    c.narrowed(1)[(top + i) * stride + j] = total.value.total()

        for first in code.range(0, rows - rows % tall, tall):
            tile(first, tall)
        if rows % tall:
            tile(rows - rows % tall, rows % tall)

    return traced(emit)
