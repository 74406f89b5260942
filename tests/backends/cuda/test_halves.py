"""Products of 16-bit operands, and tensors that are stored as bfloat16."""

from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from tests.support import backends
from tests.support.cases import case, linear
from tests.support.files import write_job
from tests.support.halves import HALF_CASES, count_every_layer_as_large
from tests.support.kills import assert_same_run
from tests.support.rounding import BFLOAT16_ROUNDOFF, STEPS, TF32_ROUNDOFF, ExactRun
from tests.support.trial import Trial
from trainnet.backends.cuda import half_tiling
from trainnet.data.raw_data import RawData
from trainnet.data.samples import samples_of

ROUNDOFFS = {"auto": TF32_ROUNDOFF, "bfloat16": BFLOAT16_ROUNDOFF}
HOPPER = replace(backends.LAPTOP, capability=90, shared_bytes=227 * 1024)


@pytest.fixture(autouse=True)
def _large_layers(monkeypatch):
    count_every_layer_as_large(monkeypatch)


def checked_state(exact, trial, backend):
    losses = trial.bind(backend).train(STEPS)
    roundoff = ROUNDOFFS[trial.config.train.precision]
    assert_allclose(losses, exact.losses, rtol=6 * roundoff, equal_nan=False)
    state = trial.state()
    exact.check_each_tensor(state)
    backend.check_guards()
    return np.concatenate([values.ravel() for values in state.values()])


@pytest.mark.parametrize("precision", ROUNDOFFS)
@pytest.mark.parametrize("item", HALF_CASES, ids=str)
def test_cuda_halves_keep_each_tensor_within_their_rounding(item, precision):
    """This holds when planned for this card or a small one. The number of blocks changes no bit."""
    cuda = backends.guarded("cuda")
    exact = ExactRun(item, ROUNDOFFS[precision])
    trial = Trial(item, precision)
    for cuda.is_laptop in (False, True):
        cuda.count = None
        usual = checked_state(exact, trial, cuda)
        cuda.count = 3
        assert_array_equal(checked_state(exact, trial, cuda), usual)


@pytest.mark.parametrize("shape", half_tiling.SHAPES, ids=str)
def test_cuda_halves_in_each_tile_shape(shape, monkeypatch):
    cuda = backends.guarded("cuda")
    if shape.shared_bytes > cuda.gpu.target.shared_bytes:
        pytest.skip("this card has no room for the tile")
    monkeypatch.setattr(half_tiling, "SHAPES", [shape])
    monkeypatch.setattr(half_tiling, "choose", half_tiling.choose.__wrapped__)
    item = HALF_CASES[0]
    checked_state(ExactRun(item, TF32_ROUNDOFF), Trial(item, "auto"), cuda)


@pytest.mark.parametrize("name", ["emulated", "cuda"])
def test_auto_keeps_its_bits_far_outside_the_range_of_float16(name):
    """After one step, the momentum is the gradient."""
    item = case("range", [16], linear(8, bias=False), batch=9)
    for scale in (1e-15, 1e12):
        trial = Trial(item, "auto")
        scaled = RawData.of("the case", trial.x * np.float32(scale), trial.y)
        trial.samples = samples_of(scaled, trial.config, trial.scalers)
        gradients = []
        for backend in map(backends.guarded, (name, "native")):
            trial.bind(backend).train([0])
            (gradient,) = trial.state("first").values()
            gradients.append(gradient.astype(np.float64))
        rounded, exact = gradients
        assert 0 < np.linalg.norm(rounded - exact) < 2 * TF32_ROUNDOFF * np.linalg.norm(exact)


@pytest.mark.parametrize(
    ("name", "precision", "target"),
    [
        pytest.param("halves-resnet", "bfloat16", HOPPER, marks=pytest.mark.exhaustive),
        ("halves-strided", "auto", backends.LAPTOP),
    ],
)
def test_emulated_halves_keep_each_tensor_within_their_rounding(name, precision, target):
    item = next(item for item in HALF_CASES if item.name == name)
    emulated = backends.guarded("emulated")
    emulated.gpu.target = target
    checked_state(ExactRun(item, ROUNDOFFS[precision]), Trial(item, precision), emulated)


def test_bfloat16_resumes_to_the_same_bits_and_native_says_that_it_has_none(cli, backend_name):
    write_job()
    on = "--backend", backend_name
    train = "train", "net.yaml", "--precision", "bfloat16", *on
    said = cli(*train, "--epochs", 2, "--out", "whole").err
    assert ("trains in float32" in said) == (backend_name == "native")
    cli(*train, "--epochs", 1, "--out", "halted")
    cli("resume", "halted", "--epochs", 2, *on)
    assert_same_run("halted", "whole")
