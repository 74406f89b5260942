"""The case table against a float64 reference and its finite differences, on each backend."""

from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose

from support.backends import TOO_MANY, guarded, poison
from support.cases import CASES, case, linear, rnn
from support.reference import Reference, mean_loss
from support.trial import Trial
from trainnet.backends.cuda import kernels as cuda_kernels
from trainnet.backends.native import backend as native
from trainnet.backends.native import kernels as native_kernels
from trainnet.backends.ops import Op
from trainnet.netcfg.layers import LAYERS
from trainnet.netcfg.layers.base import leaves
from trainnet.netcfg.losses import LOSSES
from trainnet.network.layers import LOWERINGS
from trainnet.network.plan import scoring_plan
from trainnet.training.job import source_layout

PARTIAL_BATCH = 1  # the step that trains on it
PLAIN_STEP = "{type: sgd, learning_rate: 1}"  # the weights then move by exactly their gradient


def check_outputs(trial):
    config, ids = trial.config, range(len(trial.x))
    is_folded = config.loss.for_classes and "softmax" in config.layers[-1].spec.type
    layers = config.layers[:-1] if is_folded else config.layers
    expected = Reference(trial.start).run(layers, trial.inputs(ids))
    found = trial.outputs()
    for ours, theirs in zip(found, expected, strict=True):
        theirs = theirs.reshape(len(theirs), -1)
        assert_allclose(ours[: len(theirs)], theirs, rtol=1e-5, atol=1e-5, equal_nan=False)


def finite_differences(trial):
    """The loss, the state after the batch, and (name, direction, slope) for each trained tensor."""
    config, ids, random = trial.config, trial.ids(PARTIAL_BATCH), np.random.default_rng(0)

    def run(name=None, change=0):
        reference = Reference(trial.start, trial.masks(PARTIAL_BATCH))
        if name:
            reference.state[name] += change
        outputs = reference.run(config.layers, trial.inputs(ids))
        return mean_loss(config, outputs, trial.targets(ids)), reference.state

    slopes = []
    for parameter in trial.plan.parameters:
        for _ in range(3 * parameter.is_trained):
            direction = random.standard_normal(parameter.shape)
            ahead, behind = (run(parameter.name, direction * step)[0] for step in (1e-7, -1e-7))
            slopes.append((parameter.name, direction, (ahead - behind) / 2e-7))
    return *run(), slopes


def check_gradients(trial, loss, moved, slopes):
    assert_allclose(trial.train([PARTIAL_BATCH]), loss, rtol=1e-5, equal_nan=False)
    state = trial.state()
    for name, direction, slope in slopes:
        gradient = trial.start[name].astype(np.float64) - state[name]
        allowed = 1e-4 * np.linalg.norm(gradient) + 3e-7 * np.linalg.norm(trial.start[name]) + 1e-6
        assert abs((gradient * direction).sum() - slope) <= allowed, name
    for parameter in trial.plan.parameters:
        if not parameter.is_trained:
            name = parameter.name
            assert_allclose(state[name], moved[name], rtol=1e-5, atol=1e-6, equal_nan=False)


def check_case(case, backend, counts=(None,)):
    # The emulator's tensor cores do not round, so there their path meets these tolerances too.
    precision = "auto" if backend.kind == "emulated" else "float32"
    trial = Trial(replace(case, solver=PLAIN_STEP), precision)
    expected = finite_differences(trial)
    for backend.count in counts:
        check_outputs(trial.bind(backend))
        for buffer in trial.engine._temporaries:  # scoring has used some of training's
            backend.write(buffer, poison(buffer.size, buffer.dtype))
        check_gradients(trial, *expected)
        backend.check_guards()


@pytest.mark.parametrize("case", CASES, ids=str)
def test_outputs_and_gradients_for_any_number_of_workers(case, backend):
    if backend.kind == "emulated" and case.name.endswith(("-1", "skip_input-2")):
        pytest.skip("slow to emulate, and the deeper stacks run the same kernels")
    counts = (None, 2) if backend.is_bare else (None, 1, 2, 3, 7, TOO_MANY[backend.kind])
    if backend.kind == "emulated":  # each count is a slow build, so the cases share them out
        counts = (counts[CASES.index(case) % len(counts)],)
    check_case(case, backend, counts)


def test_native_recurrence_with_any_rows_left_after_its_tall_tiles():
    item = case("rows-left", [3, 2], rnn("lstm", 64), sequence=True, batch=23)
    check_case(item, guarded("native"), range(1, 6))


def test_native_weight_gradient_in_slices(monkeypatch):
    """Enough inputs to be copied, rows for two blocks, and columns for a narrower last panel."""
    seen = set()

    def pieces(op, entry, threads):
        seen.add(entry.slices)
        return min(entry.slices, 8) or 1

    monkeypatch.setattr(native, "_pieces", pieces)
    check_case(case("sliced", [99], linear(139), batch=523), guarded("native"), (2, 5))
    assert max(seen) > 2


def test_the_table_covers_every_layer_loss_and_op():
    trials = [Trial(case) for case in CASES]
    plans = [trial.plan for trial in trials]
    plans += [scoring_plan(t.config, 1, source_layout(t.config, t.recording)) for t in trials]
    layers = {layer.spec.type for trial in trials for layer in leaves(trial.config.layers)}
    assert layers | {"sequential"} == set(LAYERS) == set(LOWERINGS)
    assert {trial.config.loss.type for trial in trials} == set(LOSSES)
    assert set(native_kernels.BUILDERS) == set(cuda_kernels.BUILDERS) == concrete(Op)
    unused = concrete(Op) - {type(op) for plan in plans for op in plan.ops}
    assert {op.__name__ for op in unused} == {"Accumulate", "ClipFactor"}  # see test_solvers


def concrete(base):
    kinds = [kind for kind in base.__subclasses__() if kind.__module__ == base.__module__]
    return set().union(*map(concrete, kinds)) if kinds else {base}
