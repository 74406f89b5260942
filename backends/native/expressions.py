"""Traces expressions into LLVM's vector instructions."""

import operator
from collections.abc import Callable

from trainnet.backends import expressions as ex
from trainnet.backends.activations import DY, X, Y
from trainnet.backends.derivatives import defined
from trainnet.backends.expressions import Expr
from trainnet.backends.native import maths
from trainnet.backends.native.vectors import Code, Lanes, where
from trainnet.backends.ops import Activation

_PRIMITIVES: dict[str, Callable[..., Lanes]] = {
    "add": operator.add,
    "subtract": operator.sub,
    "multiply": operator.mul,
    "divide": operator.truediv,
    "less": operator.lt,
    "equal": lambda a, b: a.compare("==", b),
    "is_nan": Lanes.is_nan,
    "and": operator.and_,
    "where": where,
    "sqrt": Lanes.sqrt,
    "exp": maths.exp,
    "log": maths.log,
    "sigmoid": maths.sigmoid,
    "tanh": maths.tanh,
    "normal_cdf": maths.normal_cdf,
}


def trace(
    code: Code, root: Expr, known: dict[Expr, Lanes], load: Callable[[str], Lanes] | None = None
) -> Lanes:
    """Emit `root`, and add its nodes to `known`. `load` gives a variable that is not in there."""

    def emit(node: Expr, *operands: Lanes) -> Lanes:
        if node.kind == "constant":
            return code.lanes(node.setting)
        if node.kind == "variable" and load:
            return load(node.setting)
        return _PRIMITIVES[node.kind](*operands)

    return ex.evaluate(defined(root), emit, known)


def activate(activation: Activation, x: Lanes) -> Lanes:
    return trace(x.code, activation.formula, {X: x})


def activate_backward(activation: Activation, saved: Lanes, dy: Lanes) -> Lanes:
    """Return dx. `saved` is the output if the derivative follows from that, and else the input."""
    return trace(dy.code, activation.gradient, {X: saved, Y: saved, DY: dy})
