"""A map: formulas over strided views, with reductions along some of the axes.

Vectors run along the last axis. An item is one position on the axes that are kept, or one vector
of them if the last axis is kept. A worker takes a range of items, and makes each pass of an item
along the reduced axes.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass

from trainnet.backends import expressions as ex
from trainnet.backends.expressions import Expr
from trainnet.backends.generic_ops import Loss, Map, Pass
from trainnet.backends.native.expressions import trace
from trainnet.backends.native.kernel import LINE, Kernel, Parts
from trainnet.backends.native.product import extent, offset_of
from trainnet.backends.native.vectors import (
    INT,
    LANES,
    Code,
    Cursor,
    Index,
    Lanes,
    Variable,
    lane_numbers,
    vectors_of,
    where,
)
from trainnet.backends.ops import Clock
from trainnet.backends.views import COUNTING
from trainnet.common.arithmetic import ceil_div

_UNROLLED_VECTORS = 8  # in a pass; up to here, later passes reuse the values of earlier ones


@dataclass(frozen=True)
class _Place:
    """One vector of a map's positions."""

    kept: Index  # counts along the kept axes before the last axis
    reduced: Index | int  # likewise along the reduced ones
    last: Index | int
    width: int


class _Item:
    """Emits the passes and the writes of one item."""

    def __init__(self, op: Map, cursors: dict[str, Cursor], place: _Place) -> None:
        self.op = op
        self.cursors = cursors
        self.place = place
        self.code = place.kept.code
        self.known: dict[Expr, Lanes] = {}  # the values that hold along the reduced axes
        self.unrolled: dict[tuple[object, object], dict[Expr, Lanes]] = {}

    def emit(self) -> None:
        for one_pass in self.op.passes:
            self._pass(one_pass)
        self._write(self.op.final_writes, self.place, self.known)

    def _offset(self, name: str, place: _Place) -> Index:
        view = self.op.views[name]
        kept, reduced = (self.op.axes_of(view, is_reduced) for is_reduced in (False, True))
        if self.op.reduced[-1]:
            reduced = reduced[:-1]
        else:
            kept = kept[:-1]
        outer = offset_of(place.kept, kept) + offset_of(self.code.index(place.reduced), reduced)
        return outer + place.last * view.strides[-1] + view.offset

    def _load(self, name: str, place: _Place) -> Lanes:
        view = self.op.views[name]
        at = self._offset(name, place)
        if view.tensor == COUNTING:
            return (lane_numbers(self.code) * view.strides[-1] + at).to_float()
        cursor = self.cursors[name]
        loaded = cursor.narrowed(place.width).load_strided(at, view.strides[-1])
        return loaded.to_float() if cursor.element == INT else loaded

    def _value(self, node: Expr, place: _Place, known: dict[Expr, Lanes]) -> Lanes:
        return trace(self.code, node, known, lambda name: self._load(name, place))

    def _write(self, numbers: list[int], place: _Place, known: dict[Expr, Lanes]) -> None:
        values = [self._value(self.op.formulas[number], place, known) for number in numbers]
        for number, value in zip(numbers, values, strict=True):
            name = f"write{number}"
            stride = self.op.writes[number].strides[-1]
            cursor = self.cursors[name].narrowed(place.width)
            stored = value.to_int() if cursor.element == INT else value
            cursor.store_strided(self._offset(name, place), stride, stored)

    def _places(self) -> Iterator[tuple[_Place, dict[Expr, Lanes]]]:
        """Yield each vector along the reduced axes, with the values that are known there."""
        op = self.op
        item = self.place
        count = extent(op.axes_of(op.writes[0], is_reduced=True))
        if not op.reduced[-1]:
            for at in self.code.range(0, count):
                yield _Place(item.kept, at, item.last, item.width), dict(self.known)
            return
        size = op.shape[-1]
        if count // size * ceil_div(size, LANES) > _UNROLLED_VECTORS:
            for at in self.code.range(0, count // size):
                for last, width in vectors_of(self.code, size):
                    yield _Place(item.kept, at, last, width), dict(self.known)
            return
        for line in range(count // size):
            for start in range(0, size, LANES):
                known = self.unrolled.setdefault((line, start), {})
                known |= self.known
                yield _Place(item.kept, line, start, min(size - start, LANES)), known

    def _pass(self, one_pass: Pass) -> None:
        op = self.op
        terms = [node.operands[0] for node in one_pass.reductions]
        for node in ex.walk([*terms, *(op.formulas[n] for n in one_pass.writes)], self.known):
            if node not in op.varying:
                self._value(node, self.place, self.known)
        neutral = {"sum": 0.0, "max": -math.inf}
        totals = [Variable(self.code.lanes(neutral[node.kind])) for node in one_pass.reductions]
        for place, known in self._places():
            for node, total in zip(one_pass.reductions, totals, strict=True):
                term = self._value(node.operands[0], place, known)
                if op.reduced[-1] and place.width < LANES:
                    term = where(lane_numbers(self.code) < place.width, term, neutral[node.kind])
                so_far = total.value
                total.value = so_far + term if node.kind == "sum" else so_far.at_least(term)
            self._write(one_pass.writes, place, known)
        for node, total in zip(one_pass.reductions, totals, strict=True):
            value = total.value
            if op.reduced[-1]:
                value = value.reduce_sum() if node.kind == "sum" else value.reduce_max()
            self.known[node] = value


def _items(op: Map, code: Code) -> Iterator[_Place]:
    """Yield this worker's items."""
    count = extent(op.axes_of(op.writes[0], is_reduced=False))
    if op.reduced[-1]:
        for item in code.range(*code.partition(count)):
            yield _Place(item, 0, 0, 1)
        return
    size = op.shape[-1]
    vectors = ceil_div(size, LANES)
    whole, rest = divmod(size, LANES)
    start, stop = code.partition(count // size * vectors, ceil_div(LINE, LANES))
    for line in code.range(start // vectors, (stop + vectors - 1) // vectors):
        first = (start - line * vectors).at_least(0)
        end = stop - line * vectors
        if whole:
            for last in code.range(first * LANES, end.at_most(whole) * LANES, LANES):
                yield _Place(line, 0, last, LANES)
        if rest:
            with code.when(end > whole):
                yield _Place(line, 0, whole * LANES, rest)


def map_views(op: Map) -> Parts:
    """Run a map. For a loss, worker 0 also advances the clock."""
    names = tuple(op.tensors())

    def kernel(code: Code, *pointers: Cursor) -> None:
        cursors = dict(zip(names, pointers, strict=True))
        if isinstance(op, Loss):
            feed_row = cursors["clock"].load_index(int(Clock.CURRENT))
            cursors["write0"] += feed_row * op.batch
            with code.when(code.worker.equals(0)):
                cursors["clock"].store_index(int(Clock.NEXT), feed_row + 1)
        for place in _items(op, code):
            _Item(op, cursors, place).emit()

    yield Kernel(kernel, pointers=names)
