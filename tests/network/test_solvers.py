"""Update rules on supplied gradients, schedules, accumulation, clipping and averaging."""

import math

import numpy as np
import pytest
from numpy.testing import assert_allclose

from tests.support.backends import TOO_MANY, poison
from tests.support.cases import solver_case
from tests.support.trial import Trial, draft_of
from trainnet.backends import ops
from trainnet.backends.ops import Control, Tensor
from trainnet.netcfg.sections.solver import RULE_KEYS
from trainnet.network import schedules
from trainnet.network.solver import state_roles

SIZE = 1003


def solver_of(text):
    return draft_of(f"layers: [relu]\nsolver: {text}").solver


def reference_step(rule, weight, gradient, first, second, step):
    """Apply one step of PyTorch's documented rule, with its default settings written out."""
    if rule == "sgd":
        return weight - 1e-3 * gradient, first, second
    if rule == "nesterov":
        first = 0.9 * first + gradient
        return weight - 1e-3 * (gradient + 0.9 * first), first, second
    if rule == "adagrad":
        second = second + gradient**2
        return weight - 1e-2 * gradient / (np.sqrt(second) + 1e-10), first, second
    if rule == "rmsprop":
        second = 0.99 * second + 0.01 * gradient**2
        return weight - 1e-2 * gradient / (np.sqrt(second) + 1e-8), first, second
    if rule == "adadelta":
        second = 0.9 * second + 0.1 * gradient**2
        change = np.sqrt(first + 1e-6) / np.sqrt(second + 1e-6) * gradient
        return weight - change, 0.9 * first + 0.1 * change**2, second
    first = 0.9 * first + 0.1 * gradient
    second = 0.999 * second + 0.001 * gradient**2
    change = first / (1 - 0.9**step) / (np.sqrt(second / (1 - 0.999**step)) + 1e-8)
    if rule == "adamw":
        weight = weight * (1 - 1e-5)
    return weight - 1e-3 * change, first, second


def bind(backend, **arrays):
    buffers = {name: backend.upload(np.asarray(v, np.float32)) for name, v in arrays.items()}
    return {name: Tensor(name, (buffer.size,)) for name, buffer in buffers.items()}, buffers


@pytest.mark.parametrize("rule", RULE_KEYS)
def test_rules_at_their_default_epsilons(rule, backend):
    solver = solver_of(rule)
    random = np.random.default_rng(0)
    table = schedules.controls(solver, np.arange(4), 4)
    gradients = random.standard_normal((4, SIZE)) * 10.0 ** random.integers(-10, 2, SIZE)
    start = random.standard_normal(SIZE).astype(np.float32) / 100
    expected = start.astype(np.float64), 0, 0
    for step, gradient in enumerate(gradients):
        expected = reference_step(rule, expected[0], gradient, *expected[1:], step + 1)
    for count in (1, 2, 3, 7, TOO_MANY[backend.kind]):
        backend.count = count
        state = dict.fromkeys(state_roles(solver), np.zeros(SIZE))
        tensors, buffers = bind(backend, controls=table[0], weight=start, dweight=start, **state)
        program = backend.compile(
            [ops.Update(rule=rule, penalized=rule == "adamw", **tensors)], buffers
        )
        for controls, gradient in zip(table, gradients, strict=True):
            backend.write(buffers["controls"], controls)
            backend.write(buffers["dweight"], gradient)
            program.run()
        assert_allclose(backend.read(buffers["weight"]), expected[0], rtol=1e-5, atol=1e-8)


@pytest.mark.parametrize("size", [0.001, 1, 1e25])
def test_accumulation_and_the_clipping_factor(size, backend):
    x = np.random.default_rng(0).standard_normal(SIZE) * size
    for count in (1, 2, 3, 7, TOO_MANY[backend.kind]):
        backend.count = count
        controls = np.zeros(len(Control))
        controls[Control.CLIP_NORM] = 2
        t, buffers = bind(
            backend, controls=controls, x=x, total=poison(SIZE, "f4"), factor=[np.nan]
        )
        adding = ops.Accumulate(controls=t["controls"], x=t["x"], total=t["total"])
        clipping = ops.ClipFactor(controls=t["controls"], x=t["total"], factor=t["factor"])
        program = backend.compile([adding, clipping], buffers)
        program.run()
        controls[Control.CONTINUES] = 1
        backend.write(buffers["controls"], controls)
        program.run(2)
        assert_allclose(backend.read(buffers["total"]), 3 * x, rtol=1e-6)
        assert_allclose(
            backend.read(buffers["factor"]), min(2 / np.linalg.norm(3 * x), 1), rtol=1e-5
        )


def test_accumulated_batches_equal_one_large_batch(device):
    """Two steps of 5 + 3 samples end where two steps of all 8 do."""
    adam = "{type: adam, epsilon: 1e-3, learning_rate: 0.01, accumulate: %d}"
    parts = Trial(solver_case(adam % 2))
    whole = Trial(solver_case(adam % 1))
    whole.plan, _ = Trial(solver_case(adam % 1, batch=8))._plan()
    assert_allclose(parts.bind(device).train([0, 1]), whole.bind(device).train([0, 1]), rtol=1e-5)
    for name, values in whole.state().items():
        assert_allclose(parts.state()[name], values, atol=1e-6)


def test_the_average_starts_at_the_first_step_and_decays(backend):
    trial = Trial(solver_case("{type: sgd, learning_rate: 0.5, average: 0.75}")).bind(backend)
    expected = None
    for step in range(3):
        trial.train([step])
        now = trial.state()
        expected = {k: 0.75 * expected[k] + 0.25 * now[k] for k in now} if expected else now
    for name, values in trial.state("average").items():
        assert_allclose(values, expected[name], atol=1e-7)


@pytest.mark.parametrize(
    ("keys", "factors"),
    [
        ("schedule: fixed", {0: 1, 99: 1}),
        ("schedule: step, stepsize: 10, gamma: 0.5", {9: 1, 10: 0.5, 35: 0.125}),
        ("schedule: multistep, stepvalue: [20, 5]", {4: 1, 5: 0.1, 19: 0.1, 20: 0.01}),
        ("schedule: exp, gamma: 0.9", {0: 1, 3: 0.729}),
        ("schedule: inv, gamma: 0.1, power: 2", {0: 1, 10: 0.25}),
        ("schedule: poly, power: 2", {0: 1, 50: 0.25}),
        ("schedule: sigmoid, gamma: -1, stepsize: 50", {50: 0.5, 52: 1 / (1 + math.e**2)}),
        ("schedule: cosine", {0: 1, 50: 0.5, 100: 0}),
        ("schedule: one_cycle", {0: 0.04, 15: 0.52, 30: 1, 65: 0.5, 100: 0}),
        ("schedule: cosine, warmup_steps: 20", {0: 0.05, 19: 1, 20: 1, 60: 0.5}),
    ],
)
def test_schedules(keys, factors):
    rates = schedules.rates(solver_of(f"{{learning_rate: 2, {keys}}}"), np.array([*factors]), 100)
    assert_allclose(rates, [2 * factor for factor in factors.values()], atol=1e-12)
