"""Computes a network's outputs for some samples, and converts them to the data's own units."""

from collections.abc import Iterator
from typing import Protocol

import numpy as np

from trainnet.backends.interface import Array
from trainnet.data.raw_data import RawData
from trainnet.data.scaling import Scaler
from trainnet.models.decoding import Decoder
from trainnet.models.engine import Engine
from trainnet.netcfg.config import Config
from trainnet.netcfg.sections.loss import LossSpec, QuantileSpec
from trainnet.network.buckets import Bucket, choose_buckets, shortened
from trainnet.network.feed import SourceLayout
from trainnet.network.plan import Plan, feed_rows, scoring_plan


class ForwardPass(Protocol):
    """What scoring needs of a network or an ensemble. `Forward` explains the methods."""

    config: Config
    raw_data: RawData

    def outputs(self, ids: Array) -> Iterator[tuple[Array, Array]]: ...

    def amounts(self, ids: Array, outputs: Array, scaler: Scaler) -> Array: ...


class _Pass:
    """One compiled scoring plan."""

    def __init__(self, engine: Engine, plan: Plan, raw_data: RawData, steps: int | None) -> None:
        engine.place(plan)
        self.plan = plan
        self.engine = engine.pinned_view()
        self._program = engine.compile(plan.ops, engine.sources(plan, raw_data))
        self._steps = steps or 1

    def outputs(self, ids: Array) -> Iterator[tuple[Array, Array]]:
        plan = self.plan
        for part in _parts(ids, plan.feed_rows * plan.batch):
            order = batched(part, plan.batch)
            self.engine.feed(plan, order)
            self._program.run(len(order))
            results = self.engine.read(plan.results, len(order))
            yield part, results.reshape(order.size, self._steps, -1)[: len(part)].astype(np.float64)


class Forward:
    """A compiled forward pass over the samples of `raw_data`, with a plan for each bucket."""

    def __init__(
        self,
        engine: Engine,
        config: Config,
        raw_data: RawData,
        batch: int,
        averaged: bool = False,
    ) -> None:
        self.config = config
        self.raw_data = raw_data
        layout = source_layout(config, raw_data)
        self._buckets = buckets_for(config, raw_data, batch, may_divide=True)
        self._passes = []
        for bucket in self._buckets:
            own = shortened(config, bucket.steps) if self.has_buckets else config
            scope = f"scoring-{bucket.steps}" if self.has_buckets else "scoring"
            plan = scoring_plan(own, bucket.batch, layout, averaged, scope)
            self._passes.append(_Pass(engine, plan, raw_data, own.output.steps))
        self.plan = self._passes[0].plan
        self.engine = self._passes[0].engine
        # The samples whose outputs are held at one time.
        self.feed_size = batch * feed_rows(batch * config.output.size)

    @property
    def has_buckets(self) -> bool:
        return len(self._buckets) > 1

    def outputs(self, ids: Array) -> Iterator[tuple[Array, Array]]:
        """Yield `ids` one feed at a time, each part with its outputs [samples, steps, values]."""
        if not self.has_buckets:
            yield from self._passes[0].outputs(ids)
            return
        shape = self.config.output
        for part in _parts(ids, self.feed_size):
            padded = np.zeros((len(part), shape.steps or 1, shape.step_size))
            for one_pass, places in self._by_bucket(part):
                outputs = np.concatenate([found for _, found in one_pass.outputs(part[places])])
                padded[places, : outputs.shape[1]] = outputs
            yield part, padded

    def unpadded_outputs(self, ids: Array) -> Iterator[tuple[Array, Array]]:
        """Yield the outputs bucket by bucket, each with no more steps than its bucket has."""
        for one_pass, places in self._by_bucket(ids):
            for part in _parts(ids[places], self.feed_size):
                yield from one_pass.outputs(part)

    def _by_bucket(self, ids: Array) -> Iterator[tuple[_Pass, Array]]:
        """Yield each pass that some of `ids` need, with their places in `ids`."""
        assert self.raw_data.lengths is not None
        steps = [bucket.steps for bucket in self._buckets]
        numbers = np.searchsorted(steps, self.raw_data.lengths[ids])
        for number in np.unique(numbers):
            yield self._passes[number], np.flatnonzero(numbers == number)

    def amounts(self, ids: Array, outputs: Array, scaler: Scaler) -> Array:
        """Unscale outputs to [samples, steps or horizon, targets, quantiles]."""
        windows = self.raw_data.windows
        levels = None
        if windows and windows.relative:
            levels = self.raw_data.targets[ids + windows.window - 1]
        return Decoder(self.config.loss, scaler)(outputs, levels)


def _parts(ids: Array, size: int) -> Iterator[Array]:
    return (ids[start : start + size] for start in range(0, len(ids), size))


def buckets_for(config: Config, raw_data: RawData, batch: int, may_divide: bool) -> list[Bucket]:
    """Return the data's buckets. Unless its lengths vary, that is one, for a whole batch."""
    if raw_data.lengths is None or config.input.shortest is None:
        return [Bucket(config.input.steps or 1, batch)]
    return choose_buckets(config, raw_data.lengths, batch, may_divide)


def quantiles_of(loss: LossSpec) -> tuple[float, ...]:
    """Return the quantiles that a loss predicts. A single number counts as the median."""
    return loss.quantiles if isinstance(loss, QuantileSpec) else (0.5,)


def median_weights(loss: LossSpec) -> Array:
    """Return the weight of each quantile in the linear interpolation of the median."""
    quantiles = quantiles_of(loss)
    return np.array([np.interp(0.5, quantiles, unit) for unit in np.eye(len(quantiles))])


def batched(ids: Array, batch: int) -> Array:
    """Arrange `ids` as [batches, batch], with -1 where the last batch runs out."""
    order = np.full(len(ids) + -len(ids) % batch, -1, np.int32)
    order[: len(ids)] = ids
    return order.reshape(-1, batch)


def source_layout(config: Config, raw_data: RawData | None) -> SourceLayout:
    """Describe how the data lies in memory. Without data, assume dense float32 samples."""
    if raw_data is None:
        targets = (config.output.steps or 1) * config.target_size
        return SourceLayout("float32", config.input.size, targets, has_lengths=False)
    return SourceLayout(
        raw_data.dtype,
        raw_data.row_size,
        raw_data.targets[0].size,
        has_lengths=raw_data.shortest is not None,
        relative=raw_data.relative_inputs,
    )
