"""Lowers expressions to generic ops.

A reshape, permutation, slice or concatenation becomes a view wherever strides can express it.
Elementwise primitives, and the reductions among them that share their axes, become one map.
"""

from trainnet.backends import expressions as ex
from trainnet.backends.derivatives import defined, inverse_permutation
from trainnet.backends.expressions import Expr, Sizes
from trainnet.backends.generic_ops import BatchedProduct, Map, ScatterAdd, Take, is_row_major
from trainnet.backends.ops import Tensor
from trainnet.backends.views import COUNTING, View
from trainnet.network.builder import Builder

_VIEWS = ("tensor", "arange", "reshape", "permute", "slice")
_OWN_OPS = ("concat", "product", "take", "scatter_add")


class ExpressionOps:
    """Emits the ops of expressions whose leaves come from `Tensor.expression`.

    It remembers what it has stored. So a backward pass reads the forward pass's results, and
    computes only its elementwise values again.
    """

    def __init__(self, builder: Builder) -> None:
        self.builder = builder
        self._stored: dict[Expr, View] = {}

    def store(self, expression: Expr, tensor: Tensor) -> None:
        """Emit the ops that write `expression` to the start of `tensor`, in row-major order."""
        self._write(defined(expression), View.of(tensor, expression.shape))

    def _temporary(self, shape: Sizes) -> View:
        return View.of(self.builder.temporary(*shape), shape)

    def _view(self, node: Expr) -> View:
        """Return where a node's values lie, after emitting any ops that must compute them."""
        if node in self._stored:
            return self._stored[node]
        match node.kind:
            case "tensor":
                return View.of(node.setting, node.shape)
            case "arange":
                return View.of(COUNTING, node.shape)
            case "permute":
                return self._view(node.operands[0]).permute(node.setting)
            case "slice":
                axis, start = node.setting
                return self._view(node.operands[0]).slice(axis, start, node.shape[axis])
            case "reshape":
                (operand,) = node.operands
                reshaped = self._view(operand).reshape(node.shape)
                return reshaped or View.of(self._whole(operand), node.shape)
        view = self._temporary(node.shape)
        self._write(node, view)
        return view

    def _whole(self, node: Expr) -> Tensor:
        """Return a float32 tensor that holds just the node's values, in row-major order."""
        view = self._view(node)
        if not view.is_whole or view.tensor.dtype != "float32" or view.tensor == COUNTING:
            copy = self._temporary(node.shape)
            self._copy(view, copy)
            self._stored[node] = copy
            return copy.tensor
        return view.tensor

    def _copy(self, source: View, target: View) -> None:
        self.builder.emit(Map.of({target: source.read()}))

    def _write(self, node: Expr, target: View) -> None:
        if node in self._stored:
            self._copy(self._stored[node], target)
            return
        if node.kind == "reshape" and (reshaped := target.reshape(node.operands[0].shape)):
            self._write(node.operands[0], reshaped)
        elif node.kind == "permute":
            self._write(node.operands[0], target.permute(inverse_permutation(node.setting)))
        elif node.kind == "concat":
            self._concat(node, target)
        elif node.kind == "product" and is_row_major(target):
            a, b = node.operands
            self._product(a, b, target)
        elif node.kind == "product" and is_row_major(target.transposed()):
            a, b = node.operands
            self._product(b.transposed(), a.transposed(), target.transposed())
        elif node.kind in ("take", "scatter_add") and target.is_whole:
            self._by_numbers(node, target.tensor)
        elif node.kind in _VIEWS + _OWN_OPS:
            self._copy(self._view(node), target)
            return
        else:
            self._map(node, target)
        self._stored[node] = target

    def _concat(self, node: Expr, target: View) -> None:
        axis = node.setting
        start = 0
        for part in node.operands:
            self._write(part, target.slice(axis, start, part.shape[axis]))
            start += part.shape[axis]

    def _product(self, a: Expr, b: Expr, target: View) -> None:
        def matrices(node: Expr) -> View:
            view = self._view(node)
            is_in_memory = view.tensor.dtype == "float32" and view.tensor != COUNTING
            if is_in_memory and (is_row_major(view) or is_row_major(view.transposed())):
                return view
            return View.of(self._whole(node), node.shape)

        self.builder.emit(BatchedProduct(a=matrices(a), b=matrices(b), c=target))

    def _by_numbers(self, node: Expr, target: Tensor) -> None:
        width = node.shape[-1]
        source = self._whole(node.operands[0]).view(-1, width)
        numbers = self._whole(node.operands[1])
        target = target.view(-1, width)
        if node.kind == "take":
            self.builder.emit(Take(table=source, numbers=numbers, y=target))
        else:
            self.builder.emit(ScatterAdd(x=source, numbers=numbers, table=target))

    def _is_operand(self, node: Expr) -> bool:
        """Return whether a map must read this node, rather than compute it."""
        return node in self._stored or node.kind in _VIEWS + _OWN_OPS

    def _reduction_under(self, root: Expr) -> Expr | None:
        """Return the reduction nearest to `root` whose map can also compute `root`."""
        operands = set(filter(self._is_operand, ex.walk([root])))
        for node in reversed(ex.walk([root], operands)):
            if node.kind in ex.REDUCTIONS and root.shape in (node.shape, node.operands[0].shape):
                return node
        return None

    def _map(self, root: Expr, target: View) -> None:
        """Emit one map for `root`.

        It also stores each value that follows from its reductions alone, such as a row's mean, in
        case a backward pass needs it. Fusion drops the ones that nothing reads.
        """
        reduction = self._reduction_under(root)
        shape = reduction.operands[0].shape if reduction else root.shape
        axes = reduction.setting if reduction else ()
        formulas: dict[Expr, Expr] = {}
        statistics: list[Expr] = []

        def formula(node: Expr) -> Expr:
            if node in formulas:
                return formulas[node]
            is_reduction = node.kind in ex.REDUCTIONS
            is_foreign = is_reduction and (node.setting, node.operands[0].shape) != (axes, shape)
            if is_foreign or self._is_operand(node):
                formulas[node] = self._view(node).expand(shape).read()
            elif node.kind == "expand":
                formulas[node] = formula(node.operands[0])
            else:
                operands = [formula(operand) for operand in node.operands]
                formulas[node] = Expr(node.kind, operands, (), None if operands else node.setting)
                follows = any(operand in statistics for operand in node.operands)
                if is_reduction or (reduction and follows and node.shape == reduction.shape):
                    statistics.append(node)
            return formulas[node]

        writes = {target.expand(shape): formula(root)}
        for node in statistics:
            if node != root and node.kind not in ex.CONDITIONS:
                self._stored[node] = self._temporary(node.shape)
                writes[self._stored[node].expand(shape)] = formulas[node]
        reduced = tuple(axis in axes for axis in range(len(shape)))
        self.builder.emit(Map.of(writes, reduced))
