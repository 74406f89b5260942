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
from trainnet.network.plan import SourceLayout, scoring_plan


class ForwardPass(Protocol):
    """What scoring needs of a network or an ensemble. `Forward` explains the methods."""

    config: Config
    raw_data: RawData

    def outputs(self, ids: Array) -> Iterator[tuple[Array, Array]]: ...

    def amounts(self, ids: Array, outputs: Array, scaler: Scaler) -> Array: ...


class Forward:
    """A compiled forward pass over the samples of `raw_data`."""

    def __init__(
        self,
        engine: Engine,
        config: Config,
        raw_data: RawData,
        batch: int,
        averaged: bool = False,
    ) -> None:
        self.config, self.raw_data = config, raw_data
        self.plan = scoring_plan(config, batch, source_layout(config, raw_data), averaged)
        engine.place(self.plan)
        self.engine = engine.pinned_view()
        self.program = engine.compile(self.plan.ops, engine.sources(self.plan, raw_data))

    def outputs(self, ids: Array) -> Iterator[tuple[Array, Array]]:
        """Yield `ids` one feed at a time, each part with its outputs [samples, steps, values]."""
        plan = self.plan
        size = plan.feed_rows * plan.batch
        for start in range(0, len(ids), size):
            part = ids[start : start + size]
            order = batched(part, plan.batch)
            self.engine.feed(plan, order)
            self.program.run(len(order))
            results = self.engine.read(plan.results, len(order))
            shaped = results.reshape(order.size, self.config.output.steps or 1, -1)
            yield part, shaped[: len(part)].astype(np.float64)

    def amounts(self, ids: Array, outputs: Array, scaler: Scaler) -> Array:
        """Unscale outputs to [samples, steps or horizon, targets, quantiles]."""
        windows = self.raw_data.windows
        levels = None
        if windows and windows.relative:
            levels = self.raw_data.targets[ids + windows.window - 1]
        return Decoder(self.config.loss, scaler)(outputs, levels)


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
