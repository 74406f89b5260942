"""Random networks: native against PyTorch, and cuda against native. `--draws N` tries more."""

import pytest
from numpy.testing import assert_allclose

from tests.support import backends
from tests.support.random_networks import draw
from tests.support.trial import Trial
from trainnet.netcfg.layers import LAYERS

STEPS = range(4)
CLOSE = {"rtol": 1e-4, "atol": 1e-4, "equal_nan": False}
AUGMENTED = "{source: mnist, augment: {shift: 1, rotate: 20, flip: true}}"
pytestmark = pytest.mark.filterwarnings("ignore:Using padding='same'")


def pytest_generate_tests(metafunc):
    if "seed" in metafunc.fixturenames:
        metafunc.parametrize("seed", range(metafunc.config.getoption("--draws")))


def assert_same(ours, theirs, case):
    assert_allclose(ours.train(STEPS), theirs.train(STEPS), err_msg=repr(case), **CLOSE)
    state = ours.state()
    for name, values in theirs.state().items():
        assert_allclose(state[name], values, err_msg=f"{name} of {case!r}", **CLOSE)


def test_native_matches_pytorch(seed):
    pytest.importorskip("torch", reason="the comparisons with PyTorch need PyTorch")
    from tests.support.torch_twin import Twin

    case = draw(seed)
    native = backends.guarded("native")
    native.count = seed % 3 + 1
    trial = Trial(case).bind(native)
    assert_same(trial, Twin(trial), case)
    assert trial.scorer().score(only="loss") == pytest.approx(
        trial.scorer(batch=2).score(only="loss"), rel=1e-4
    )
    native.check_guards()


def test_cuda_matches_native(seed):
    case = draw(seed)
    cuda = backends.guarded("cuda")
    data = AUGMENTED if len(case.shape) - case.sequence == 3 else "mnist"
    on_gpu = Trial(case, data=data).bind(cuda)
    on_cpu = Trial(case, data=data).bind(backends.guarded("native"))
    assert_same(on_gpu, on_cpu, case)
    assert on_gpu.scorer().score(only="loss") == pytest.approx(
        on_cpu.scorer().score(only="loss"), rel=1e-3
    )
    cuda.check_guards()


def test_the_draws_put_every_layer_inside_a_block(request):
    def nested(layers):
        for layer in layers:
            yield from layer.children
            yield from nested(layer.children)

    trials = [Trial(draw(seed)) for seed in range(request.config.getoption("--draws"))]
    assert {layer.spec.type for t in trials for layer in nested(t.config.layers)} == set(LAYERS)
