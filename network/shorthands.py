"""The map that each shorthand op stands for."""

from dataclasses import replace

from trainnet.backends import expressions as ex
from trainnet.backends import ops
from trainnet.backends.activations import DY, X, Y
from trainnet.backends.derivatives import defined
from trainnet.backends.expressions import Expr
from trainnet.backends.generic_ops import Map
from trainnet.backends.ops import Op, Tensor
from trainnet.backends.views import COUNTING, View


def spelled_out(op: Op) -> Op:
    """Return the map that a shorthand stands for, and any other op as it is."""
    if not isinstance(op, ops.Shorthand):
        return op
    target, formula = _write(op)
    return replace(Map.of({target: defined(formula)}), layer=op.layer, backward=op.backward)


def _flat(tensor: Tensor) -> View:
    return View.of(tensor.view(-1))


def _write(op: ops.Shorthand) -> tuple[View, Expr]:
    match op:
        case ops.Activate():
            return _flat(op.y), ex.substitute(op.activation.formula, {X: _flat(op.x).read()})
        case ops.ActivateBackward():
            saved = _flat(op.saved).read()
            reads = {X: saved, Y: saved, DY: _flat(op.dy).read()}
            return _flat(op.dx), ex.substitute(op.activation.gradient, reads)
        case ops.Add():
            return _flat(op.y), _flat(op.x).read() + _flat(op.other).read()
        case ops.Transpose():
            return View.of(op.y), View.of(op.x).transposed().read()
    assert isinstance(op, ops.Mask)
    shape = op.x.shape
    batch, steps, _ = shape
    step = View.of(COUNTING, (1, steps, 1)).expand(shape).read()
    length = View.of(op.lengths, (batch, 1, 1)).expand(shape).read()
    return View.of(op.y), ex.where(step < length, View.of(op.x).read(), 0)
