"""The case table reaches each of the native backend's algorithms, and they hold on other CPUs."""

import gc
import os
import subprocess
import sys
import threading
from pathlib import Path

import psutil
import pytest

from tests.support import backends
from tests.support.cases import BY_NAME, CASES, case, conv, linear, pool, rnn
from tests.support.checks import check_case
from tests.support.trial import Trial
from trainnet.backends import ops
from trainnet.backends.native import backend as native
from trainnet.backends.native import costs, fusion
from trainnet.backends.native.backend import NativeBackend
from trainnet.backends.native.kernels import FUSED_BUILDERS
from trainnet.backends.native.vectors import LANES
from trainnet.common import machine
from trainnet.netcfg.shipped import shipped_config
from trainnet.training.job import read_job

SPECIAL = [
    "linear-streamed",
    "linear-blocked",
    "conv-winograd",
    "conv-pooled",
    "conv-pool-linear",
    "conv-pooled-wide",
    "rnn-narrow-gru-sequence",
    "rnn-divided-gru",
]


def fused_kinds(item):
    """Return the fused ops of a case's layers."""
    fused = fusion.fuse(Trial(item).plan.ops)
    assert isinstance(fused[0], fusion.GatherBatch)
    assert not any(isinstance(op, ops.OpenBatch | ops.Gather) for op in fused)
    return {type(op) for op in fused[1:]} & set(FUSED_BUILDERS)


def test_the_table_reaches_every_fused_op_and_winograd():
    assert {fusion.GatherBatch}.union(*map(fused_kinds, CASES)) == set(FUSED_BUILDERS)
    for name in ("conv-winograd", "conv-winograd-uneven"):
        backward = [
            op for op in Trial(BY_NAME[name]).plan.ops if type(op) is ops.ConvolutionBackward
        ]
        assert any(costs.suits_winograd(op) and op.dx for op in backward)


def test_winograd_in_stages_for_many_channels():
    item = case("staged", [1, 7, 8], conv(190, 1), "tanh", conv(197, 3, padding=1), batch=5)
    assert any(costs.suits_winograd(op) for op in Trial(item).plan.ops if op.multiplies > 10**7)
    check_case(item, backends.guarded("native"), (1, 7))


def test_winograd_along_one_axis():
    """The filters are in segments and whole, and each phase of the first has several spans."""
    long = conv(21, 13, padding=[15], dilation=2)
    item = case("line", [1, 999], conv(19, 1), "tanh", long, conv(70, 6, bias=False), batch=3)
    backward = [op for op in Trial(item).plan.ops if type(op) is ops.ConvolutionBackward]
    assert sum(map(costs.suits_winograd, backward)) == 2
    check_case(item, backends.guarded("native"), (1, 7))


def test_a_causal_convolution_never_mixes_later_steps_into_its_rounding():
    for padding, count in (("same", 1), ("causal", 0)):
        plan = Trial(case("line", [64, 99], conv(64, 5, padding=padding))).plan
        forward = [op for op in plan.ops if type(op) is ops.Convolution]
        assert sum(map(costs.suits_winograd, forward)) == count


def test_a_kernel_that_calls_a_library_loads_and_needs_no_numba():
    """On Windows, every kernel with a large stack frame calls one. A failure aborts the process."""
    script = """
import sys

from trainnet.backends.native import compiler, loader, vectors
from trainnet.backends.native.compiled import Entry

def kernel(code):
    code.call("rand", vectors.INT)

symbol, machine_code = compiler._compile_vector_kernel(kernel, "calls_rand", [])
assert loader.loader().address(Entry(symbol, [], machine_code))
assert "numba" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", script], check=True)


def test_a_tensor_that_another_op_reads_is_not_fused_away():
    skipped = f"{{type: sequential, residual: true, layers: [{conv(8, 1)}]}}"
    assert not fused_kinds(case("residual", [8, 8, 8], conv(8, 1), skipped, pool("max", 4)))
    deeper = case("deeper", [4, 2], linear(2), rnn("lstm", 3), sequence=True, batch=32)
    assert not fused_kinds(deeper)


@pytest.mark.parametrize("name", SPECIAL)
def test_a_repeated_run_gives_the_same_bits(name):
    assert bits(on_three_workers(name)) == bits(on_three_workers(name))


@pytest.mark.exhaustive
@pytest.mark.parametrize("lanes", sorted({4, 8, 16} - {LANES}))
def test_other_vector_widths(lanes):
    """The width is fixed when the kernels are imported, so this needs a process of its own."""
    test = f"{Path(__file__).parents[2] / 'network' / 'test_layers.py'}::"
    test += "test_outputs_and_gradients_for_any_number_of_workers"
    done = subprocess.run(
        [sys.executable, "-m", "pytest", "-q", *(f"{test}[native-{name}]" for name in SPECIAL)],
        env=os.environ | {"TRAINNET_TEST_LANES": str(lanes)},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stdout


def on_three_workers(name):
    backend = backends.guarded("native")
    backend.count = 3
    return Trial(BY_NAME[name]).bind(backend)


def bits(trial):
    trial.train(range(4))
    return {key: values.tobytes() for key, values in trial.state().items()}


@pytest.mark.parametrize(
    "name", ["linear-blocked", "linear-long-batch", "conv-winograd", "conv-pooled"]
)
def test_the_bits_do_not_depend_on_who_runs_a_task_or_how_many_there_are(name, monkeypatch):
    expected = bits(on_three_workers(name))

    def four_tasks(op, entry, threads):
        return 4 if entry.max_workers or entry.slices else 1

    monkeypatch.setattr(native, "_tasks_per_thread", four_tasks)
    assert bits(on_three_workers(name)) == expected
    monkeypatch.setattr(threading.Thread, "start", lambda _: None)  # the others never come
    trial = on_three_workers(name)
    assert bits(trial) == expected
    trial.engine.backend.check_guards()


def test_a_programs_threads_end_with_it():
    before = set(threading.enumerate())
    trial = on_three_workers("rnn-divided-gru")
    threads = set(threading.enumerate()) - before
    trial.train(range(2))
    del trial
    gc.collect()
    for thread in threads:
        thread.join(30)
    assert [thread.is_alive() for thread in threads] == [False, False]


@pytest.mark.parametrize(
    ("allowed", "quota", "threads"),
    [
        (range(16), "max 100000", 8),
        ([0, 1, 8, 9], "max 100000", 2),
        (range(16), "350000 100000", 3),
    ],
)
def test_default_threads_are_the_cores_that_may_be_used(
    allowed, quota, threads, tmp_path, monkeypatch
):
    for number in range(16):
        folder = tmp_path / f"cpu{number}/topology"
        folder.mkdir(parents=True)
        (folder / "thread_siblings_list").write_text(f"{number % 8},{number % 8 + 8}\n")
    (tmp_path / "cpu.max").write_text(quota)
    monkeypatch.setattr(machine, "_PROCESSORS", tmp_path)
    monkeypatch.setattr(machine, "_CGROUP", tmp_path)
    monkeypatch.setattr(psutil, "cpu_count", lambda logical: 8)
    monkeypatch.setattr(psutil.Process, "cpu_affinity", lambda _: list(allowed), raising=False)
    assert machine.default_threads() == threads


def test_a_step_takes_only_the_threads_that_its_work_pays_for():
    """The exact counts vary with the vector width, which decides the ops that are fused."""
    small, medium, large = (
        fusion.fuse(read_job(shipped_config(recipe), []).plan.ops)
        for recipe in ("mackey-glass", "conv", "fast")
    )
    plenty = NativeBackend(64)
    assert plenty.workers_for(small) == 1
    assert 4 < plenty.workers_for(medium) < 16 < plenty.workers_for(large) < 40
    assert NativeBackend(1024).workers_for(large) == plenty.workers_for(large)
    assert NativeBackend(4).workers_for(medium) == 4
    assert NativeBackend(16).workers_for(large) == 16


def test_work_beside_a_small_program_hands_on_its_error_and_its_thread_ends():
    before = set(threading.enumerate())
    program = Trial(CASES[0]).bind(NativeBackend(2)).stepper.program
    with pytest.raises(ZeroDivisionError):
        program.run_beside(0, lambda: 1 / 0)
    (thread,) = set(threading.enumerate()) - before
    del program
    gc.collect()
    thread.join(30)
    assert not thread.is_alive()
