"""Sequences of very different lengths run in buckets, and give the results of one padded plan."""

from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from tests.support.cases import block, conv, linear, pool, ragged, rnn
from tests.support.checks import PLAIN_STEP, check_gradients, finite_differences
from tests.support.trial import Trial
from trainnet.data.samples import samples_of
from trainnet.models.forward import buckets_for
from trainnet.network import buckets
from trainnet.network.buckets import Bucket
from trainnet.training.bucket_stepper import stepper_for, training_plans

WEIGHTED = "{type: cross_entropy, class_weights: [1, 3]}"
STRIDED = block(conv(2, 3, padding=1), residual=True, after=f"[{conv(3, 2, stride=2)}]")
NORMS = "batch_norm", conv(3, 3, padding=1, stride=2), "batch_norm", "relu", pool("max")
EVERY_STEP = rnn("gru", 3, output="sequence")
CASES = [
    ragged("divided", [40, 2], STRIDED, "position", linear(2), shortest=2, batch=8),
    ragged("split", [40, 2], EVERY_STEP, "batch_norm", shortest=2, batch=8),
]


def with_a_long_sequence(case, place=3):
    trial = Trial(case)
    trial.lengths[:] = np.minimum(trial.lengths, 4)
    trial.lengths[place] = 40
    trial.x[place] = np.linspace(-1, 1, 80).reshape(40, 2)
    trial.samples = samples_of(trial.raw_data, trial.config, trial.scalers)
    return trial


def in_buckets(case, device, place=3):
    trial = with_a_long_sequence(case, place).bind(device)
    trial.engine.buffers.clear()
    plans = training_plans(trial.config, case.batch, trial.raw_data)
    trial.stepper = stepper_for(trial.engine, trial.config, plans, trial.samples)
    trial.engine.load(trial.plan.parameters, trial.start)
    assert trial.stepper.plan.gather.x.shape[1] == 4
    return trial


@pytest.mark.parametrize("case", CASES, ids=str)
def test_the_results_are_those_of_one_plan(case, device, monkeypatch):
    padded = with_a_long_sequence(case).bind(device)
    losses = padded.train(range(4))
    outputs, scores = padded.outputs(), padded.scorer().score()
    monkeypatch.setattr(buckets, "_VISIT", 0)  # so that these tiny sizes are worth dividing
    trial = in_buckets(case, device)
    assert_allclose(trial.train(range(4)), losses, rtol=1e-5)
    for name, values in padded.state().items():
        assert_allclose(trial.state()[name], values, atol=1e-5, equal_nan=False)
    is_real = trial.samples.is_real(trial.samples.ids)
    assert trial.scorer().forward.has_buckets
    assert_allclose(trial.outputs()[is_real], outputs[is_real], atol=1e-5)
    assert trial.scorer().score() == pytest.approx(scores, rel=1e-5)

    in_chunks = in_buckets(case, device)
    for step in (0, 2):
        in_chunks.stepper.run(step, 2)
    for name, values in trial.state().items():
        assert_array_equal(in_chunks.state()[name], values)


def test_a_split_batch_has_the_gradients_of_the_reference(backend, monkeypatch):
    case = ragged("norms", [40, 2], *NORMS, linear(2), loss=WEIGHTED, shortest=2, batch=8)
    monkeypatch.setattr(buckets, "_VISIT", 0)
    trial = in_buckets(replace(case, solver=PLAIN_STEP), backend, place=10)  # in the partial batch
    assert trial.stepper._buckets == [Bucket(4, 8), Bucket(40, 8, Bucket(4, 7))]
    check_gradients(trial, *finite_differences(trial))
    backend.check_guards()


def test_buckets_are_added_only_where_they_save_time():
    trial = Trial(ragged("long", [2000, 1], rnn("lstm", 32), batch=2))

    def chosen(lengths, may_divide=True):
        return buckets_for(trial.config, replace(trial.raw_data, lengths=lengths), 32, may_divide)

    one_long = np.array([2000] + [20] * 2000)
    assert chosen(one_long) == [Bucket(20, 32), Bucket(2000, 1)]
    assert chosen(one_long, may_divide=False) == [Bucket(20, 32), Bucket(2000, 32, Bucket(20, 31))]
    # These long ones could fill a batch, so the bucket for that stays.
    *whole, split = chosen(np.array([2000] * 40 + [20] * 2000), may_divide=False)
    assert whole == [Bucket(20, 32), Bucket(2000, 32)]
    batches = np.array([[2000] * long + [20] * (32 - long) for long in (0, 2, 9)])
    assert buckets.fastest([*whole, split], batches).tolist() == [0, 2, 1]
    assert chosen(np.arange(1000, 2001), may_divide=False) == [Bucket(2000, 32)]
    assert chosen(np.arange(1000, 2001)) == [Bucket(2000, 32)]
