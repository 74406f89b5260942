"""The ops that any expression lowers to. Their operands are views, so that a slice, a permutation
or a concatenation is only a matter of where an op reads or writes."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from math import prod
from typing import Self

from trainnet.backends import expressions as ex
from trainnet.backends.expressions import Expr, Sizes
from trainnet.backends.ops import Op, Tensor
from trainnet.backends.views import COUNTING, View

MAX_MAP_VIEWS = 14  # a native kernel takes 15 pointers, and a loss needs one for the clock


@dataclass(frozen=True)
class Pass:
    """One trip along a map's reduced axes, which completes some reductions and some writes."""

    reductions: list[Expr]
    writes: list[int]


@dataclass(frozen=True, kw_only=True, eq=False)
class Map(Op):
    """writes[i] = formulas[i] at each position of `shape`, which all the views have.

    The formulas' variables `read0`, `read1` and so on are the reads' values, as float32. A `sum` or
    `max` in a formula runs over the reduced axes. A write with no stride along those is made once.
    A write to int32 takes whole numbers.
    """

    shape: Sizes
    reduced: tuple[bool, ...]  # for each axis
    reads: tuple[View, ...]
    writes: tuple[View, ...]
    formulas: tuple[Expr, ...]

    @staticmethod
    def of(formulas: Mapping[View, Expr], reduced: tuple[bool, ...] = ()) -> "Map":
        """Return a map with as few axes as can be. The formulas' leaves come from `View.read`."""
        nodes = ex.walk(formulas.values())
        leaves = [node for node in nodes if node.kind == "read"]
        views: list[View] = [*formulas, *(leaf.setting for leaf in leaves)]
        if not any(node.kind in ex.REDUCTIONS for node in nodes):
            reduced = (False,) * len(views[0].shape)
        shape, reduced = _merged_axes(views, reduced)
        merged = [view.reshape(shape) or view for view in views]
        names = {leaf: ex.variable(f"read{number}") for number, leaf in enumerate(leaves)}
        return Map(
            shape=shape,
            reduced=reduced,
            reads=tuple(merged[len(formulas) :]),
            writes=tuple(merged[: len(formulas)]),
            formulas=tuple(ex.substitute(formula, names) for formula in formulas.values()),
        )

    def formulas_in(self, shape: Sizes) -> dict[View, Expr] | None:
        """Return the formulas as `of` takes them, or None if the views cannot have this shape."""
        reads = [view.reshape(shape) for view in self.reads]
        writes = [view.reshape(shape) for view in self.writes]
        if None in reads or None in writes:
            return None
        leaves = dict(zip(self.variables, (view.read() for view in reads if view), strict=True))
        pairs = zip(writes, self.formulas, strict=True)
        return {view: ex.substitute(formula, leaves) for view, formula in pairs if view}

    @property
    def views(self) -> dict[str, View]:
        reads = {f"read{number}": view for number, view in enumerate(self.reads)}
        return reads | {f"write{number}": view for number, view in enumerate(self.writes)}

    @property
    def variables(self) -> list[Expr]:
        return [ex.variable(f"read{number}") for number in range(len(self.reads))]

    def tensors(self) -> dict[str, Tensor]:
        found = {name: view.tensor for name, view in self.views.items() if view.tensor != COUNTING}
        return found | super().tensors()

    def anonymous(self) -> Self:
        views = tuple(view.named(name) for name, view in self.views.items())
        count = len(self.reads)
        return replace(super().anonymous(), reads=views[:count], writes=views[count:])

    def axes_of(self, view: View, is_reduced: bool) -> tuple[tuple[int, int], ...]:
        """Return the (size, stride) of each of a view's reduced axes, or of each other one."""
        axes = zip(self.shape, view.strides, self.reduced, strict=True)
        return tuple((size, stride) for size, stride, flag in axes if flag == is_reduced)

    def varies(self, view: View) -> bool:
        """Return whether a view moves along the reduced axes."""
        return any(stride for _, stride in self.axes_of(view, is_reduced=True))

    @cached_property
    def varying(self) -> set[Expr]:
        """Return the nodes whose value changes along the reduced axes."""
        pairs = zip(self.variables, self.reads, strict=True)
        found = {variable for variable, view in pairs if self.varies(view)}
        for node in ex.walk(self.formulas):
            if node.kind not in ex.REDUCTIONS and found.intersection(node.operands):
                found.add(node)
        return found

    @cached_property
    def passes(self) -> list[Pass]:
        """Return the passes in order. Each reduction is in the earliest that it can be in."""
        depth: dict[Expr, int] = {}  # the passes that must be complete before a node is known
        for node in ex.walk(self.formulas):
            before = max((depth[operand] for operand in node.operands), default=0)
            depth[node] = before + 1 if node.kind in ex.REDUCTIONS else before
        writes = [number for number, view in enumerate(self.writes) if self.varies(view)]
        count = max([*depth.values(), *(depth[self.formulas[number]] + 1 for number in writes)])
        reductions = [node for node in depth if node.kind in ex.REDUCTIONS]
        return [
            Pass([node for node in reductions if depth[node] == at], writes if at == count else [])
            for at in range(1, count + 1)
        ]

    @property
    def final_writes(self) -> list[int]:
        """Return the writes that are made once, after the passes."""
        return [number for number, view in enumerate(self.writes) if not self.varies(view)]


def _merged_axes(views: list[View], reduced: tuple[bool, ...]) -> tuple[Sizes, tuple[bool, ...]]:
    """Drop the axes of size 1, and merge neighbours that lie as one axis in every view."""
    shape: list[int] = []
    flags: list[bool] = []
    before = 0
    for axis, size in enumerate(views[0].shape):
        if size == 1:
            continue
        continues = all(view.strides[before] == size * view.strides[axis] for view in views)
        if shape and continues and flags[-1] == reduced[axis]:
            shape[-1] *= size
        else:
            shape.append(size)
            flags.append(reduced[axis])
        before = axis
    return tuple(shape) or (1,), tuple(flags) or (False,)


@dataclass(frozen=True, kw_only=True, eq=False)
class Loss(Map):
    """A map that closes a batch. Its first write is each sample's summed loss.

    That write goes to row `clock[CURRENT]` of its tensor, which is [feed rows, batch].
    """

    clock: Tensor

    @property
    def batch(self) -> int:
        return prod(size for size, _ in self.axes_of(self.writes[0], is_reduced=False))


@dataclass(frozen=True, kw_only=True, eq=False)
class BatchedProduct(Op):
    """c [..., rows, columns] = a [..., rows, depth] @ b [..., depth, columns].

    The columns of c are neighbours in memory. So are the rows or the columns of a, and of b.
    """

    a: View
    b: View
    c: View

    def tensors(self) -> dict[str, Tensor]:
        return {"a": self.a.tensor, "b": self.b.tensor, "c": self.c.tensor}

    def anonymous(self) -> Self:
        return replace(self, a=self.a.named("a"), b=self.b.named("b"), c=self.c.named("c"))

    @property
    def matrices(self) -> int:
        return prod(self.c.shape[:-2])

    @property
    def multiplies(self) -> int:
        return prod(self.c.shape) * self.a.shape[-1]


def is_row_major(view: View) -> bool:
    """Return whether the values along a view's last axis are neighbours in memory."""
    return view.strides[-1] == 1 or view.shape[-1] == 1


@dataclass(frozen=True, kw_only=True, eq=False)
class Take(Op):
    """y[i] = table[numbers[i]], for a table [count, width] and whole numbers held as float32.

    A number outside the table gives a row of zeros.
    """

    table: Tensor
    numbers: Tensor
    y: Tensor


@dataclass(frozen=True, kw_only=True, eq=False)
class ScatterAdd(Op):
    """table[n] = the sum of each x[i] with `numbers[i] == n`, taken in a fixed order."""

    x: Tensor
    numbers: Tensor
    table: Tensor
