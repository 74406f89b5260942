"""Edge cases of the arithmetic, and what a step may not do."""

import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from tests.support.backends import poison
from tests.support.cases import BOTH, BY_NAME, case, conv, linear, pool, ragged, rnn
from tests.support.trial import Trial
from trainnet.backends import ops
from trainnet.backends.activations import ACTIVATIONS
from trainnet.backends.ops import Tensor
from trainnet.data.raw_data import RawData
from trainnet.data.samples import samples_of
from trainnet.netcfg.geometry import Axis, Window
from trainnet.network.shorthands import spelled_out


def max_pool(backend, values):
    """Windows of 3, 2 apart, padded by 1. Returns y, and dx for a dy of 1, 10, 100."""
    axis = Axis(size=5, filter=3, stride=2, padding=1, padding_after=1)
    arrays = {
        "x": np.array(values, np.float32),
        "y": poison(3, "float32"),
        "choices": poison(3, "int32"),
        "dy": np.array([1, 10, 100], np.float32),
        "dx": poison(5, "float32"),
    }
    x, y, choices, dy, dx = (Tensor(k, (1, v.size, 1), v.dtype.name) for k, v in arrays.items())
    shared = {"window": Window(axes=(axis,)), "mode": "max", "lengths": None, "choices": choices}
    plan = [ops.Pooling(x=x, y=y, **shared), ops.PoolingBackward(x=x, dy=dy, dx=dx, **shared)]
    buffers = {name: backend.upload(array) for name, array in arrays.items()}
    backend.compile(plan, buffers).run()
    return backend.read(buffers["y"]), backend.read(buffers["dx"])


@pytest.mark.parametrize(
    ("x", "y", "dx"),
    [
        ([-5, -4, -3, -6, -7], [-4, -3, -6], [0, 1, 10, 100, 0]),
        ([2, 2, 2, 2, 2], [2, 2, 2], [1, 10, 0, 100, 0]),
        ([-np.inf] * 5, [-np.inf] * 3, [1, 10, 0, 100, 0]),
        ([9, np.nan, 9, 1, 2], [np.nan, np.nan, 2], [0, 11, 0, 0, 100]),
    ],
    ids=["padding never wins", "the first maximum", "minus infinity", "NaN passes"],
)
def test_max_pooling(x, y, dx, backend):
    assert_array_equal(np.concatenate(max_pool(backend, x)), [*y, *dx])


@pytest.mark.parametrize("kind", ACTIVATIONS)
def test_activations_at_the_extremes(kind, backend):
    values = np.array([np.nan, -1e30, -200, 200, 1e30], np.float32)
    x = Tensor("x", (5,))
    buffers = {"x": backend.upload(values)}
    op = ops.Activate(activation=ops.Activation(kind, 0.5), x=x, y=x)
    backend.compile([spelled_out(op)], buffers).run()
    expected = {
        "leaky_relu": [-5e29, -100, 200, 1e30],
        "sigmoid": [0, 0, 1, 1],
        "tanh": [-1, -1, 1, 1],
    }.get(kind, [0, 0, 200, 1e30])
    assert_allclose(backend.read(buffers["x"]), [np.nan, *expected], rtol=1e-6, atol=1e-7)


def test_the_backward_half_has_read_the_whole_sequence(device):
    trial = Trial(case("both", [6, 3], rnn("lstm", 5, direction_mode=BOTH), sequence=True))
    trial.x[1:3] = trial.x[0]
    trial.x[1, 0] += 1
    trial.x[2, -1] += 1
    outputs = trial.bind(device).outputs()
    assert np.abs(outputs[1:3, 0, 5:] - outputs[0, 0, 5:]).max(1).min() > 1e-4


def test_padding_to_5_or_to_50_steps_changes_nothing(device):
    layers = (
        conv(4, 3, padding=1),
        "batch_norm",
        rnn("gru", 5, direction_mode=BOTH, output="sequence"),
    )
    short, long = (
        Trial(ragged("padded", [steps, 3], *layers, linear(3), loss="cross_entropy"))
        for steps in (5, 50)
    )
    long.x[:], long.lengths[:] = 1e30, short.lengths
    long.x[:, :5], long.y[:, :5], long.start = short.x, short.y, short.start
    long.samples = samples_of(
        RawData.of("", long.x, long.y, lengths=long.lengths), long.config, long.scalers
    )
    assert_allclose(
        long.bind(device).train(range(3)), short.bind(device).train(range(3)), rtol=1e-5
    )
    for name, values in short.state().items():
        assert_allclose(long.state()[name], values, atol=1e-6, equal_nan=False)
    assert long.scorer().score(only="loss") == pytest.approx(
        short.scorer().score(only="loss"), rel=1e-5
    )


@pytest.mark.parametrize("loss", ["mse", "cross_entropy"])
def test_101_rows_score_the_same_at_any_batch_size(loss, device):
    trial = Trial(case("rows", [7], linear(3), loss=loss, batch=61)).bind(device)
    first, *others = (trial.scorer(batch).score(only="loss") for batch in (1, 32, 1000))
    assert first["samples"] == 101
    assert others == [pytest.approx(first, rel=1e-6)] * 2


def test_logits_of_1000_give_a_finite_loss(backend):
    trial = Trial(BY_NAME["softmax-folded"])
    trial.start["0.bias"][:] = np.linspace(-1000, 1000, 40)
    (loss,) = trial.bind(backend).train([0])
    assert 100 < loss < 2100
    assert 100 < trial.scorer().score(only="loss")["loss"] < 2100


@pytest.mark.parametrize("name", ["conv-pool-linear", "ragged-images", "rnn-every-step"])
def test_a_repeated_run_gives_the_same_bits(name, device):
    device.count = 3 if device.kind == "native" else None
    trial, runs = Trial(BY_NAME[name], "auto"), []
    for _ in range(2):
        trial.bind(device).train(range(6))
        runs.append(b"".join(values.tobytes() for values in trial.state().values()))
    assert runs[0] == runs[1]


def test_scoring_works_in_trainings_memory_and_does_not_disturb_it(backend):
    item = BY_NAME["conv-pool-linear"]
    alone, trial = Trial(item).bind(backend), Trial(item).bind(backend)
    before = {buffer.address for buffer in trial.engine.buffers.values()}
    scorers = [trial.scorer(batch) for batch in (item.batch, 2, item.batch)]
    gathered = trial.engine.buffers[scorers[0].forward.plan.gather.x.name]
    assert gathered.address in before
    for step in range(3):
        assert trial.train([step]) == alone.train([step])
        losses = [scorer.score()["loss"] for scorer in scorers]
        assert_allclose(losses, losses[0], rtol=1e-5)


def test_steps_neither_allocate_nor_cross_to_the_host(device, monkeypatch):
    trial = Trial(case("still", [1, 14, 12], conv(20, 5), pool("max", 2), linear(4))).bind(device)
    trial.train([0])
    steps = trial.plan.feed_rows
    trial.engine.feed(trial.plan, np.zeros((steps, 5), np.int32))
    for name in ("allocate", "_read", "_write"):
        monkeypatch.setattr(device, name, pytest.fail)
    tracemalloc.start()
    trial.stepper.program.run(steps)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    monkeypatch.undo()
    assert trial.engine.read(trial.plan.gather.clock)[ops.Clock.NEXT] == steps
    assert peak < 8 * steps
