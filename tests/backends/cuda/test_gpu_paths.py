"""The paths that only the cuda backend has: tensor cores, each tile shape, a small card's limits,
a full card, and batches gathered a step ahead."""

import re
from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from tests.support import backends
from tests.support.cases import BY_NAME, CASES, case, conv, linear, pool
from tests.support.checks import check_case
from tests.support.files import write_job
from tests.support.rounding import STEPS, TF32_ROUNDOFF, ExactRun
from tests.support.trial import Trial
from trainnet.backends.cuda import nvrtc, product, tiling
from trainnet.backends.cuda.driver import Gpu
from trainnet.backends.cuda.fusion import overwritten_early
from trainnet.backends.cuda.kernel import Kernel
from trainnet.backends.cuda.kernels.half_product import HalfLayer
from trainnet.backends.cuda.launch import BoundKernel, Launch
from trainnet.backends.ops import Convolution
from trainnet.common import machine
from trainnet.common.errors import DeviceError, InputError

SMALL_STEP = "{type: sgd, learning_rate: 0.05}"  # has the kernels that `check_case` compiles
EVERY_PRODUCT = case(
    "products",
    [8, 13, 10],
    *(
        conv(8, 1),
        conv(24, [2, 3], padding=[1, 0]),
        pool("max", 2),
        linear(150),
        "tanh",
        linear(70),
    ),
    batch=19,
    solver="{type: adam, epsilon: 1e-3}",
)


def flat(state):
    return np.concatenate([state[name].ravel() for name in sorted(state)])


@cache
def exact_products():
    return ExactRun(EVERY_PRODUCT, TF32_ROUNDOFF)


def state_close_to(exact, trial, cuda, tolerance):
    """Checks the losses, all weights together and each tensor by itself; returns the weights."""
    losses = trial.bind(cuda).train(STEPS)
    assert_allclose(losses, exact.losses, rtol=tolerance / 10, equal_nan=False)
    state = trial.state()
    moved = np.linalg.norm(flat(exact.state) - flat(trial.start))
    assert np.linalg.norm(flat(state) - flat(exact.state)) < tolerance * moved
    exact.check_each_tensor(state)
    cuda.check_guards()
    return flat(state)


@pytest.mark.parametrize("item", CASES, ids=str)
def test_cuda_tensor_cores_stay_close_to_float32(item):
    """This holds when planned for this card or a small one. The number of blocks changes no bit."""
    cuda = backends.guarded("cuda")
    trial = Trial(item, "auto")
    exact = ExactRun(item, TF32_ROUNDOFF)
    counts = (2,) if cuda.is_bare else (1, 3, backends.TOO_MANY["cuda"])
    for cuda.is_laptop in (False, True):
        cuda.count = None
        usual = state_close_to(exact, trial, cuda, 0.03)
        for cuda.count in counts:
            assert_array_equal(state_close_to(exact, trial, cuda, 0.03), usual)


@pytest.mark.parametrize(
    "name",
    [
        "batch-norm",
        "conv-pool-linear",
        pytest.param("linear-many-rows", marks=pytest.mark.exhaustive),
    ],
)
def test_emulated_tensor_cores_that_round_stay_close_to_float32(name):
    """The cases have biases before batch norm, max pooling and ReLU."""
    item = replace(BY_NAME[name], solver=SMALL_STEP)
    emulated = backends.guarded("emulated")
    exact = ExactRun(item, TF32_ROUNDOFF)
    unrounded = state_close_to(exact, Trial(item, "auto"), emulated, 1e-3)
    emulated.gpu.rounds_to_tf32 = True
    rounded = state_close_to(exact, Trial(item, "auto"), emulated, 0.03)
    assert not np.array_equal(rounded, unrounded)


def test_a_fault_in_a_small_tensor_is_caught_though_one_norm_misses_it():
    item = BY_NAME["linear-blocked"]
    exact = ExactRun(item, TF32_ROUNDOFF)
    start = Trial(item).start
    exact.check_each_tensor(exact.state)
    name = min(start, key=lambda name: start[name].size)
    faulty = exact.state | {name: start[name] + 0.9 * (exact.state[name] - start[name])}
    moved = np.linalg.norm(flat(exact.state) - flat(start))
    assert np.linalg.norm(flat(faulty) - flat(exact.state)) < 0.03 * moved
    with pytest.raises(AssertionError, match=re.escape(name)):
        exact.check_each_tensor(faulty)


def force_tiles(monkeypatch, shape, with_patches):
    def choose(sizes, target):
        alike = [
            t for t in tiling.tilings(sizes, target) if shape == (t.rows, t.columns, *t.warps[:2])
        ]
        return min(
            alike,
            key=lambda t: (
                bool(t.patch_floats) != with_patches,
                abs(t.splits - 1 - (not with_patches)),
            ),
        )

    monkeypatch.setattr(product, "choose", choose)


@pytest.mark.parametrize("precision", ["auto", "float32"])
@pytest.mark.parametrize("shape", tiling.SHAPES, ids=str)
def test_cuda_products_in_each_tile_shape(shape, precision, monkeypatch):
    cuda = backends.guarded("cuda")
    force_tiles(monkeypatch, shape, with_patches=precision == "auto")
    tolerance = 0.03 if precision == "auto" else 1e-3
    state_close_to(exact_products(), Trial(EVERY_PRODUCT, precision), cuda, tolerance)


def test_emulated_pooling_from_patches(monkeypatch):
    emulated = backends.guarded("emulated")
    force_tiles(monkeypatch, (32, 32, 2, 2), with_patches=True)
    layers = conv(8, 1), conv(8, [2, 3], padding=[1, 0]), pool("max", [4, 2])
    check_case(case("patches", [1, 7, 8], *layers, batch=3), emulated)


def test_a_fused_pooling_does_not_overwrite_its_convolutions_input():
    trial = Trial(case("alike", [1, 4, 4], conv(4, 1), pool("max", 2)))
    cuda = backends.GuardedCuda(None)
    plan = cuda.fused(trial.plan.ops)
    fused = next(op for op in plan if "pooling" in getattr(op, "parts", ()))
    buffers = trial.bind(backends.guarded("native")).engine.buffers
    assert not list(overwritten_early(plan, buffers))
    y = fused.parts["pooling"].y
    assert list(overwritten_early([fused], buffers | {y.name: buffers[fused.main.x.name]})) == [y]


def test_steps_in_one_call_are_those_of_many_calls(backend):
    """The GPU gathers each batch during the step before it, within graphs of several steps."""
    trial = Trial(replace(BY_NAME["linear"], solver="sgd"))
    states = []
    order = np.arange(7 * 5).reshape(7, 5) % len(trial.x)
    for counts in ([1] * 7, [7]):
        trial.bind(backend).train([0])
        engine, schedule = trial.engine, trial.plan.schedule
        engine.write(schedule, engine.read(schedule, 1).repeat(7, 0))
        engine.feed(trial.plan, order)
        for count in counts:
            trial.stepper.program.run(count)
        states.append(flat(trial.state()))
    assert np.isfinite(states[0]).all()
    assert_array_equal(*states)


@pytest.mark.parametrize(
    ("channels", "outputs", "side", "pays"),
    [(1, 20, 5, False), (3, 20, 5, False), (3, 64, 5, True), (1, 32, 3, True), (20, 16, 5, True)],
)
def test_a_layer_that_would_multiply_mostly_zeros_stays_in_tf32(channels, outputs, side, pays):
    plan = Trial(case("thin", [channels, 28, 28], conv(outputs, side), batch=64)).plan
    op = next(op for op in plan.ops if isinstance(op, Convolution))
    assert HalfLayer(op, replace(backends.LAPTOP, half="bfloat16")).pays == pays


@pytest.mark.parametrize("kibibytes", [48, 64, 99, 227])
@pytest.mark.parametrize("shape", [(4096, 4096, 4096), (200_704, 128, 1152), (27, 32, 5_000_000)])
def test_large_products_fit_each_card_without_large_partial_sums(shape, kibibytes):
    target = replace(backends.LAPTOP, shared_bytes=1024 * kibibytes)
    layout = {"a_vector": 4, "b_vector": 4, "a_along_depth": False, "b_along_depth": False}
    sizes = tiling.Sizes(rows=shape[0], columns=shape[1], depth=shape[2], **layout)
    chosen = tiling.choose(sizes, target)
    assert 4 * chosen.shared_floats(sizes) <= target.shared_bytes
    assert chosen.splits == 1 or chosen.splits * shape[0] * shape[1] < 1 << 20


@pytest.mark.parametrize(
    ("blocks", "kibibytes", "percent"),
    [(1, 0, 50), (10, 69, 70), (11, 39, 80), (20, 69, 100), (21, 1, -1)],
)
def test_a_small_launch_asks_for_the_shared_memory_that_its_blocks_need(blocks, kibibytes, percent):
    card = replace(backends.LAPTOP, multiprocessors=10, shared_bytes=99 * 1024)
    empty = {"file": "", "function": "", "constants": {}, "reads": {}, "writes": {}}
    kernel = Kernel(**empty, blocks=blocks, shared_floats=256 * kibibytes)
    assert Launch(((BoundKernel(kernel, {}),),)).shared_percent(card) == percent


def test_a_network_larger_than_the_cuda_card_says_what_to_lower(cli, monkeypatch):
    card = backends.guarded("cuda").describe()
    monkeypatch.setattr(machine, "total_memory", lambda: 1 << 50)
    wide = "{type: convolution, num_output: 512, filter_shape: 1}, tanh, "  # 4 GiB for a batch
    layers = f"[{wide * 120}{{type: pooling, filter_shape: 128}}, linear]"
    write_job(np.zeros((200, 1, 128, 128), np.float32), np.arange(200) % 2, layers=layers)
    said = cli("train", "net.yaml", "--backend", "cuda", "--batch-size", 128, status=2).err
    assert re.search(rf"needs 4\d\d\.\d GiB of memory, .* that is free on {re.escape(card)}", said)
    assert "lower `train.batch_size`" in said
    assert not Path("runs").exists()


def test_memory_that_cuda_cannot_allocate_is_named_and_the_card_goes_on():
    cuda = backends.guarded("cuda")
    with pytest.raises(InputError, match=r"asked for 4\.0 TiB: .* that was \d") as refusal:
        cuda.gpu.allocate(1 << 42)
    assert "lower `train.batch_size`" in refusal.value.diagnostics[0].help
    state_close_to(exact_products(), Trial(EVERY_PRODUCT, "float32"), cuda, 1e-3)


def test_a_card_too_full_to_start_cuda_on_says_so(monkeypatch):
    backends.guarded("cuda")
    runtime = nvrtc.import_cupy().cuda.runtime

    def refuse():
        raise runtime.CUDARuntimeError(2)

    monkeypatch.setattr(runtime, "memGetInfo", refuse)
    with pytest.raises(DeviceError, match=r"out of memory: CUDA needs about 0\.5 GiB") as refusal:
        Gpu(0)
    assert "batch_size" not in refusal.value.diagnostics[0].help
