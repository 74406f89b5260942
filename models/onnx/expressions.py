"""Translates expressions into ONNX nodes.

An exported model takes any batch, and sequences of any length. An expression has fixed sizes, so
two numbers that no real size can equal stand in for those.
"""

import numpy as np

from trainnet.backends import expressions as ex
from trainnet.backends.expressions import Expr
from trainnet.models.onnx.graph import Graph

ANY_BATCH = 2**61 - 1  # both are primes
ANY_STEPS = 2**89 - 1

# The primitives that are one node on the same operands.
_NODES = {
    "add": "Add",
    "subtract": "Sub",
    "multiply": "Mul",
    "divide": "Div",
    "less": "Less",
    "equal": "Equal",
    "is_nan": "IsNaN",
    "and": "And",
    "where": "Where",
    "maximum": "Max",
    "abs": "Abs",
    "exp": "Exp",
    "log": "Log",
    "sqrt": "Sqrt",
    "sigmoid": "Sigmoid",
    "tanh": "Tanh",
    "softplus": "Softplus",
    "product": "MatMul",
}


class Translator:
    """A translator adds the nodes of expressions to a graph. `names` has those of their leaves."""

    def __init__(self, graph: Graph, names: dict[Expr, str]) -> None:
        self.graph = graph
        self.names = names
        self.free_sizes: dict[int, str] = {}  # ANY_BATCH and ANY_STEPS, each as int64 [1]

    def name_of(self, root: Expr) -> str:
        return ex.evaluate(root, self._node, self.names)

    def sizes(self, *sizes: int) -> str:
        """Return sizes as one int64 vector, with the real batch and steps in place of any."""
        graph = self.graph
        parts = []
        for size in sizes:
            factors = []
            for stand_in, name in self.free_sizes.items():
                while size % stand_in == 0:
                    size //= stand_in
                    factors.append(name)
            part = factors.pop() if factors and size == 1 else graph.int64([size])
            for factor in factors:
                part = graph.op("Mul", part, factor)
            parts.append(part)
        return graph.op("Concat", *parts, axis=0)

    def _node(self, node: Expr, *operands: str) -> str:
        graph = self.graph
        op = graph.op
        match node.kind:
            case "constant":
                return graph.constant(node.setting)
            case "maximum" if node.operands[1] == ex.constant(0):  # runtimes fuse this node
                return op("Relu", operands[0])
            case "rsqrt":
                return op("Reciprocal", op("Sqrt", *operands))
            case "normal_cdf":
                erf = op("Erf", op("Div", *operands, graph.constant(2**0.5)))
                return op("Mul", op("Add", erf, graph.constant(1)), graph.constant(0.5))
            case "softmax":
                return op("Softmax", *operands, axis=node.setting)
            case "log_softmax":
                return op("LogSoftmax", *operands, axis=node.setting)
            case "sum":
                return op("ReduceSum", *operands, graph.int64(node.setting))
            case "max":
                return op("ReduceMax", *operands, axes=node.setting)
            case "reshape":
                return op("Reshape", *operands, self.sizes(*node.shape))
            case "expand":
                return op("Expand", *operands, self.sizes(*node.shape))
            case "permute":
                return op("Transpose", *operands, perm=node.setting)
            case "slice":
                axis, start = node.setting
                stop = self.sizes(start + node.shape[axis])
                return op("Slice", *operands, graph.int64([start]), stop, graph.int64([axis]))
            case "concat":
                return op("Concat", *operands, axis=node.setting)
            case "arange":
                count = op("Squeeze", self.sizes(node.size))
                return graph.cast(op("Range", graph.int64(0), count, graph.int64(1)), np.float32)
            case "take":
                table, numbers = operands
                return op("Gather", table, graph.cast(numbers, np.int64))
        return op(_NODES[node.kind], *operands)
