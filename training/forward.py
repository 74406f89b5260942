"""A network's outputs for some samples, and what they mean in the data's own terms."""

from collections.abc import Iterator

import numpy as np

from trainnet.backends.interface import Array
from trainnet.data.recording import Recording
from trainnet.data.scaling import Scaler
from trainnet.netcfg.config import Config
from trainnet.netcfg.losses import LossSpec, QuantileSpec
from trainnet.network.plan import scoring_plan
from trainnet.training.batches import batched
from trainnet.training.engine import Engine
from trainnet.training.job import source_layout


class Forward:
    def __init__(
        self,
        engine: Engine,
        config: Config,
        recording: Recording,
        batch: int,
        averaged: bool = False,
    ) -> None:
        self.config, self.recording = config, recording
        self.plan = scoring_plan(config, batch, source_layout(config, recording), averaged)
        engine.place(self.plan)
        self.engine = engine.as_now()
        self.program = engine.compile(self.plan.ops, engine.sources(self.plan, recording))

    def outputs(self, ids: Array) -> Iterator[tuple[Array, Array]]:
        """Stretches of `ids`, with their outputs as [samples, steps, values]."""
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
        """[samples, steps or horizon, targets, quantiles], in the recording's units. Quantiles are
        sorted, so that they never cross."""
        shape = (len(ids), -1, len(scaler.center), self.config.loss.outputs_each)
        scaled, windows = outputs.reshape(shape), self.recording.windows
        if shape[-1] > 1:
            scaled = np.sort(scaled)
        base = np.array(scaler.center)
        if windows and windows.relative:
            base = self.recording.targets[ids + windows.window - 1, None]
        amounts: Array = scaled * np.array(scaler.spread)[:, None] + base[..., None]
        return amounts


def quantiles_of(loss: LossSpec) -> tuple[float, ...]:
    """A loss that gives one number for each target gives its middle."""
    return loss.quantiles if isinstance(loss, QuantileSpec) else (0.5,)


def median_weights(loss: LossSpec) -> Array:
    """What each quantile adds to the median."""
    shares = quantiles_of(loss)
    return np.array([np.interp(0.5, shares, unit) for unit in np.eye(len(shares))])


def probabilities(logits: Array) -> Array:
    powers = np.exp(logits - logits.max(-1, keepdims=True))
    shares: Array = powers / powers.sum(-1, keepdims=True)
    return shares
