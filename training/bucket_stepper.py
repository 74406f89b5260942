"""Trains on sequences of very different lengths, with a plan for each bucket.

The batches are the usual ones. A batch runs in the smallest bucket that holds its longest sequence.
If that has too little room, the batch runs in parts, whose gradients are summed for the update.
A batch norm that learns needs its batch in one plan, which may be that of a split bucket.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np

from trainnet.backends.interface import Array
from trainnet.backends.ops import Control
from trainnet.data.raw_data import RawData
from trainnet.data.samples import Samples
from trainnet.models.engine import Engine
from trainnet.models.forward import buckets_for, source_layout
from trainnet.netcfg.config import Config
from trainnet.netcfg.layers.base import leaves
from trainnet.netcfg.layers.batch_norm import BatchNormSpec
from trainnet.network.buckets import Bucket, fastest, parts_of, shortened
from trainnet.network.feed import SourceLayout
from trainnet.network.plan import Plan, split_training_plan, training_plan
from trainnet.training.stepper import Batches, Stepper


def training_plans(config: Config, batch: int, raw_data: RawData | None) -> tuple[Plan, ...]:
    """Return a plan for each of the data's buckets, shortest first. Most data has just one."""
    layout = source_layout(config, raw_data)
    buckets = buckets_for(config, raw_data, batch, _may_divide(config)) if raw_data else []
    if len(buckets) < 2:
        return (training_plan(config, batch, layout),)
    # Plans that accumulate store every gradient, and so lay out the weights alike.
    config = replace(config, solver=config.solver.model_copy(update={"accumulate": 2}))
    return tuple(
        _plan(config, bucket, layout, f"training-{number}") for number, bucket in enumerate(buckets)
    )


def _plan(config: Config, bucket: Bucket, layout: SourceLayout, scope: str) -> Plan:
    config = shortened(config, bucket.steps)
    if bucket.short:
        return split_training_plan(config, bucket.batch, bucket.short, layout, scope)
    return training_plan(config, bucket.batch, layout, scope=scope)


def _may_divide(config: Config) -> bool:
    specs = (layer.spec for layer in leaves(config.layers))
    return not any(isinstance(spec, BatchNormSpec) and not spec.frozen for spec in specs)


def stepper_for(engine: Engine, config: Config, plans: Sequence[Plan], samples: Samples) -> Stepper:
    if len(plans) == 1:
        return Stepper(engine, config, plans[0], samples)
    return BucketStepper(engine, config, plans, samples)


@dataclass(frozen=True)
class _Feed:
    """Consecutive batches, or a part of one, that are fed to one bucket's plan."""

    bucket: Bucket
    batches: Batches


class BucketStepper(Stepper):
    """A stepper whose own plan is that of the first bucket. The others have a stepper each."""

    def __init__(
        self, engine: Engine, config: Config, plans: Sequence[Plan], samples: Samples
    ) -> None:
        super().__init__(engine, config, plans[0], samples)
        self._buckets = [Bucket(plan.gather.x.shape[1], plan.batch, plan.short) for plan in plans]
        steppers = (Stepper(engine, config, plan, samples) for plan in plans[1:])
        self._others = dict(zip(self._buckets[1:], steppers, strict=True))
        self._may_divide = _may_divide(config)
        assert samples.raw_data.lengths is not None
        self._lengths = np.append(samples.raw_data.lengths, 0)  # so that sample -1 has none

    def _run_feed(self, batches: Batches, meanwhile: Callable[[], None]) -> Array:
        losses = np.zeros(len(batches))
        feeds = self._divided_feeds if self._may_divide else self._whole_feeds
        for feed in feeds(batches):
            start = feed.batches.first - batches.first
            found = Stepper._run_feed(self._others.get(feed.bucket, self), feed.batches, meanwhile)
            losses[start : start + len(found)] += found
        return losses

    def _whole_feeds(self, batches: Batches) -> Iterator[_Feed]:
        """Yield neighbours that have the same fastest bucket together."""
        lengths = self._lengths[batches.order]
        numbers = fastest(self._buckets, np.sort(lengths)[:, ::-1])
        edges = [0, *(np.flatnonzero(np.diff(numbers)) + 1).tolist(), len(batches)]
        for start, stop in pairwise(edges):
            bucket = self._buckets[numbers[start]]
            own = batches.part(start, stop - start)
            if bucket.short:
                rows = np.arange(len(own))[:, None]
                longest_first = rows, np.argsort(-lengths[start:stop], kind="stable")
                draws = None if own.draws is None else own.draws[longest_first]
                own = replace(own, order=own.order[longest_first], draws=draws)
            yield _Feed(bucket, own)

    def _divided_feeds(self, batches: Batches) -> Iterator[_Feed]:
        """Yield neighbours that fit the first bucket together, and any other batch in its parts."""
        first = self._buckets[0]
        lengths = self._lengths[batches.order]
        start = 0
        for row in [*np.flatnonzero(lengths.max(1) > first.steps).tolist(), len(batches)]:
            if start < row:
                yield _Feed(first, batches.part(start, row - start))
            if row < len(batches):
                yield from self._parts(batches.part(row, 1), lengths[row])
            start = row + 1

    def _parts(self, batch: Batches, lengths: Array) -> Iterator[_Feed]:
        longest_first = np.argsort(-lengths, kind="stable")[: np.count_nonzero(lengths)]
        parts = list(parts_of(self._buckets, lengths[longest_first].tolist()))
        for number, (bucket, part) in enumerate(parts):
            taken = longest_first[part]
            columns = np.resize(taken, bucket.batch)
            order = batch.order[:, columns]
            order[:, len(taken) :] = -1
            controls = batch.controls.copy()
            if number > 0:
                controls[:, Control.CONTINUES] = 1
            if number < len(parts) - 1:
                controls[:, Control.APPLIES] = 0
            draws = None if batch.draws is None else batch.draws[:, columns]
            yield _Feed(bucket, replace(batch, order=order, controls=controls, draws=draws))
