"""Expressions: formulas that are written once, and then differentiated, compiled and exported.

An expression is a graph of primitives. Its values broadcast as NumPy's do. Building one computes
nothing. `derivatives.py` has each primitive's derivative. A comparison gives a condition, which
only `where` and `&` can take.
"""

from collections.abc import Callable, Container, Iterable, Mapping, Sequence
from hashlib import blake2b
from itertools import zip_longest
from math import prod
from typing import Any, TypeVar

Sizes = tuple[int, ...]
Result = TypeVar("Result")

CONDITIONS = ("less", "equal", "is_nan", "and")
REDUCTIONS = ("sum", "max")


class Expr:
    """A primitive applied to operands. `setting` is what else it needs, such as a name or axes.

    Two expressions are equal if they are built alike, so a repeated part is computed once.
    """

    def __init__(
        self, kind: str, operands: Sequence["Expr"] = (), shape: Sizes = (), setting: Any = None
    ) -> None:
        self.kind = kind
        self.operands = tuple(operands)
        self.shape = shape
        self.setting = setting
        described = repr((kind, self.operands, shape, setting))
        self._digest = blake2b(described.encode(), digest_size=16).hexdigest()

    def __repr__(self) -> str:
        return f"<{self.kind} {self._digest}>"

    def __hash__(self) -> int:
        return hash(self._digest)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Expr) and self._digest == other._digest

    def __add__(self, other: "Operand") -> "Expr":
        return elementwise("add", self, other)

    def __radd__(self, other: float) -> "Expr":
        return elementwise("add", other, self)

    def __sub__(self, other: "Operand") -> "Expr":
        return elementwise("subtract", self, other)

    def __rsub__(self, other: float) -> "Expr":
        return elementwise("subtract", other, self)

    def __mul__(self, other: "Operand") -> "Expr":
        if self == _ONE:
            return constant(other)
        return self if constant(other) == _ONE else elementwise("multiply", self, other)

    def __rmul__(self, other: float) -> "Expr":
        return self * other

    def __truediv__(self, other: "Operand") -> "Expr":
        return elementwise("divide", self, other)

    def __rtruediv__(self, other: float) -> "Expr":
        return elementwise("divide", other, self)

    def __neg__(self) -> "Expr":
        return self * -1

    def __abs__(self) -> "Expr":
        return elementwise("abs", self)

    def __lt__(self, other: "Operand") -> "Expr":
        return elementwise("less", self, other)

    def __gt__(self, other: "Operand") -> "Expr":
        return elementwise("less", other, self)

    def __and__(self, other: "Expr") -> "Expr":
        return elementwise("and", self, other)

    def __matmul__(self, other: "Expr") -> "Expr":
        """Multiply each matrix of [..., rows, depth] by its own of [..., depth, columns]."""
        *batch, rows, depth = self.shape
        if other.shape[:-1] != (*batch, depth):
            raise ValueError(f"cannot multiply {self.shape} by {other.shape}")
        return Expr("product", (self, other), (*batch, rows, other.shape[-1]))

    @property
    def size(self) -> int:
        return prod(self.shape)

    def _reduced(self, kind: str, axes: Sizes) -> "Expr":
        axes = tuple(sorted(axis % len(self.shape) for axis in axes if self.shape[axis] > 1))
        shape = tuple(1 if axis in axes else size for axis, size in enumerate(self.shape))
        return Expr(kind, (self,), shape, axes) if axes else self

    def sum(self, *axes: int) -> "Expr":
        """Return the sum along `axes`, which stay with a size of 1."""
        return self._reduced("sum", axes)

    def max(self, *axes: int) -> "Expr":
        """Return the maximum along `axes`, which stay with a size of 1. NaN is passed over."""
        return self._reduced("max", axes)

    def mean(self, *axes: int) -> "Expr":
        return self.sum(*axes) * (1 / prod(self.shape[axis] for axis in axes))

    def reshape(self, *shape: int) -> "Expr":
        """Return the same values in another shape. One size may be -1."""
        shape = tuple(self.size // -prod(shape) if size == -1 else size for size in shape)
        if prod(shape) != self.size:
            raise ValueError(f"cannot reshape {self.shape} to {shape}")
        return self if shape == self.shape else Expr("reshape", (self,), shape)

    def permute(self, *axes: int) -> "Expr":
        return Expr("permute", (self,), tuple(self.shape[axis] for axis in axes), axes)

    def transposed(self) -> "Expr":
        """Return this expression with its last two axes swapped."""
        *batch, rows, columns = range(len(self.shape))
        return self.permute(*batch, columns, rows)

    def slice(self, axis: int, start: int, stop: int) -> "Expr":
        axis %= len(self.shape)
        if not 0 <= start < stop <= self.shape[axis]:
            raise ValueError(f"{start} to {stop} is outside axis {axis} of {self.shape}")
        return Expr("slice", (self,), resized(self.shape, axis, stop - start), (axis, start))

    def expand(self, *shape: int) -> "Expr":
        """Repeat the values along each axis of size 1 that is longer in `shape`."""
        if _broadcast(self.shape, shape) != shape:
            raise ValueError(f"cannot expand {self.shape} to {shape}")
        return self if shape == self.shape else Expr("expand", (_with_rank(self, shape),), shape)


Operand = Expr | float


def resized(shape: Sizes, axis: int, size: int) -> Sizes:
    return (*shape[:axis], size, *shape[axis + 1 :])


def _broadcast(*shapes: Sizes) -> Sizes:
    axes = [set(sizes) - {1} for sizes in zip_longest(*map(reversed, shapes), fillvalue=1)]
    if any(len(sizes) > 1 for sizes in axes):
        raise ValueError(f"the shapes {shapes} do not broadcast")
    return tuple(max(sizes, default=1) for sizes in reversed(axes))


def _with_rank(x: Expr, shape: Sizes) -> Expr:
    """Return `x` with as many axes as `shape`. A lone number needs none."""
    if x.kind in CONDITIONS and 0 < len(x.shape) < len(shape):  # those cannot be reshaped
        return elementwise(x.kind, *(_with_rank(operand, shape) for operand in x.operands))
    return x.reshape(*[1] * (len(shape) - len(x.shape)), *x.shape) if x.shape else x


def variable(name: str, shape: Sizes = ()) -> Expr:
    return Expr("variable", shape=shape, setting=name)


def constant(value: Operand) -> Expr:
    return value if isinstance(value, Expr) else Expr("constant", setting=float(value))


_ONE = constant(1)


def arange(count: int) -> Expr:
    """Return the numbers from 0 to `count - 1`."""
    return Expr("arange", shape=(count,))


def elementwise(kind: str, *operands: Operand) -> Expr:
    expressions = [constant(operand) for operand in operands]
    shape = _broadcast(*(operand.shape for operand in expressions))
    return Expr(kind, [_with_rank(operand, shape) for operand in expressions], shape)


def _function(kind: str) -> Callable[[Expr], Expr]:
    return lambda x: elementwise(kind, x)


exp = _function("exp")
log = _function("log")
sqrt = _function("sqrt")
rsqrt = _function("rsqrt")  # 1 / sqrt(x)
sigmoid = _function("sigmoid")
tanh = _function("tanh")
normal_cdf = _function("normal_cdf")
softplus = _function("softplus")  # log(1 + exp(x))
is_nan = _function("is_nan")


def where(condition: Expr, yes: Operand, no: Operand) -> Expr:
    return elementwise("where", condition, yes, no)


def equal(a: Expr, b: Operand) -> Expr:
    return elementwise("equal", a, b)


def maximum(a: Expr, b: Operand) -> Expr:
    """Return the larger of the two. NaN in `a` passes, and in a tie `b` gets the gradient."""
    return elementwise("maximum", a, b)


def sign(x: Expr) -> Expr:
    return where(x > 0, 1, where(x < 0, -1, 0))


def softmax(x: Expr, axis: int) -> Expr:
    return Expr("softmax", (x,), x.shape, axis)


def log_softmax(x: Expr, axis: int) -> Expr:
    return Expr("log_softmax", (x,), x.shape, axis)


def concat(parts: Sequence[Expr], axis: int) -> Expr:
    axis %= len(parts[0].shape)
    shape = resized(parts[0].shape, axis, sum(part.shape[axis] for part in parts))
    if any(resized(part.shape, axis, shape[axis]) != shape for part in parts):
        raise ValueError(f"cannot join {[part.shape for part in parts]} along axis {axis}")
    return Expr("concat", parts, shape, axis)


def take(table: Expr, numbers: Expr) -> Expr:
    """Return the rows of `table` [count, width] that `numbers` name, as [*numbers, width]."""
    return Expr("take", (table, numbers), (*numbers.shape, table.shape[1]))


def scatter_add(rows: Expr, numbers: Expr, count: int) -> Expr:
    """Return [count, width], where row n is the sum of the `rows` whose number is n."""
    return Expr("scatter_add", (rows, numbers), (count, rows.shape[-1]))


def walk(roots: Iterable[Expr], known: Container[Expr] = ()) -> list[Expr]:
    """List the nodes that `roots` need, each after its operands. It stops short of `known` ones."""
    found: dict[Expr, None] = {}

    def visit(node: Expr) -> None:
        if node not in found and node not in known:
            for operand in node.operands:
                visit(operand)
            found[node] = None

    for root in roots:
        visit(root)
    return list(found)


def evaluate(root: Expr, apply: Callable[..., Result], known: dict[Expr, Result]) -> Result:
    """Return the result of `root`, from `apply(node, *its operands' results)` for each node.

    Results in `known` are reused, and the new ones are added to it.
    """
    for node in walk([root], known):
        known[node] = apply(node, *(known[operand] for operand in node.operands))
    return known[root]


def rebuilt(node: Expr, *operands: Expr) -> Expr:
    return Expr(node.kind, operands, node.shape, node.setting)


def substitute(root: Expr, replacements: Mapping[Expr, Expr]) -> Expr:
    return evaluate(root, rebuilt, dict(replacements))
