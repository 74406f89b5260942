"""Expressions and their gradients, lowered to the generic ops, against NumPy in float64."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from tests.support.backends import poison
from trainnet.backends import expressions as ex
from trainnet.backends.derivatives import gradients
from trainnet.backends.generic_ops import Map
from trainnet.backends.ops import Tensor
from trainnet.network.builder import Builder
from trainnet.network.expression_ops import ExpressionOps
from trainnet.network.map_fusion import fuse_maps

NUMBERS = np.array([2, 0, 2, 4, 2, 1, 0], np.float32)
# The operands' shapes, the expression, and the same in NumPy.
FORMULAS = {
    "moved": (
        [(3, 4, 10), (3, 2, 4)],
        lambda a, b, _: ex.concat([a.slice(2, 1, 4), b.permute(0, 2, 1), a.slice(2, 2, 8)], 2),
        lambda a, b: np.concatenate([a[..., 1:4], b.transpose(0, 2, 1), a[..., 2:8]], 2),
    ),
    "broadcast": (
        [(3, 70, 12), (3, 1, 12), (12,)],
        lambda a, b, c, _: (a - a.mean(1)) / ex.sqrt(abs(b) + 1) * c + a.max(2),
        lambda a, b, c: (
            (a - a.mean(1, keepdims=True)) / np.sqrt(abs(b) + 1) * c + a.max(2, keepdims=True)
        ),
    ),
    "long rows": (
        [(3, 1031)],
        lambda a, _: ex.log(ex.softplus(a * 4)) * ex.exp(a).mean(1),
        lambda a: np.log(np.logaddexp(a * 4, 0)) * np.exp(a).mean(1, keepdims=True),
    ),
    "products": (
        [(2, 37, 3, 6), (2, 3, 6, 41)],
        lambda a, b, _: (a.permute(0, 2, 1, 3) @ b).transposed(),
        lambda a, b: (a.transpose(0, 2, 1, 3) @ b).swapaxes(2, 3),
    ),
    "rows by number": (
        [(6, 11)],
        lambda table, numbers: ex.take(table, numbers).reshape(7, 1, 11).expand(7, 2, 11),
        lambda table: table[NUMBERS.astype(int)][:, None].repeat(2, 1),
    ),
}


def lowered(results):
    """Return the fused ops that write each expression to the tensor of its name."""
    builder = Builder({}, scope="test", batch=1, training=False)
    emitter = ExpressionOps(builder)
    for name, expression in results.items():
        emitter.store(expression, Tensor(name, (expression.size,)))
    return fuse_maps(builder.ops, "test/")


def computed(results, given, backend):
    plan = lowered(results)
    tensors = {tensor.name: tensor for op in plan for tensor in op.tensors().values()}
    buffers = {
        name: backend.upload(given.get(name, poison(tensor.size, "float32")).astype(np.float32))
        for name, tensor in tensors.items()
    }
    backend.compile(plan, buffers).run()
    backend.check_guards()
    return {name: backend.read(buffers[name]).reshape(y.shape) for name, y in results.items()}


@pytest.mark.parametrize("name", FORMULAS)
def test_values_and_gradients(name, backend):
    shapes, formula, in_numpy = FORMULAS[name]
    random = np.random.default_rng(0)
    arrays = [random.standard_normal(shape) for shape in shapes]
    leaves = [Tensor(f"x{at}", shape).expression() for at, shape in enumerate(shapes)]
    y = formula(*leaves, Tensor("numbers", NUMBERS.shape).expression())
    dy = random.standard_normal(y.shape)
    slopes = gradients(y, Tensor("dy", y.shape).expression(), leaves)
    results = {"y": y, **{f"dx{at}": slope for at, slope in enumerate(slopes)}}
    given = {"numbers": NUMBERS, "dy": dy, **{f"x{at}": x for at, x in enumerate(arrays)}}
    backend.count = 3
    found = computed(results, given, backend)
    assert_allclose(found["y"], in_numpy(*arrays), rtol=2e-5, atol=2e-5, equal_nan=False)
    for at, x in enumerate(arrays):
        direction = random.standard_normal(x.shape)
        ahead, behind = (
            (in_numpy(*arrays[:at], x + step * direction, *arrays[at + 1 :]) * dy).sum()
            for step in (1e-7, -1e-7)
        )
        slope = (found[f"dx{at}"] * direction).sum()
        assert slope == pytest.approx((ahead - behind) / 2e-7, rel=1e-4, abs=1e-3)


def test_a_number_outside_the_table_reads_nothing(backend):
    numbers = np.array([1, -1, 2, np.nan, 1e30])
    y = ex.take(Tensor("table", (2, 1)).expression(), Tensor("numbers", (5,)).expression())
    found = computed({"y": y}, {"table": np.array([5, 7]), "numbers": numbers}, backend)
    assert found["y"].ravel().tolist() == [7, 0, 0, 0, 0]


def test_neighbouring_maps_and_reductions_are_one_op():
    a, b, total = (Tensor(name, (4, 6)).expression() for name in ("a", "b", "total"))
    (op,) = lowered({"total": a + b, "y": ex.softmax(ex.tanh(total), 1)})
    assert isinstance(op, Map)
    assert [view.tensor.name for view in op.reads + op.writes] == ["a", "b", "total", "y"]
