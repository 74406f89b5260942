"""What the slots of a GPU share: planned launches, and hardware queues."""

import os
from contextlib import nullcontext
from itertools import chain

import pytest

from tests.support.backends import LAPTOP
from tests.support.cases import CASES
from tests.support.trial import Trial
from trainnet.backends.cuda.backend import CudaBackend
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


def launches_on(backend, plan):
    """Describe each launch, with allocations numbered in the order of their first use."""
    engine = Engine(backend, Scaler.identity(plan.gather.center.size))
    start = backend.gpu.end
    engine.place(plan)
    sources = {tensor.name: backend.allocate(1, tensor.dtype) for tensor in plan.sources}
    program = engine.compile(plan.ops, sources, "auto")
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
    for case in CASES[::8]:
        planned = launches_on(first, Trial(case).plan)
        assert launches_on(second, Trial(case).plan) == planned, case


@pytest.mark.parametrize(("streams", "queues"), [(1, None), (8, None), (10, "16"), (50, "32")])
def test_only_many_streams_ask_for_more_queues(streams, queues, monkeypatch):
    monkeypatch.setattr(os, "environ", {})
    ask_for_queues(streams)
    assert os.environ.get(QUEUES) == queues
