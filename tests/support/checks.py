"""Checks a case against the float64 reference, and against its finite differences."""

from dataclasses import replace

import numpy as np
from numpy.testing import assert_allclose

from tests.support.backends import poison
from tests.support.reference import Reference, mean_loss
from tests.support.trial import Trial

PARTIAL_BATCH = 1  # the step that trains on it


PLAIN_STEP = "{type: sgd, learning_rate: 1}"  # the weights then move by exactly their gradient


def check_outputs(trial):
    config, ids = trial.config, range(len(trial.x))
    final = config.layers[-1].spec.type
    layers = config.layers[:-1] if final in config.loss.folds else config.layers
    expected = Reference(trial.start).run(layers, trial.inputs(ids))
    if (final, config.loss.type) == ("softplus", "poisson"):
        expected = map(np.log, expected)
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
