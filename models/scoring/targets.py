"""The true values that a model's outputs are scored against, one feed of samples at a time."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np

from trainnet.backends.interface import Array
from trainnet.data.samples import Samples
from trainnet.data.scaling import Scaler

Scores = dict[str, Any]


@dataclass(frozen=True)
class Targets:
    """The targets of one feed of samples, as [samples, steps or horizon, targets]."""

    ids: Array
    truth: Array
    is_real: Array | None  # None when all are
    # Of each sample's series, when they were scaled apart.
    center: Array | None = None
    spread: Array | None = None

    @classmethod
    def of(cls, samples: Samples, ids: Array, scaler: Scaler | None) -> "Targets":
        truth = samples.truth(ids)
        is_real = samples.is_real(ids)
        if scaler:
            truth = truth.reshape(len(ids), -1, len(scaler.center)).astype(np.float64)
        center = spread = None
        if scales := samples.raw_data.target_scales:
            center = scales.center(ids)[:, None]
            spread = scales.spread(ids)[:, None]
        mask = None if is_real.all() else is_real.reshape(truth.shape)
        return cls(ids, truth, mask, center, spread)

    def step_by_step(self, steps: int) -> "Targets":
        """Return the targets of each sample's first `steps` steps, with each step as a sample."""
        shape = -1, 1, self.truth.shape[2]
        is_real = None if self.is_real is None else self.is_real[:, :steps].reshape(shape).copy()
        return Targets(self.ids.repeat(steps), self.truth[:, :steps].reshape(shape).copy(), is_real)

    def in_own_units(self, errors: Array) -> Array:
        return errors if self.spread is None else errors * self.spread

    def own_truth(self) -> Array:
        """Return the truth without its series' scaling."""
        return self.truth if self.center is None else self.in_own_units(self.truth) + self.center


Feeds = Iterable[tuple[Targets, Array]]  # the targets and the outputs of each feed
