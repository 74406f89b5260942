"""Prints expressions as C++, from numbers and our own names but never a user's text."""

from collections.abc import Mapping

from trainnet.backends import expressions as ex
from trainnet.backends.derivatives import defined
from trainnet.backends.expressions import Expr

# The functions that are not CUDA's own are in kernels/common.cu.
_PRIMITIVES = {
    "add": "{} + {}",
    "subtract": "{} - {}",
    "multiply": "{} * {}",
    "divide": "{} / {}",
    "less": "{} < {}",
    "equal": "{} == {}",
    "is_nan": "{0} != {0}",
    "and": "{} && {}",
    "where": "{} ? {} : {}",
    "sqrt": "sqrtf({})",
    "exp": "__expf({})",
    "log": "logf({})",
    "sigmoid": "fast_sigmoid({})",
    "tanh": "fast_tanh({})",
    "normal_cdf": "normal_cdf({})",
}


def statements(results: Mapping[str, Expr], names: Mapping[Expr, str]) -> list[str]:
    """Return the statements that compute all of `results`, and then store them.

    Each key is a statement with `{}` for its result. `names` has the C++ of the nodes that are
    known. Any other variable stands for itself.
    """
    lines: list[str] = []

    def printed(node: Expr, *operands: str) -> str:
        if node.kind == "constant":
            return f"{node.setting:.9e}f"
        if node.kind == "variable":
            return str(node.setting)
        name = f"v{len(lines)}"
        lines.append(f"const auto {name} = {_PRIMITIVES[node.kind].format(*operands)};")
        return name

    known = dict(names)
    stores = [
        statement.format(ex.evaluate(defined(root), printed, known))
        for statement, root in results.items()
    ]
    return lines + stores
