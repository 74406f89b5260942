"""The one table of derivatives, and the reverse pass that applies it to any expression."""

import math
from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import reduce
from itertools import accumulate, pairwise
from operator import add

from trainnet.backends import expressions as ex
from trainnet.backends.expressions import Expr, where


def _concat(dy: Expr, y: Expr, *parts: Expr) -> list[Expr]:
    axis = y.setting
    starts = [0, *accumulate(part.shape[axis] for part in parts)]
    return [dy.slice(axis, start, stop) for start, stop in pairwise(starts)]


def _max(dy: Expr, y: Expr, x: Expr) -> list[Expr]:
    is_chosen = where(ex.equal(x, y), 1, 0)
    return [is_chosen * (dy / is_chosen.sum(*y.setting))]


def inverse_permutation(axes: Sequence[int]) -> list[int]:
    return [axes.index(axis) for axis in range(len(axes))]


# From the gradient dy of a primitive's result y, each operand's gradient. An entry uses y where it
# can, so that the operands need not be kept. A primitive without an entry passes no gradient back.
DERIVATIVES: dict[str, Callable[..., Sequence[Expr | None]]] = {
    "add": lambda dy, y, a, b: [dy, dy],
    "subtract": lambda dy, y, a, b: [dy, -dy],
    "multiply": lambda dy, y, a, b: [dy * b, dy * a],
    "divide": lambda dy, y, a, b: [dy / b, -dy * y / b],
    "where": lambda dy, y, test, a, b: [None, where(test, dy, 0), where(test, 0, dy)],
    "maximum": lambda dy, y, a, b: [where(y > b, dy, 0), where(y > b, 0, dy)],
    "abs": lambda dy, y, x: [dy * ex.sign(x)],
    "exp": lambda dy, y, x: [dy * y],
    "log": lambda dy, y, x: [dy / x],
    "sqrt": lambda dy, y, x: [dy * 0.5 / y],
    "rsqrt": lambda dy, y, x: [dy * -0.5 * y * y * y],
    "sigmoid": lambda dy, y, x: [dy * y * (1 - y)],
    "tanh": lambda dy, y, x: [dy * (1 - y * y)],
    "normal_cdf": lambda dy, y, x: [dy * (ex.exp(x * x * -0.5) * (2 * math.pi) ** -0.5)],
    "softplus": lambda dy, y, x: [dy * ex.sigmoid(x)],
    "softmax": lambda dy, y, x: [y * (dy - (dy * y).sum(y.setting))],
    "log_softmax": lambda dy, y, x: [dy - ex.exp(y) * dy.sum(y.setting)],
    "sum": lambda dy, y, x: [dy.expand(*x.shape)],
    "max": _max,
    "expand": lambda dy, y, x: [dy],
    "reshape": lambda dy, y, x: [dy.reshape(*x.shape)],
    "permute": lambda dy, y, x: [dy.permute(*inverse_permutation(y.setting))],
    "slice": lambda dy, y, x: [Expr("place", (dy,), x.shape, y.setting)],  # see `_total`
    "concat": _concat,
    "product": lambda dy, y, a, b: [dy @ b.transposed(), a.transposed() @ dy],
    "take": lambda dy, y, table, numbers: [ex.scatter_add(dy, numbers, table.shape[0]), None],
}


def _softplus(y: Expr, x: Expr) -> Expr:
    small = ex.exp(-_absolute(y, x))
    series = small * (1 - small * (0.5 - small * (1 / 3)))  # adding 1 would round these away
    return where(x < 0, 0, x) + where(small < 0.01, series, ex.log(1 + small))


def _softmax(y: Expr, x: Expr) -> Expr:
    powers = ex.exp(x - x.max(y.setting))
    return powers * (1 / powers.sum(y.setting))


def _log_softmax(y: Expr, x: Expr) -> Expr:
    shifted = x - x.max(y.setting)
    return shifted - ex.log(ex.exp(shifted).sum(y.setting))


def _absolute(y: Expr, x: Expr) -> Expr:
    return where(x < 0, -x, x)


# The primitives that no backend needs to know, in terms of those that it does.
DEFINITIONS: dict[str, Callable[..., Expr]] = {
    "abs": _absolute,
    "log_softmax": _log_softmax,
    "maximum": lambda y, a, b: where(a < b, b, a),
    "rsqrt": lambda y, x: 1 / ex.sqrt(x),
    "softmax": _softmax,
    "softplus": _softplus,
}


def defined(root: Expr) -> Expr:
    """Return `root` with each primitive of DEFINITIONS replaced by its definition."""

    def define(node: Expr, *operands: Expr) -> Expr:
        return DEFINITIONS.get(node.kind, ex.rebuilt)(node, *operands)

    return ex.evaluate(root, define, {})


def gradients(y: Expr, dy: Expr, variables: Sequence[Expr]) -> list[Expr]:
    """Return the gradient of each of `variables`, given the gradient `dy` of `y`."""
    nodes = ex.walk([y])
    needed = set(variables)
    for node in nodes:
        if node.kind in DERIVATIVES and needed.intersection(node.operands):
            needed.add(node)
    terms: dict[Expr, list[Expr]] = defaultdict(list)
    terms[y].append(dy.expand(*y.shape))
    for node in reversed(nodes):
        if node.kind not in DERIVATIVES or not terms[node]:
            continue
        found = DERIVATIVES[node.kind](_total(terms[node], node), node, *node.operands)
        for operand, term in zip(node.operands, found, strict=True):
            if term is not None and operand in needed:
                terms[operand].append(_summed_to(term, operand.shape))
    return [_total(terms[variable], variable) for variable in variables]


def _summed_to(term: Expr, shape: ex.Sizes) -> Expr:
    """Sum a gradient over the axes along which its operand was broadcast.

    The first axis is the batch. It is summed last, so that the samples can be summed side by side.
    """
    axes = [axis for axis, size in enumerate(shape) if size < term.shape[axis]]
    if axes[:1] == [0]:
        return term.sum(*axes[1:]).sum(0)
    return term.sum(*axes)


def _total(terms: list[Expr], node: Expr) -> Expr:
    """Add up a node's gradient. The terms of its slices are joined, with zeros in any gaps."""
    rows: list[tuple[int, list[Expr]]] = []  # an axis, and the parts so far that lie along it

    def length(axis: int, parts: list[Expr]) -> int:
        return sum(part.shape[axis] for part in parts)

    def fill(axis: int, parts: list[Expr], stop: int) -> None:
        if gap := stop - length(axis, parts):
            parts.append(ex.constant(0).expand(*ex.resized(node.shape, axis, gap)))

    placed = [term for term in terms if term.kind == "place"]
    for term in sorted(placed, key=lambda term: term.setting):
        axis, start = term.setting
        if not rows or rows[-1][0] != axis or length(*rows[-1]) > start:
            rows.append((axis, []))
        fill(*rows[-1], start)
        rows[-1][1].append(term.operands[0])
    whole = [term for term in terms if term.kind != "place"]
    for axis, parts in rows:
        fill(axis, parts, node.shape[axis])
        whole.append(ex.concat(parts, axis))
    return reduce(add, whole) if whole else ex.constant(0).expand(*node.shape)
