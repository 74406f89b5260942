"""Four faults that other trainers shipped. Each test puts one back, and sees the check fail."""

import re
from dataclasses import replace

import numpy as np
import pytest

from tests.support import backends
from tests.support.cases import BY_NAME, case, conv, linear, pool
from tests.support.checks import check_case, check_outputs
from tests.support.trial import Trial
from trainnet.backends import ops
from trainnet.backends.cuda import nvrtc
from trainnet.backends.interface import Backend
from trainnet.backends.native import kernels, loader
from trainnet.backends.native.backend import NativeBackend
from trainnet.backends.native.kernel import ScalarKernel
from trainnet.backends.native.scalar import partition
from trainnet.common.errors import DeviceError
from trainnet.netcfg.geometry import Window


def with_faulty_ops(backend, monkeypatch, spoil):
    """The backend misreads some ops, as a wrapper around a vendor's library might."""
    original = backend._compile
    monkeypatch.setattr(
        backend, "_compile", lambda plan, *rest: original([*map(spoil, plan)], *rest)
    )


def test_swapped_stride_and_padding_are_caught(backend, monkeypatch):
    # Either way there are two windows, so only the values can tell.
    twins = case(
        "swap", [2, 5], conv(2, 1), pool("average", 6, stride=3, padding=2, rounding="ceil")
    )
    check_case(twins, backend)

    def swap(op):
        if not isinstance(op, ops.Pooling | ops.PoolingBackward):
            return op
        (axis,) = op.window.axes
        swapped = replace(axis, stride=axis.padding, padding=axis.stride, padding_after=0)
        assert swapped.output == axis.output
        return replace(op, window=Window(axes=(swapped,)))

    with_faulty_ops(backend, monkeypatch, swap)
    with pytest.raises(AssertionError, match="Not equal"):
        check_case(twins, backend)


def test_a_backward_direction_that_runs_forward_is_caught(backend, monkeypatch):
    both_ways = BY_NAME["rnn-lstm-bidirectional-linear_input-1"]
    check_case(both_ways, backend)
    with_faulty_ops(
        backend,
        monkeypatch,
        lambda op: replace(op, direction=0) if isinstance(op, ops.RnnOp) else op,
    )
    with pytest.raises(AssertionError):
        check_case(both_ways, backend)


def check_foreign_buffers_are_refused(ours, theirs):
    x = ops.Tensor("x", (1, 4))
    foreign = theirs.allocate(4)
    for attempt in (
        lambda: ours.compile([ops.SubtractRow(x=x, row=x, y=x)], {"x": foreign}),
        lambda: ours.write(foreign, np.zeros(4)),
        lambda: ours.read(foreign),
    ):
        with pytest.raises(
            DeviceError, match=f"the {theirs.name} backend.*the {ours.name} backend"
        ):
            attempt()


def test_buffers_of_another_backend_are_refused(backend):
    check_foreign_buffers_are_refused(backend, NativeBackend(1))
    check_foreign_buffers_are_refused(NativeBackend(1), backend)


def test_without_the_ownership_check_they_would_mix(monkeypatch):
    monkeypatch.setattr(Backend, "_require_own", lambda *_: None)
    with pytest.raises(pytest.fail.Exception, match="DID NOT RAISE"):
        check_foreign_buffers_are_refused(NativeBackend(1), NativeBackend(1))


def test_every_buffer_of_a_plan_is_on_the_chosen_backend(backend):
    trial = Trial(BY_NAME["ragged-images"]).bind(backend)
    buffers = trial.engine.buffers | trial.stepper.sources
    used = {tensor.name for op in trial.plan.ops for tensor in op.tensors().values()}
    assert {buffers[name].owner for name in used} == {backend}


def collect_for_one_worker_count(op):
    size = op.x.size

    def kernel(worker, workers, x, results):
        start, stop = partition(size, 1, worker, 2)
        for at in range(start, stop):
            results[at] = x[at]

    yield ScalarKernel(kernel)


def test_a_native_kernel_for_one_worker_count_is_caught(monkeypatch):
    def check_with(workers):
        backend = backends.guarded("native")
        backend.count = workers
        trial = Trial(BY_NAME["residual"]).bind(backend)
        scorer = trial.scorer(batch=len(trial.x))
        monkeypatch.setattr(trial, "scorer", lambda: scorer)
        check_outputs(trial)

    check_with(workers=1)
    honest_key = loader.Loader.key

    def key(op):
        return honest_key(op) + ("faulty" if isinstance(op, ops.Collect) else "")

    monkeypatch.setattr(loader.Loader, "key", staticmethod(key))
    monkeypatch.setitem(kernels.BUILDERS, ops.Collect, collect_for_one_worker_count)
    check_with(workers=2)
    with pytest.raises(AssertionError):
        check_with(workers=1)


@pytest.mark.parametrize("name", ["emulated", "cuda"])
def test_a_cuda_kernel_that_changes_its_loop_index_is_caught(name, monkeypatch):
    """Right while there is a thread for each value, as Caffe's im2col was."""
    backend, wide = backends.guarded(name), case("wide", [301], linear(3), batch=3)
    check_case(wide, backend, [1])
    loop = "i += blocks * THREADS) body(i);"
    common = (nvrtc.KERNELS / "common.cu").read_text()
    assert loop in common
    spoiled = common.replace(loop, "i += blocks * THREADS) body(i), i += i / 2;")
    honest = backend.gpu.compile

    def inlined(source):
        """The launch with its includes written out, the spoiled one among them."""
        seen = set()

        def expand(match):
            if match[1] in seen:
                return ""
            seen.add(match[1])
            text = spoiled if match[1] == "common.cu" else (nvrtc.KERNELS / match[1]).read_text()
            return re.sub(r'#include "(.*)"', expand, text.replace("#pragma once", ""))

        return honest(re.sub(r'#include "(.*)"', expand, source))

    backend = backends.guarded(name)
    monkeypatch.setattr(backend.gpu, "cached", lambda _: None)
    monkeypatch.setattr(backend.gpu, "compile", inlined)
    check_case(wide, backend, [None])
    with pytest.raises(AssertionError):
        check_case(wide, backend, [1])
