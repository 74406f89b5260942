"""Turns an expression over layers' values and parameters into forward and backward ops."""

from trainnet.backends import expressions as ex
from trainnet.backends.derivatives import gradients
from trainnet.backends.expressions import Expr
from trainnet.backends.ops import Tensor
from trainnet.netcfg.shapes import Shape
from trainnet.network.builder import Builder, Value
from trainnet.network.expression_ops import ExpressionOps
from trainnet.network.parameters import Order, Parameter


class Composer:
    """A composer hands out values and parameters as expressions, and lowers what is made of them.

    A parameter may appear in only one of the expressions that it writes.
    """

    def __init__(self, builder: Builder) -> None:
        self.builder = builder
        self._ops = ExpressionOps(builder)
        self._learning: dict[Expr, Value | Parameter] = {}
        self._values: dict[Expr, Value] = {}  # all that have been read

    def read(self, value: Value) -> Expr:
        """Return a value as [batch, steps, positions, channels]. An absent axis has size 1."""
        value = self.builder.arranged(value)
        leaf = value.tensor.expression(self.builder.batch, value.steps, -1, value.shape.channels)
        self._values[leaf] = value
        if value.learns:
            self._learning[leaf] = value
        return leaf

    def weight(self, parameter: Parameter) -> Expr:
        """Return a parameter in the layout that kernels read."""
        leaf = self.builder.weight(parameter).expression()
        if parameter.is_trained:
            self._learning[leaf] = parameter
        return leaf

    def write(self, y: Expr, shape: Shape, lengths: Tensor) -> Value:
        """Emit the ops of `y`, which holds a batch of `shape` channels last, and its gradient's."""
        if y in self._values and self._values[y].shape == shape:
            return self._values[y]
        builder = self.builder
        leaves = [node for node in ex.walk([y]) if node in self._learning]
        tensor = builder.temporary(builder.batch * shape.size)
        out = Value(tensor, shape, Order.channels_last(shape.dims), lengths, learns=bool(leaves))
        self._ops.store(y, tensor)

        def backward(dy: Tensor) -> None:
            found = gradients(y, dy.expression(*y.shape), leaves)
            for leaf, gradient in zip(leaves, found, strict=True):
                self._store_gradient(self._learning[leaf], gradient)

        builder.on_backward(out, backward)
        return out

    def _store_gradient(self, owner: Value | Parameter, gradient: Expr) -> None:
        if isinstance(owner, Parameter):
            self._ops.store(gradient, owner.tensor("gradient"))
        elif gradient.kind == "tensor":  # the output's own gradient, as in a sum
            self.builder.pass_back(owner, gradient.setting)
        else:
            self._ops.store(gradient, self.builder.needed_gradient(owner))
