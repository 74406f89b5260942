"""NVRTC compiles every CUDA kernel, for old and new cards. No GPU is needed."""

import re
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import pytest

from tests.support.backends import LAPTOP
from tests.support.cases import CASES
from tests.support.halves import HALF_CASES, count_every_layer_as_large
from tests.support.trial import Trial, draft_of
from trainnet.backends.cuda import nvrtc
from trainnet.backends.cuda.backend import CudaBackend
from trainnet.backends.cuda.launch import BoundKernel, Launch
from trainnet.backends.interface import Buffer
from trainnet.models.forward import source_layout
from trainnet.network.plan import scoring_plan
from trainnet.training.job import check

EVERY_SOLVER_OP = "{type: adamw, accumulate: 2, clip_norm: 1, average: 0.9}"
RELATIVE_QUANTILES = """
    data: {source: mackey_glass, relative: true}
    layers: [flatten, linear]
    loss: quantile
"""


def every_kernel(target):
    """Returns one use of each device function, for each cell, mode or loss that it has."""
    trials = [Trial(case) for case in CASES]
    on_images = next(case for case in CASES if len(case.shape) == 3 and not case.sequence)
    augmented = "{source: mnist, augment: {shift: 1, color: 0.1, noise: 0.1}}"
    trials.append(Trial(replace(on_images, solver=EVERY_SOLVER_OP), data=augmented))
    on_steps = next(case for case in CASES if len(case.shape) == 2 and case.sequence)
    trials.append(Trial(on_steps, data="{source: mnist, augment: {blend: 0.1}}"))
    first = trials[0]
    plans = [scoring_plan(first.config, 2, source_layout(first.config, first.raw_data))]
    plans.append(check(draft_of(RELATIVE_QUANTILES)).plan)
    found = kernels_of(plans + [trial.plan for trial in trials], target)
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


def test_the_plans_reach_every_device_function():
    roomy = replace(LAPTOP, shared_bytes=227 * 1024)
    targets = LAPTOP.with_precision("auto"), roomy.with_precision("bfloat16")
    used = {kernel.function.partition("<")[0] for one in targets for kernel in every_kernel(one)}
    text = "".join(file.read_text() for file in nvrtc.KERNELS.glob("*.cu"))
    assert used == set(re.findall(r"void (\w+)\(const Op& op, Grid grid\)", text))


@pytest.mark.parametrize(
    ("capability", "precision"),
    [(75, "auto"), (86, "auto"), (90, "bfloat16"), (120, "auto"), (120, "float32")],
)
def test_nvrtc_compiles_every_kernel(capability, precision):
    """`auto` is float32 on sm_75, and else TF32 and float16. `float32` with asynchronous copies is
    compiled for the newest card."""
    pytest.importorskip("cupy", reason="compiling CUDA kernels needs CuPy and NVRTC")
    target = replace(LAPTOP, capability=capability).with_precision(precision)
    if capability == 90:
        target = replace(target, multiprocessors=132, shared_bytes=227 * 1024)
    kernels = every_kernel(target)
    groups = [kernels[start : start + 8] for start in range(0, len(kernels), 8)]
    sources = [Launch((tuple(map(bound, group)),)).source() for group in groups]
    with ThreadPoolExecutor(2) as pool:
        codes = list(pool.map(lambda text: nvrtc.compile_source(text, capability), sources))
    assert all(code.startswith(b"\x7fELF") for code in codes)
