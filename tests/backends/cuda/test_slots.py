"""What the slots of a GPU share: planned launches, multiprocessors, the cache and the queues."""

import os
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from dataclasses import replace
from itertools import chain
from time import sleep

import pytest
from numpy.testing import assert_array_equal

from tests.support.backends import LAPTOP, guarded
from tests.support.cases import BOTH, CASES, case, conv, linear, rnn
from tests.support.trial import Trial
from trainnet.backends.cuda.backend import CudaBackend
from trainnet.backends.cuda.crowding import most_at_once
from trainnet.backends.cuda.queues import ask_for_queues
from trainnet.data.scaling import Scaler
from trainnet.models.engine import Engine

QUEUES = "CUDA_DEVICE_MAX_CONNECTIONS"


class IdleGpu:
    """Hands out addresses and runs nothing."""

    target = LAPTOP

    def __init__(self):
        self.end = 0

    def with_own_stream(self):
        return self

    def free_memory(self):
        return 1 << 40

    def allocate(self, nbytes):
        start = self.end
        self.end += nbytes + -nbytes % 256 + 256
        return start, object()

    def cached(self, source):
        return source

    def load(self, code, launch):
        return code

    def copy(self, *_, **__):
        pass

    def capture(self, graphs):
        return graphs

    compile = copy


def program_on(backend, plan):
    engine = Engine(backend, Scaler.identity(plan.gather.center.size))
    engine.place(plan)
    sources = {tensor.name: backend.allocate(1, tensor.dtype) for tensor in plan.sources}
    return engine.compile(plan.ops, sources, "auto")


def step_of(item):
    program = program_on(CudaBackend(IdleGpu()), Trial(item).plan)
    return [launch for _, launch in program.steps[0]]


def launches_on(backend, plan):
    """Describe each launch, with allocations numbered in the order of their first use."""
    start = backend.gpu.end
    program = program_on(backend, plan)
    described = []
    firsts = {}
    for source, launch in chain(program.first_gather, *program.steps):
        described.append((source, launch.ends))
        for _, buffer, _ in chain(*(member.pointers() for member in launch.members)):
            if buffer:
                assert start <= buffer.address <= backend.gpu.end - buffer.nbytes
                number, first = firsts.setdefault(buffer.memory, (len(firsts), buffer.address))
                described.append((number, buffer.address - first, buffer.size, buffer.dtype))
    return described


def test_moved_launches_are_those_that_planning_gives(monkeypatch):
    lone = CudaBackend(IdleGpu())
    first, second = lone.slots((), 2, nullcontext)
    monkeypatch.setattr(second, "kernels_for", None)
    for item in CASES[::8]:
        planned = launches_on(first, Trial(item).plan)
        assert launches_on(second, Trial(item).plan) == planned, item


@pytest.mark.parametrize("kind", ["emulated", "cuda"])
def test_a_slots_shorter_pipelines_give_the_bits_of_a_lone_run(kind, monkeypatch):
    lone = guarded(kind)
    if kind == "emulated":
        monkeypatch.setattr(lone.gpu, "target", replace(LAPTOP, shared_bytes=227 * 1024))
    slot = lone.slots((), 2, nullcontext)[0]
    stages = []
    states = []
    for backend in (lone, slot):
        trial = Trial(case("deep", [400], linear(200), batch=200), "auto")
        trial.bind(backend).train([0, 1])
        members = (m for _, launch in trial.stepper.program.steps[0] for m in launch.members)
        stages.append(max(member.kernel.constants.get("STAGES", 0) for member in members))
        states.append(trial.state())
    assert stages[0] > stages[1] == 2
    for name, values in states[0].items():
        assert_array_equal(states[1][name], values)


def test_a_crowded_device_changes_only_the_stages_of_kernels():
    backend = CudaBackend(IdleGpu())
    card = replace(LAPTOP, multiprocessors=58, shared_bytes=99 * 1024).with_precision("auto")
    # Its input's gradient has two algorithms that are nearly as quick as each other.
    close = case("close", [1, 10, 10], conv(8, 1), "relu", conv(8, 3, stride=2), batch=100)

    def sums(ops, target):
        kernels = (kernel for op in ops for kernel in backend.kernels_for(op, target))
        return [(kernel.function, {**kernel.constants, "STAGES": 0}) for kernel in kernels]

    for item in (close, *CASES[::8]):
        ops = backend.fused(Trial(item).plan.ops)
        assert sums(ops, replace(card, is_crowded=True)) == sums(ops, card), item


@pytest.mark.parametrize(
    ("item", "most"),
    [
        (case("small", [4], linear(3)), 32),
        (case("middling", [100], linear(100)), 23),
        (case("large", [1000], linear(500)), 4),
        (case("long", [30, 2], rnn("lstm", 64), sequence=True), 32),
        (case("cooperative", [3, 2], rnn("lstm", 154), sequence=True), 1),
    ],
    ids=str,
)
def test_as_many_steps_run_at_once_as_the_cache_holds(item, most):
    assert most_at_once(step_of(item), LAPTOP, is_scoring=False) == most


def test_slots_take_turns_with_cooperative_launches(monkeypatch):
    events = []

    def run(*_):
        events.append("start")
        sleep(0.01)
        events.append("end")

    monkeypatch.setattr(IdleGpu, "run", run, raising=False)
    plan = Trial(case("cooperative", [3, 2], rnn("lstm", 154), sequence=True)).plan
    programs = [program_on(slot, plan) for slot in CudaBackend(IdleGpu()).slots((), 3, nullcontext)]
    with ThreadPoolExecutor(3) as pool:
        list(pool.map(lambda program: program.run(), programs))
    assert events == ["start", "end"] * 3


def test_a_small_recurrent_layer_projects_in_its_own_launch_with_both_directions_side_by_side():
    first, *_ = step_of(case("tiny", [6, 2], rnn("gru", 4, direction_mode=BOTH), sequence=True))
    chains = [[member.kernel.function for member in members] for members in first.chains]
    assert chains.count(["project_samples", "run_sequences"]) == 2


@pytest.mark.parametrize(("streams", "queues"), [(1, None), (8, None), (10, "16"), (50, "32")])
def test_only_many_streams_ask_for_more_queues(streams, queues, monkeypatch):
    monkeypatch.setattr(os, "environ", {})
    ask_for_queues(streams)
    assert os.environ.get(QUEUES) == queues
