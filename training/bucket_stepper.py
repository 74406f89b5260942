"""Trains on sequences of very different lengths, with a plan for each bucket.

The batches are the usual ones. A batch runs in the smallest bucket that holds its longest sequence.
If that has too few slots, the batch runs in parts, whose gradients are added up before the update.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

import numpy as np

from trainnet.backends.interface import Array
from trainnet.backends.ops import BatchNorm, Control
from trainnet.data.samples import Samples
from trainnet.models.engine import Engine
from trainnet.models.forward import buckets_for, source_layout
from trainnet.netcfg.config import Config
from trainnet.network.buckets import Bucket, runs_of, shortened
from trainnet.network.plan import Plan, training_plan
from trainnet.training.stepper import Batches, Stepper


def stepper_for(engine: Engine, config: Config, plan: Plan, samples: Samples) -> Stepper:
    """Return the stepper that suits the samples' lengths. `plan` is for the longest of them."""
    # A batch norm that learns needs its whole batch at once.
    may_divide = not any(isinstance(op, BatchNorm) and op.momentum is not None for op in plan.ops)
    buckets = buckets_for(config, samples.raw_data, plan.batch, may_divide)
    if len(buckets) < 2:
        return Stepper(engine, config, plan, samples)
    return BucketStepper(engine, config, buckets, samples)


@dataclass(frozen=True)
class _Run:
    """Consecutive batches, or a part of one, that are fed to one bucket's plan."""

    bucket: Bucket
    batches: Batches


class BucketStepper(Stepper):
    """A stepper whose own plan is that of the first bucket. The others have a stepper each."""

    def __init__(
        self, engine: Engine, config: Config, buckets: list[Bucket], samples: Samples
    ) -> None:
        # Plans that accumulate store every gradient, and so lay out the weights alike.
        accumulating = replace(config, solver=config.solver.model_copy(update={"accumulate": 2}))
        layout = source_layout(config, samples.raw_data)
        first, *others = (
            training_plan(
                shortened(accumulating, bucket.steps),
                bucket.slots,
                layout,
                scope=f"training-{bucket.steps}",
            )
            for bucket in buckets
        )
        super().__init__(engine, config, first, samples)
        self._buckets = buckets
        steppers = (Stepper(engine, config, plan, samples) for plan in others)
        self._others = dict(zip(buckets[1:], steppers, strict=True))
        assert samples.raw_data.lengths is not None
        self._lengths = np.append(samples.raw_data.lengths, 0)  # so that sample -1 has none

    def _run_feed(self, batches: Batches, meanwhile: Callable[[], None]) -> Array:
        losses = np.zeros(len(batches))
        for run in self._runs(batches):
            start = run.batches.first - batches.first
            found = Stepper._run_feed(self._others.get(run.bucket, self), run.batches, meanwhile)
            losses[start : start + len(found)] += found
        return losses

    def _runs(self, batches: Batches) -> Iterator[_Run]:
        """Yield the batches that fit the first bucket in stretches, and the others one by one."""
        first = self._buckets[0]
        lengths = self._lengths[batches.order]
        start = 0
        for row in [*np.flatnonzero(lengths.max(1) > first.steps).tolist(), len(batches)]:
            if start < row:
                yield _Run(first, batches.part(start, row - start))
            if row < len(batches):
                yield from self._parts(batches.part(row, 1), lengths[row])
            start = row + 1

    def _parts(self, batch: Batches, lengths: Array) -> Iterator[_Run]:
        longest_first = np.argsort(-lengths, kind="stable")[: np.count_nonzero(lengths)]
        parts = list(runs_of(self._buckets, lengths[longest_first].tolist()))
        for number, (bucket, part) in enumerate(parts):
            taken = longest_first[part]
            slots = np.resize(taken, bucket.slots)
            order = batch.order[:, slots]
            order[:, len(taken) :] = -1
            controls = batch.controls.copy()
            if number > 0:
                controls[:, Control.CONTINUES] = 1
            if number < len(parts) - 1:
                controls[:, Control.APPLIES] = 0
            draws = None if batch.draws is None else batch.draws[:, slots]
            yield _Run(bucket, replace(batch, order=order, controls=controls, draws=draws))
