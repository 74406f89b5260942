"""A thin vector type, and the loops and pointers that go with it.

A vector kernel is a plain Python function over the classes here. It runs once, at compile time,
and each operator emits LLVM's portable vector instructions. Python's lists and loops unroll into
registers; `code.range` and `code.when` are the loops and branches that remain at run time.
"""

from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, replace
from functools import cache
from typing import Any, cast

from llvmlite import ir

from trainnet.backends.native.host import processor
from trainnet.common.arithmetic import ceil_div

LANES = processor().lanes
FLOAT = ir.FloatType()
INT = ir.IntType(32)
LONG = ir.IntType(64)
_CONTRACT = ("contract",)  # a multiply and an add may fuse; NaN and order are respected


# A type or constant writes its text once, so sharing them makes compiling quicker.
vector_type = cache(ir.VectorType)


@cache
def _integers(*values: int) -> Any:
    return vector_type(INT, len(values))(values)


@cache
def _repeated(constant: Any) -> Any:
    return vector_type(constant.type, LANES)(constant)


class Code:
    """The function being emitted, as one worker runs it."""

    def __init__(self, builder: Any, worker: Any, workers: Any) -> None:
        self.builder = builder
        self.worker = Index(self, worker)
        self.workers = Index(self, workers)
        # Which slice of this worker's partition is being run, and how many there are.
        self.slice = self.index(0), self.index(1)

    def partition(
        self, total: int, unit: int = 1, part: "Index | None" = None, parts: "Index | None" = None
    ) -> tuple["Index", "Index"]:
        """Return this worker's (start, stop) of `total` items, or that of `part` out of `parts`.

        The range starts at a multiple of `unit`, and may be empty.
        """
        units = ceil_div(total, unit)
        part = part or self.worker
        parts = parts or self.workers
        start, stop = ((part + i) * units // parts * unit for i in (0, 1))
        return start.at_most(total), stop.at_most(total)

    def blocks(
        self, start: "Index | int", stop: "Index | int", size: int
    ) -> Iterator[tuple["Index", "Index"]]:
        """Yield the (first, count) of each block of at most `size`, in a run-time loop."""
        for first in self.range(start, stop, size):
            yield first, (stop - first).at_most(size)

    def fixed_blocks(self, total: int, size: int) -> Iterator[tuple["Index", int]]:
        """Yield the (first, count) of each block of `total`, with counts known at compile time."""
        whole = total - total % size
        if whole:
            for first in self.range(0, whole, size):
                yield first, size
        if whole < total:
            yield self.index(whole), total - whole

    def index(self, value: "Index | int") -> "Index":
        return value if isinstance(value, Index) else Index(self, LONG(value))

    def lanes(self, value: "Lanes | Index | float", element: Any = FLOAT) -> "Lanes":
        if isinstance(value, Lanes):
            return value
        if isinstance(value, Index):
            return self.splat(self.builder.trunc(value.ir, INT))
        return Lanes(self, _repeated(element(value)))

    def splat(self, scalar: Any) -> "Lanes":
        empty = vector_type(scalar.type, LANES)(ir.Undefined)
        first = self.builder.insert_element(empty, scalar, INT(0))
        return Lanes(self, self.builder.shuffle_vector(first, empty, vector_type(INT, LANES)(None)))

    def resize(self, vector: Any, count: int) -> Any:
        """Cut a vector short, or fill it up with zeros."""
        if vector.type.count == count:
            return vector
        picks = [min(lane, vector.type.count) for lane in range(count)]
        return self.builder.shuffle_vector(vector, vector.type(None), _integers(*picks))

    def call(self, name: str, returns: Any, *arguments: Any, **options: Any) -> Any:
        module = self.builder.module
        types = [argument.type for argument in arguments]
        function = module.globals.get(name) or ir.Function(
            module, ir.FunctionType(returns, types), name
        )
        return self.builder.call(function, arguments, **options)

    def range(self, start: "Index | int", stop: "Index | int", step: int = 1) -> Iterator["Index"]:
        """Emit a run-time loop. Its body is emitted once, and LLVM does not unroll it."""
        builder = self.builder
        first = self.index(start)
        stop = self.index(stop)
        before = builder.block
        body = builder.append_basic_block("loop")
        after = builder.append_basic_block("after")
        builder.cbranch((first < stop).ir, body, after)
        builder.position_at_end(body)
        counter = builder.phi(LONG)
        counter.add_incoming(first.ir, before)
        yield Index(self, counter)
        following = Index(self, counter) + step
        counter.add_incoming(following.ir, builder.block)
        builder.cbranch((following < stop).ir, body, after)
        builder.position_at_end(after)

    def when(self, condition: "Index | bool") -> AbstractContextManager[object]:
        if condition is True:
            return nullcontext()
        condition = condition or self.index(1) < 0
        branch: AbstractContextManager[object] = self.builder.if_then(condition.ir)
        return branch

    def stack(self, size: int, element: Any = FLOAT) -> "Cursor":
        return Cursor(self, self.alloca(element, size), element)

    def alloca(self, kind: Any, count: int | None = None) -> Any:
        """Return LLVM's pointer to new memory on the stack, which a loop does not repeat."""
        with self.builder.goto_entry_block():
            return self.builder.alloca(kind, count)


@dataclass(frozen=True, eq=False)
class Index:
    """A 64-bit integer, or the outcome of comparing two."""

    code: Code
    ir: Any

    def _apply(self, operation: str, other: "Index | int") -> "Index":
        emit = getattr(self.code.builder, operation)
        return Index(self.code, emit(self.ir, self.code.index(other).ir))

    def _compare(self, operator: str, other: "Index | int") -> "Index":
        other = self.code.index(other)
        return Index(self.code, self.code.builder.icmp_signed(operator, self.ir, other.ir))

    def __add__(self, other: "Index | int") -> "Index":
        return self if other == 0 else self._apply("add", other)

    def __sub__(self, other: "Index | int") -> "Index":
        return self._apply("sub", other)

    def __mul__(self, other: "Index | int") -> "Index":
        return self if other == 1 else self._apply("mul", other)

    def __rsub__(self, other: int) -> "Index":
        return self.code.index(other) - self

    def __floordiv__(self, other: "Index | int") -> "Index":
        return self if other == 1 else self._apply("udiv", other)

    def __rfloordiv__(self, other: int) -> "Index":
        return self.code.index(other) // self

    def __mod__(self, other: "Index | int") -> "Index":
        return self._apply("urem", other)

    def __or__(self, other: "Index") -> "Index":
        return self._apply("or_", other)

    def __and__(self, other: "Index") -> "Index":
        return self._apply("and_", other)

    def __lt__(self, other: "Index | int") -> "Index":
        return self._compare("<", other)

    def __gt__(self, other: "Index | int") -> "Index":
        return self._compare(">", other)

    __radd__ = __add__
    __rmul__ = __mul__

    def __invert__(self) -> "Index":
        return Index(self.code, self.code.builder.not_(self.ir))

    def equals(self, other: "Index | int") -> "Index":
        return self._compare("==", other)

    def is_outside(self, size: int) -> "Index":
        """Return whether the index is negative, or at least `size`."""
        return Index(self.code, self.code.builder.icmp_unsigned(">=", self.ir, LONG(size)))

    def unless(self, condition: "Index", other: "Index | int") -> "Index":
        """Return `other` if the condition holds, and this index if not."""
        chosen = self.code.builder.select(condition.ir, self.code.index(other).ir, self.ir)
        return Index(self.code, chosen)

    def at_most(self, other: "Index | int") -> "Index":
        bound = self.code.index(other)
        return Index(self.code, self.code.builder.select((self < bound).ir, self.ir, bound.ir))

    def at_least(self, other: "Index | int") -> "Index":
        bound = self.code.index(other)
        return Index(self.code, self.code.builder.select((self > bound).ir, self.ir, bound.ir))


@dataclass(frozen=True, eq=False)
class Lanes:
    """One register of float32 or int32 values, or of the outcomes of comparing them."""

    code: Code
    ir: Any

    def _other(self, other: "Lanes | Index | float") -> Any:
        return self.code.lanes(other, self.ir.type.element).ir

    def _apply(self, operation: str, left: Any, right: Any) -> "Lanes":
        if self.ir.type.element == FLOAT:
            emit = getattr(self.code.builder, f"f{operation}")
            return Lanes(self.code, emit(left, right, flags=_CONTRACT))
        return Lanes(self.code, getattr(self.code.builder, operation)(left, right))

    def compare(self, operator: str, other: "Lanes | Index | float") -> "Lanes":
        builder = self.code.builder
        emit = builder.fcmp_ordered if self.ir.type.element == FLOAT else builder.icmp_signed
        return Lanes(self.code, emit(operator, self.ir, self._other(other)))

    def __add__(self, other: "Lanes | Index | float") -> "Lanes":
        return self._apply("add", self.ir, self._other(other))

    def __sub__(self, other: "Lanes | float") -> "Lanes":
        return self._apply("sub", self.ir, self._other(other))

    def __rsub__(self, other: float) -> "Lanes":
        return self._apply("sub", self._other(other), self.ir)

    def __mul__(self, other: "Lanes | float") -> "Lanes":
        return self._apply("mul", self.ir, self._other(other))

    def __truediv__(self, other: "Lanes | float") -> "Lanes":
        return self._apply("div", self.ir, self._other(other))

    def __rtruediv__(self, other: float) -> "Lanes":
        return self._apply("div", self._other(other), self.ir)

    def __floordiv__(self, other: int) -> "Lanes":
        return self._apply("udiv", self.ir, self._other(other))

    def __lshift__(self, other: int) -> "Lanes":
        return self._apply("shl", self.ir, self._other(other))

    def __rshift__(self, other: int) -> "Lanes":
        return self._apply("lshr", self.ir, self._other(other))

    def __xor__(self, other: "Lanes | int") -> "Lanes":
        return self._apply("xor", self.ir, self._other(other))

    def __or__(self, other: "Lanes") -> "Lanes":
        return self._apply("or_", self.ir, other.ir)

    def __and__(self, other: "Lanes") -> "Lanes":
        return self._apply("and_", self.ir, other.ir)

    def __neg__(self) -> "Lanes":
        return self * -1

    def __lt__(self, other: "Lanes | Index | float") -> "Lanes":
        return self.compare("<", other)

    def __gt__(self, other: "Lanes | Index | float") -> "Lanes":
        return self.compare(">", other)

    __radd__ = __add__
    __rmul__ = __mul__

    def first(self) -> Index:
        """Return the first lane's integer, or the outcome of its comparison."""
        lane = self.code.builder.extract_element(self.ir, INT(0))
        return Index(self.code, self.code.builder.sext(lane, LONG) if lane.type == INT else lane)

    def is_nan(self) -> "Lanes":
        return Lanes(self.code, self.code.builder.fcmp_unordered("uno", self.ir, self.ir))

    def bits_as(self, element: Any) -> "Lanes":
        return Lanes(self.code, self.code.builder.bitcast(self.ir, vector_type(element, LANES)))

    def to_float(self) -> "Lanes":
        return Lanes(self.code, self.code.builder.sitofp(self.ir, vector_type(FLOAT, LANES)))

    def to_int(self) -> "Lanes":
        return Lanes(self.code, self.code.builder.fptosi(self.ir, vector_type(INT, LANES)))

    def at_least(self, other: "Lanes") -> "Lanes":
        return where(self < other, other, self)

    def multiply_add(self, factor: float, term: "Lanes | float") -> "Lanes":
        """Return `self * factor + term`, rounded once on a processor with FMA.

        Unlike the operators, this fuses even if the product has other uses.
        """
        arguments = self.ir, self._other(factor), self._other(term)
        return Lanes(
            self.code, self.code.call(f"llvm.fmuladd.v{LANES}f32", self.ir.type, *arguments)
        )

    def sqrt(self) -> "Lanes":
        return Lanes(self.code, self.code.call(f"llvm.sqrt.v{LANES}f32", self.ir.type, self.ir))

    def reduce_sum(self) -> "Lanes":
        """Return the sum of the lanes, in every lane."""
        name = f"llvm.vector.reduce.fadd.v{LANES}f32"
        return self.code.splat(
            self.code.call(name, FLOAT, FLOAT(-0.0), self.ir, fastmath=("reassoc",))
        )

    def reduce_max(self) -> "Lanes":
        """Return the largest of the lanes, in every lane."""
        largest = self
        for power in range(LANES.bit_length() - 1):
            partners = _integers(*(lane ^ (1 << power) for lane in range(LANES)))
            swapped = self.code.builder.shuffle_vector(largest.ir, largest.ir, partners)
            largest = largest.at_least(Lanes(self.code, swapped))
        return largest


def where(condition: Lanes, yes: Lanes | Index | float, no: Lanes | Index | float) -> Lanes:
    code = condition.code
    return Lanes(code, code.builder.select(condition.ir, code.lanes(yes).ir, code.lanes(no).ir))


def lane_numbers(code: Code) -> Lanes:
    return Lanes(code, _integers(*range(LANES)))


def transposed(rows: Sequence[Lanes]) -> list[Lanes]:
    """Transpose LANES vectors, by swapping the off-diagonal blocks of ever larger squares."""
    code = rows[0].code
    vectors = [row.ir for row in rows]
    for size in (1 << power for power in range(LANES.bit_length() - 1)):
        low = [LANES + lane - size if lane & size else lane for lane in range(LANES)]
        masks = [_integers(*(lane + by for lane in low)) for by in (0, size)]
        vectors = [
            code.builder.shuffle_vector(vectors[i & ~size], vectors[i | size], masks[i & size > 0])
            for i in range(LANES)
        ]
    return [Lanes(code, vector) for vector in vectors]


class Variable:
    """Lanes that change inside a run-time loop."""

    def __init__(self, first: Lanes) -> None:
        self.code = first.code
        self.pointer = first.code.alloca(first.ir.type)
        self.value = first

    @property
    def value(self) -> Lanes:
        return Lanes(self.code, self.code.builder.load(self.pointer))

    @value.setter
    def value(self, value: Lanes) -> None:
        self.code.builder.store(value.ir, self.pointer)


@dataclass(frozen=True, eq=False)
class Cursor:
    """A pointer. `cursor[offset]` stores exactly `count` values there, and loads at least as many:
    the other lanes hold anything. Every buffer has room for such a load at its end."""

    code: Code
    pointer: Any
    element: Any
    count: int = LANES
    is_null: bool = False  # the op's field is None

    def __bool__(self) -> bool:
        return not self.is_null

    def _at(self, offset: Index | int, count: int) -> Any:
        address = (self + offset).pointer
        return self.code.builder.bitcast(address, vector_type(self.element, count).as_pointer())

    def __add__(self, offset: Index | int) -> "Cursor":
        if offset == 0:
            return self
        moved = self.code.builder.gep(self.pointer, [self.code.index(offset).ir])
        return Cursor(self.code, moved, self.element, self.count, self.is_null)

    def __getitem__(self, offset: Index | int) -> Lanes:
        if self.count == 1:
            return self.broadcast(offset)
        count = 1 << (self.count - 1).bit_length()
        loaded = self.code.builder.load(self._at(offset, count), align=4)
        return Lanes(self.code, self.code.resize(loaded, LANES))

    def __setitem__(self, offset: Index | int, value: Lanes | float) -> None:
        builder = self.code.builder
        whole = self.code.lanes(value, self.element).ir
        if self.count == 1:
            builder.store(builder.extract_element(whole, INT(0)), (self + offset).pointer)
        else:
            builder.store(
                self.code.resize(whole, self.count), self._at(offset, self.count), align=4
            )

    def load_strided(self, offset: Index, stride: int) -> Lanes:
        """Load `count` values that lie `stride` apart."""
        if stride == 1:
            return self[offset]
        builder = self.code.builder
        vector = self.broadcast(offset).ir
        for lane in range(1, self.count if stride else 1):
            value = builder.load((self + (offset + lane * stride)).pointer)
            vector = builder.insert_element(vector, value, INT(lane))
        return Lanes(self.code, vector)

    def store_strided(self, offset: Index, stride: int, value: Lanes) -> None:
        """Store `count` values `stride` apart, or only the first if that is 0."""
        if stride == 1:
            self[offset] = value
            return
        builder = self.code.builder
        for lane in range(self.count if stride else 1):
            target = self + (offset + lane * stride)
            builder.store(builder.extract_element(value.ir, INT(lane)), target.pointer)

    def narrowed(self, count: int) -> "Cursor":
        return replace(self, count=min(count, LANES))

    def as_integers(self) -> "Cursor":
        pointer = self.code.builder.bitcast(self.pointer, INT.as_pointer())
        return replace(self, pointer=pointer, element=INT)

    def broadcast(self, offset: Index | int) -> Lanes:
        """Load the value at `offset` into every lane."""
        return self.code.splat(self.code.builder.load((self + offset).pointer))

    def load_index(self, offset: Index | int) -> Index:
        builder = self.code.builder
        return Index(self.code, builder.sext(builder.load((self + offset).pointer), LONG))

    def store_index(self, offset: Index | int, value: Index | int) -> None:
        builder = self.code.builder
        builder.store(
            builder.trunc(self.code.index(value).ir, self.element), (self + offset).pointer
        )

    def unless(self, condition: Index, other: "Cursor") -> "Cursor":
        chosen = self.code.builder.select(condition.ir, other.pointer, self.pointer)
        return replace(self, pointer=chosen)

    def prefetch(self, offset: Index | int) -> None:
        address = self.code.builder.bitcast((self + offset).pointer, ir.IntType(8).as_pointer())
        self.code.call("llvm.prefetch.p0", ir.VoidType(), address, INT(0), INT(3), INT(1))


def vectors_of(code: Code, count: Index | int) -> Iterator[tuple[Index | int, int]]:
    """Yield the (start, width) of each vector that covers `count` values, the remainder last."""
    whole = count // LANES * LANES
    if isinstance(whole, Index) or whole:
        is_short = isinstance(whole, int) and whole <= 2 * LANES
        for start in range(0, cast(int, whole), LANES) if is_short else code.range(0, whole, LANES):
            yield start, LANES
    if isinstance(count, Index):
        for start in code.range(whole, count):
            yield start, 1
    elif count % LANES:
        yield whole, count % LANES


def along(count: Index | int, *cursors: Cursor) -> Iterator[list[Cursor]]:
    """Yield the cursors, moved to each vector of the next `count` values."""
    for start, width in vectors_of(cursors[0].code, count):
        yield [(cursor + start).narrowed(width) for cursor in cursors]


def zero(count: Index | int, target: Cursor) -> None:
    for (to_vector,) in along(count, target):
        to_vector[0] = 0


def copy(count: Index | int, source: Cursor, target: Cursor) -> None:
    for from_vector, to_vector in along(count, source, target):
        to_vector[0] = from_vector[0]
