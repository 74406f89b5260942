"""NVRTC compiles every CUDA kernel, for old and new cards. No GPU is needed."""

import re
from dataclasses import replace
from functools import cache
from importlib.util import find_spec

import pytest

from tests.support import emulator
from tests.support.backends import LAPTOP
from tests.support.cases import ALWAYS_EMULATED, CASES
from tests.support.halves import HALF_CASES, count_every_layer_as_large
from tests.support.trial import Trial, draft_of
from trainnet.backends.cuda import nvrtc
from trainnet.backends.cuda.backend import CudaBackend
from trainnet.backends.cuda.kernel import Target
from trainnet.backends.cuda.launch import BoundKernel, Launch
from trainnet.backends.interface import Buffer
from trainnet.models.forward import source_layout
from trainnet.network.plan import scoring_plan
from trainnet.training.job import check

TURING, AMPERE, BLACKWELL = (
    replace(LAPTOP, capability=capability).with_precision("auto") for capability in (75, 86, 120)
)
H100 = Target(capability=90, multiprocessors=132, shared_bytes=227 * 1024, cache_bytes=50 << 20)
HOPPER = H100.with_precision("bfloat16")
EVERY_SOLVER_OP = "{type: adamw, accumulate: 2, clip_norm: 1, average: 0.9}"
RELATIVE_QUANTILES = """
    data: {source: mackey_glass, relative: true}
    layers: [flatten, linear]
    loss: quantile
"""
needs_nvrtc = pytest.mark.skipif(
    not find_spec("cupy"), reason="compiling CUDA kernels needs CuPy and NVRTC"
)


@cache
def every_plan():
    trials = [Trial(case) for case in CASES]
    on_images = next(case for case in CASES if len(case.shape) == 3 and not case.sequence)
    augmented = "{source: mnist, augment: {shift: 1, color: 0.1, noise: 0.1}}"
    trials.append(Trial(replace(on_images, solver=EVERY_SOLVER_OP), data=augmented))
    on_steps = next(case for case in CASES if len(case.shape) == 2 and case.sequence)
    trials.append(Trial(on_steps, data="{source: mnist, augment: {blend: 0.1}}"))
    first = trials[0]
    plans = [scoring_plan(first.config, 2, source_layout(first.config, first.raw_data))]
    plans.append(check(draft_of(RELATIVE_QUANTILES)).plan)
    return plans + [trial.plan for trial in trials]


@cache
def every_kernel(target):
    """Returns one use of each device function, for each cell, mode or loss that it has."""
    found = kernels_of(every_plan(), target)
    if not target.half:
        return list(found.values())
    with pytest.MonkeyPatch.context() as monkeypatch:
        count_every_layer_as_large(monkeypatch)
        large = kernels_of([Trial(case).plan for case in HALF_CASES], target)
    others = {kernel.function: kernel for kernel in large.values()}
    for kernel in found.values():
        others.pop(kernel.function, None)
    return [*found.values(), *others.values()]


def kernels_of(plans, target):
    found, backend = {}, CudaBackend(None)
    for plan in plans:
        for op in backend.fused(plan.ops):
            for kernel in backend.kernels_for(op, target):
                chosen = (name for name, value in kernel.constants.items() if value is True)
                present = (
                    name
                    for name in ("weight", "choices")
                    if {**kernel.reads, **kernel.writes}.get(name)
                )
                found.setdefault((kernel.function, *chosen, *present), kernel)
    return found


def bound(kernel):
    tensors = filter(None, (*kernel.reads.values(), *kernel.writes.values()))
    return BoundKernel(kernel, {t.name: Buffer(None, 0, t.size, t.dtype, None) for t in tensors})


def source_of(*kernels):
    return Launch((tuple(map(bound, kernels)),)).source()


def test_the_plans_reach_every_device_function():
    used = {
        kernel.function.partition("<")[0]
        for one in (AMPERE, HOPPER)
        for kernel in every_kernel(one)
    }
    text = "".join(file.read_text() for file in nvrtc.KERNELS.glob("*.cu"))
    assert used == set(re.findall(r"void (\w+)\(const Op& op, Grid grid\)", text))


def test_the_cases_that_are_always_emulated_reach_the_kernels_of_the_whole_table():
    def functions(cases):
        plans = [every_plan()[CASES.index(case)] for case in cases]
        return {kernel.function for kernel in kernels_of(plans, AMPERE).values()}

    assert functions(ALWAYS_EMULATED) == functions(CASES)


@pytest.mark.exhaustive
def test_each_file_includes_what_it_needs():
    """The other tests compile many files together, which would hide a missing include."""
    if reason := emulator.why_not():
        pytest.skip(reason)
    for name in {kernel.file for one in (AMPERE, HOPPER) for kernel in every_kernel(one)}:
        emulator.check_syntax(f'#include "{name}.cu"')


def differing(target, other):
    shared = set(map(source_of, every_kernel(other)))
    return [kernel for kernel in every_kernel(target) if source_of(kernel) not in shared]


def one_of_each_function(kernels):
    return list({kernel.function: kernel for kernel in kernels}.values())


def compile_all(kernels, target):
    assert kernels
    for start in range(0, len(kernels), 8):
        code = nvrtc.compile_source(source_of(*kernels[start : start + 8]), target.capability)
        assert code.startswith(b"\x7fELF")


@needs_nvrtc
@pytest.mark.parametrize("target", [TURING, BLACKWELL], ids=["75", "120"])
def test_nvrtc_compiles_every_kernel_for_the_oldest_and_the_newest_card(target):
    compile_all(every_kernel(target), target)


@needs_nvrtc
def test_nvrtc_compiles_the_kernels_of_warpgroups_and_bfloat16():
    compile_all(differing(HOPPER, BLACKWELL), HOPPER)


@needs_nvrtc
def test_nvrtc_compiles_the_mixtures_of_old_and_new():
    """They are tensor cores on the first card with TF32, and float32 with asynchronous copies."""
    compile_all(one_of_each_function(differing(AMPERE, TURING)), AMPERE)
    float32 = BLACKWELL.with_precision("float32")
    compile_all(one_of_each_function(differing(float32, BLACKWELL)), float32)
