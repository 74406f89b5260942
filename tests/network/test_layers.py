"""The case table against a float64 reference and its finite differences, on each backend."""

from itertools import product

import pytest

from tests.support.backends import NAMES, TOO_MANY, guarded
from tests.support.cases import ALWAYS_EMULATED, CASES, case, conv, linear, ragged, rnn
from tests.support.checks import check_case
from tests.support.trial import Trial
from trainnet.backends.cuda import kernels as cuda_kernels
from trainnet.backends.generic_ops import BatchedProduct, Loss, Map, ScatterAdd, Take
from trainnet.backends.native import backend as native
from trainnet.backends.native import kernels as native_kernels
from trainnet.backends.ops import Op, Shorthand
from trainnet.models.forward import source_layout
from trainnet.netcfg.layers import LAYERS
from trainnet.netcfg.layers.base import listed_layers
from trainnet.netcfg.sections.loss import LOSSES
from trainnet.network.layers import LOWERINGS
from trainnet.network.plan import scoring_plan

GENERIC_OPS = {Map, Loss, BatchedProduct, Take, ScatterAdd}


def cases_on_each_backend():
    for name, item in product(NAMES, CASES):
        is_slow = name == "emulated" and item not in ALWAYS_EMULATED
        if is_slow and item.name.endswith(("-1", "skip_input-2")):
            continue  # the deeper stacks run the same kernels
        marks = [pytest.mark.exhaustive] if is_slow else []
        yield pytest.param(name, item, id=f"{name}-{item}", marks=marks)


@pytest.mark.parametrize(("name", "case"), list(cases_on_each_backend()))
def test_outputs_and_gradients_for_any_number_of_workers(name, case):
    backend = guarded(name)
    counts = (None, 2) if backend.is_bare else (None, 1, 2, 3, 7, TOO_MANY[backend.kind])
    if backend.kind == "emulated":  # each count is a slow build, so each case takes one
        counts = (counts[CASES.index(case) % len(counts)],)
    check_case(case, backend, counts)


def test_native_recurrence_with_any_rows_left_after_its_tall_tiles():
    item = case("rows-left", [3, 2], rnn("lstm", 64), sequence=True, batch=23)
    check_case(item, guarded("native"), range(1, 6))


def test_native_convolutions_skip_the_padding_of_long_sequences():
    """The first is direct, and the second Winograd's, with several spans in a sequence."""
    layers = conv(32, 3, stride=2), "tanh", conv(32, 5, padding=1, dilation=2)
    check_case(ragged("long", [2101, 2], *layers, shortest=19, batch=4), guarded("native"), (2,))


def test_native_weight_gradient_in_slices(monkeypatch):
    """The sizes give a copy of the inputs, two blocks of rows and a narrower last panel."""
    seen = set()

    def tasks_per_thread(op, entry, threads):
        seen.add(entry.slices)
        return min(entry.slices, 8) or 1

    monkeypatch.setattr(native, "_tasks_per_thread", tasks_per_thread)
    check_case(case("sliced", [99], linear(139), batch=523), guarded("native"), (2, 5))
    assert max(seen) > 2


def test_the_table_covers_every_layer_loss_and_op():
    trials = [Trial(case) for case in CASES]
    plans = [trial.plan for trial in trials]
    plans += [scoring_plan(t.config, 1, source_layout(t.config, t.raw_data)) for t in trials]
    layers = {layer.spec.type for trial in trials for layer in listed_layers(trial.config.layers)}
    assert layers | {"sequential"} == set(LAYERS) == set(LOWERINGS)
    assert {trial.config.loss.type for trial in trials} == set(LOSSES)
    with_kernels = concrete(Op) - concrete(Shorthand) | GENERIC_OPS
    assert set(native_kernels.BUILDERS) == set(cuda_kernels.BUILDERS) == with_kernels
    unused = with_kernels - {type(op) for plan in plans for op in plan.ops}
    # See test_solvers, test_relative and test_augmentation.
    elsewhere = {
        "Accumulate",
        "ClipFactor",
        "Recenter",
        "SubtractRow",
        "Warp",
        "Recolor",
        "Jitter",
        "Blend",
    }
    assert {op.__name__ for op in unused} == elsewhere


def concrete(base):
    """Return the classes under `base`, in its own module, that have no subclass there."""
    kinds = [kind for kind in base.__subclasses__() if kind.__module__ == base.__module__]
    return set().union(*map(concrete, kinds)) if kinds else {base}
