"""How far each tensor of a training may lie from float32's when products round their operands.

Rounding acts like relative noise on weights and inputs. So the float32 training is repeated with
such noise, several times as large, and a tensor may differ by as much as it did there. This
follows the tensor's own conditioning: a ReLU or a maximum that rounding can flip is flipped by the
larger noise too, in one of the two signs that each draw is tried with.

A gradient that cancels to zero, such as a bias's before batch norm, does so under any such noise,
while its terms are still rounded. The terms are those of the layer's other gradients, so each
value may also differ by a few roundoffs of the layer's largest typical change.
"""

import numpy as np

from tests.support import backends
from tests.support.trial import Trial
from trainnet.data.raw_data import RawData
from trainnet.data.samples import samples_of

TF32_ROUNDOFF = 2.0**-11  # and float16's
BFLOAT16_ROUNDOFF = 2.0**-8
STEPS = range(3)
_DRAWS = 4
_NOISE = 6  # roundoffs, as a standard deviation; rounding itself has less than 0.6
_TERM_ERROR = 4  # roundoffs


class ExactRun:
    """A case's losses and weights after STEPS in float32 on the CPU, and each tensor's allowed
    distance from them for a number format with the given unit roundoff."""

    def __init__(self, case, roundoff):
        trial = Trial(case)
        backend = backends.guarded("native")
        start = trial.start
        self.losses = trial.bind(backend).train(STEPS)
        self.state = trial.state()
        changes = {name: self.state[name] - start[name] for name in start}
        noisy_runs = [
            _noisy_changes(trial, backend, start, seed, sign * _NOISE * roundoff)
            for seed in range(_DRAWS)
            for sign in (1, -1)
        ]
        self.allowed = {}
        for name, change in changes.items():
            sensitivity = max(np.linalg.norm(noisy[name] - change) for noisy in noisy_runs)
            typical = max(
                _rms(changes[other]) for other in changes if _layer(other) == _layer(name)
            )
            terms = _TERM_ERROR * roundoff * typical * np.sqrt(change.size)
            storage = len(STEPS) * np.finfo(np.float32).eps * np.linalg.norm(self.state[name])
            self.allowed[name] = sensitivity + terms + storage

    def check_each_tensor(self, state):
        for name, allowed in self.allowed.items():
            distance = np.linalg.norm(state[name] - self.state[name])
            assert distance <= allowed, f"{name} is off by {distance:.3g}, over {allowed:.3g}"


def _noisy_changes(trial, backend, start, seed, noise):
    """Trains `trial` from weights and inputs with relative noise; returns each tensor's change."""
    random = np.random.default_rng(seed)

    def noisy(values):
        return (values * (1 + noise * random.standard_normal(values.shape))).astype(np.float32)

    trial.start = {name: noisy(values) for name, values in start.items()}
    raw_data = RawData.of("the case", noisy(trial.x), trial.y, lengths=trial.lengths)
    trial.samples = samples_of(raw_data, trial.config, trial.scalers)
    trial.bind(backend).train(STEPS)
    return {name: values - trial.start[name] for name, values in trial.state().items()}


def _layer(name):
    return name.rpartition(".")[0]


def _rms(values):
    return np.sqrt(np.mean(np.square(values)))
