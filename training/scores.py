"""Scores of a split: the device gives the outputs, and the host sums them in float64."""

from collections import defaultdict
from collections.abc import Iterator

import numpy as np

from trainnet.backends.interface import Array
from trainnet.data.samples import Samples, Scalers
from trainnet.data.scaling import Scaler
from trainnet.netcfg.config import Config
from trainnet.netcfg.losses import CrossEntropySpec, HuberSpec, LossSpec
from trainnet.network.plan import scoring_plan
from trainnet.training.batches import batched
from trainnet.training.engine import Engine
from trainnet.training.job import source_layout

Scores = dict[str, float]


def loss_unit(loss: LossSpec, scalers: Scalers) -> float:
    """Takes a loss on scaled targets back to the targets' own units."""
    if scalers.targets is None:
        return 1.0
    return float(np.mean(np.array(scalers.targets.spread) ** (1 if loss.type == "mae" else 2)))


class Scorer:
    def __init__(
        self,
        engine: Engine,
        config: Config,
        scalers: Scalers,
        samples: Samples,
        batch: int,
        averaged: bool = False,
    ) -> None:
        self.engine, self.config, self.scalers, self.samples = engine, config, scalers, samples
        self.plan = scoring_plan(config, batch, source_layout(config, samples.recording), averaged)
        engine.place(self.plan)
        self.program = engine.compile(self.plan.ops, engine.sources(self.plan, samples))

    def outputs(self) -> Iterator[tuple[Array, Array]]:
        """Stretches of sample numbers, with their outputs as [samples, steps, values]."""
        plan, ids = self.plan, self.samples.ids
        size = plan.feed_rows * plan.batch
        for start in range(0, len(ids), size):
            part = ids[start : start + size]
            order = batched(part, plan.batch)
            self.engine.feed(plan, order)
            self.program.run(len(order))
            results = self.engine.read(plan.results, len(order))
            shaped = results.reshape(order.size, self.samples.steps, -1)
            yield part, shaped[: len(part)].astype(np.float64)

    def score(self) -> Scores:
        sums: dict[str, float] = defaultdict(float)
        count, targets = 0, self.scalers.targets
        with np.errstate(all="ignore"):  # a model that gives NaN scores NaN
            for ids, outputs in self.outputs():
                real = self.samples.real_steps(ids)
                outputs, truth = outputs[real], self.samples.truth(ids)[real]
                if targets:
                    terms = self._distances(targets, outputs, truth, self.samples.last_seen(ids))
                else:
                    terms = _class_terms(self.config.loss, outputs, truth[:, 0])
                count += truth.size
                for name, values in terms.items():
                    sums[name] += float(values.sum())
        means = {name: total / count for name, total in sums.items()}
        if not targets:
            return {"samples": len(self.samples), **means}
        return {
            "samples": len(self.samples),
            "loss": means["loss"] * loss_unit(self.config.loss, self.scalers),
            "mse": means["mse"],
            "rmse": means["mse"] ** 0.5,
            "mae": means["mae"],
            "naive_rmse": means["naive"] ** 0.5,
            "mse_standardized": means["standardized"],
        }

    def _distances(
        self, scaler: Scaler, outputs: Array, truth: Array, last_seen: Array | None
    ) -> dict[str, Array]:
        shape = (len(outputs), -1, len(scaler.center))  # [rows, horizon, targets]
        truth = truth.reshape(shape).astype(np.float64)
        miss = scaler.undo(outputs.reshape(shape)) - truth
        naive = np.array(scaler.mean) if last_seen is None else last_seen[:, None]
        deviation = np.array(scaler.deviation)
        return {
            "loss": _distance(self.config.loss, np.abs(miss) / np.array(scaler.spread)),
            "mse": miss**2,
            "mae": np.abs(miss),
            "naive": (naive - truth) ** 2,
            "standardized": (miss / np.where(deviation > 0, deviation, 1)) ** 2,
        }


def _distance(loss: LossSpec, miss: Array) -> Array:
    if isinstance(loss, HuberSpec):
        return np.where(miss <= loss.delta, miss**2 / 2, loss.delta * (miss - loss.delta / 2))
    return miss if loss.type == "mae" else miss**2


def _class_terms(loss: LossSpec, logits: Array, labels: Array) -> dict[str, Array]:
    shifted = logits - logits.max(1, keepdims=True)
    log_total = np.log(np.exp(shifted).sum(1))
    losses = log_total - shifted[np.arange(len(labels)), labels]
    if isinstance(loss, CrossEntropySpec) and loss.label_smoothing:
        losses += loss.label_smoothing * (log_total - shifted.mean(1) - losses)
    return {"loss": losses, "accuracy": (logits.argmax(1) == labels) & np.isfinite(log_total)}
