"""Scores a split: the device computes the outputs, and the host sums them in float64."""

from collections.abc import Iterable

import numpy as np

from trainnet.backends.interface import Array, Backend
from trainnet.backends.ops import ForwardWithEpilogue, Rnn
from trainnet.data.samples import Samples, Scalers
from trainnet.models.forward import Forward, ForwardPass
from trainnet.models.scoring.amounts import AmountScorer, loss_unit
from trainnet.models.scoring.classes import class_scores
from trainnet.models.scoring.labels import label_scores
from trainnet.models.scoring.targets import Feeds, Scores, Targets
from trainnet.network.plan import Plan

__all__ = ["Scorer", "Scores", "loss_unit", "wide_batch"]

Outputs = Iterable[tuple[Array, Array]]  # the sample numbers and the outputs of each feed

_MAX_CACHED_TARGETS = 1 << 20


def wide_batch(plan: Plan, samples: int, backend: Backend) -> int:
    """Choose the batch size for a split that is scored again and again.

    Small batches waste vector lanes and kernel launches. But another size needs kernels of its own,
    so it must be much wider than the training batch, and be filled several times.
    """
    values = sum(op.y.size for op in plan.ops if isinstance(op, ForwardWithEpilogue | Rnn))
    batch, most = backend.scoring_limits
    while batch > 1 and (batch * values > most * plan.batch or 4 * batch > samples):
        batch //= 2
    return batch if batch >= 4 * plan.batch else plan.batch


class Scorer:
    """Scores the outputs of `forward` on one set of its samples."""

    def __init__(self, forward: ForwardPass, scalers: Scalers, samples: Samples) -> None:
        self.forward = forward
        self.scalers = scalers
        self.samples = samples
        self.config = forward.config
        self._amounts = AmountScorer(forward, scalers, samples) if scalers.targets else None
        self._cached_targets: dict[int, Targets] = {}
        self._read = forward.outputs
        # With buckets, scoring each step would otherwise spend its time on the padding.
        self._is_unpadded = False
        self._real_targets = len(samples) * samples.steps * samples.values
        if isinstance(forward, Forward) and forward.has_buckets and samples.lengths is not None:
            self._read = forward.unpadded_outputs
            self._is_unpadded = True
            self._real_targets = int(samples.lengths[samples.ids].sum()) * samples.values

    def with_scalers(self, scalers: Scalers) -> "Scorer":
        return Scorer(self.forward, scalers, self.samples)

    def outputs(self) -> Outputs:
        return self._read(self.samples.ids)

    def score(self, outputs: Outputs | None = None, only: str | None = None) -> Scores:
        """Return every score. With `only`, return that one and those that cost next to nothing."""
        feeds = self._with_targets(outputs or self.outputs())
        with np.errstate(all="ignore"):  # a model that gives NaN scores NaN
            if self.config.has_labels:
                scores = label_scores(self.forward, self.scalers, self.samples, feeds, only)
            elif self._amounts:
                scores = self._amounts.score(feeds, only)
            else:
                scores = class_scores(self.config, self.scalers.class_weights, feeds, only)
        return {"samples": len(self.samples), **scores}

    def _with_targets(self, feeds: Outputs) -> Feeds:
        samples = self.samples
        for number, (ids, outputs) in enumerate(feeds):
            targets = self._cached_targets.get(number)
            if not targets:
                targets = Targets.of(samples, ids, self.scalers.targets)
                targets = targets.step_by_step(outputs.shape[1]) if self._is_unpadded else targets
            if self._real_targets <= _MAX_CACHED_TARGETS:
                self._cached_targets[number] = targets
            yield targets, outputs.reshape(len(targets.ids), -1, *outputs.shape[2:])
