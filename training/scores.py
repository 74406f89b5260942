"""Scores of a split: the device gives the outputs, and the host sums them in float64."""

from collections import defaultdict
from typing import Any

import numpy as np

from trainnet.backends.interface import Array
from trainnet.data.samples import Samples, Scalers
from trainnet.data.scaling import Scaler
from trainnet.netcfg.config import Config
from trainnet.netcfg.losses import CrossEntropySpec, HuberSpec, LossSpec, QuantileSpec
from trainnet.training.engine import Engine
from trainnet.training.forward import Forward, median_weights

Scores = dict[str, Any]

# Score -> the term that it is the mean of, and the power that the mean is raised to.
_FROM_TERMS = {
    "mse": ("squared", 1),
    "rmse": ("squared", 0.5),
    "mae": ("absolute", 1),
    "naive_rmse": ("naive", 0.5),
    "seasonal_naive_rmse": ("seasonal", 0.5),
    "mse_standardized": ("standardized", 1),
    "coverage": ("covered", 1),
}


def loss_unit(loss: LossSpec, scalers: Scalers) -> float:
    """Takes a loss on scaled targets back to the targets' own units."""
    if scalers.targets is None:
        return 1.0
    spread = np.array(scalers.targets.spread) * scalers.series_spread
    return float(np.mean(spread ** (1 if loss.type in ("mae", "quantile") else 2)))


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
        self.config, self.scalers, self.samples = config, scalers, samples
        self.forward = Forward(engine, config, samples.recording, batch, averaged)

    def score(self) -> Scores:
        with np.errstate(all="ignore"):  # a model that gives NaN scores NaN
            scaler = self.scalers.targets
            scores = self._of_amounts(scaler) if scaler else self._of_classes()
        return {"samples": len(self.samples), **scores}

    def _of_classes(self) -> Scores:
        loss, count, total, hits = self.config.loss, 0, 0.0, 0
        smoothing = loss.label_smoothing if isinstance(loss, CrossEntropySpec) else 0
        for ids, outputs in self.forward.outputs(self.samples.ids):
            real = self.samples.is_real(ids)[..., 0]
            logits, labels = outputs[real], self.samples.truth(ids)[real][:, 0]
            shifted = logits - logits.max(1, keepdims=True)
            log_total = np.log(np.exp(shifted).sum(1))
            losses = log_total - shifted[np.arange(len(labels)), labels]
            if smoothing:
                losses += smoothing * (log_total - shifted.mean(1) - losses)
            count, total = count + len(labels), total + float(losses.sum())
            hits += int(((logits.argmax(1) == labels) & np.isfinite(log_total)).sum())
        return {"loss": total / count, "accuracy": hits / count}

    def _of_amounts(self, scaler: Scaler) -> Scores:
        recording = self.samples.recording
        timeline, windows, columns = recording.timeline, recording.windows, recording.columns
        sums: dict[str, Any] = defaultdict(float)  # [steps or horizon, targets]
        by_series: dict[str, Any] = defaultdict(float)
        for ids, outputs in self.forward.outputs(self.samples.ids):
            terms = self.terms(scaler, ids, outputs)
            is_real = self.samples.is_real(ids).reshape(terms["loss"].shape)
            for name, values in (terms | {"count": is_real}).items():
                values = values if is_real.all() else np.where(is_real, values, 0)
                sums[name] += values.sum(0)
                if timeline and timeline.series is not None:
                    totals = values.sum((1, 2))
                    by_series[name] += np.bincount(
                        timeline.series[ids], totals, len(timeline.names)
                    )
        loss = sums["loss"].sum() / sums["count"].sum() * loss_unit(self.config.loss, self.scalers)
        scores = {"loss": float(loss), **_means(sums, ...)}
        steps, targets = sums["count"].shape
        if columns and targets > 1:
            parts = enumerate(columns.targets)
            scores["by_target"] = {name: _means(sums, np.s_[:, at]) for at, name in parts}
        if windows and steps > 1:
            scores["by_step"] = {str(windows.lead + at): _means(sums, at) for at in range(steps)}
        if timeline and by_series:
            scored = np.flatnonzero(by_series["count"])
            scores["by_series"] = {timeline.names[at]: _means(by_series, at) for at in scored}
        return scores

    def terms(self, scaler: Scaler, ids: Array, outputs: Array) -> dict[str, Array]:
        """What each target adds to each score: [samples, steps or horizon, targets]."""
        loss, timeline = self.config.loss, self.samples.recording.timeline
        amounts = self.forward.amounts(ids, outputs, scaler)
        truth = self.samples.truth(ids).reshape(amounts.shape[:-1]).astype(np.float64)
        miss, unit = amounts @ median_weights(loss) - truth, np.ones(1)
        if timeline and timeline.spread is not None and timeline.scales is not None:
            unit = timeline.spread[timeline.scales[ids], None]
        scaled_misses = (amounts - truth[..., None]) / np.array(scaler.spread)[:, None]
        deviation = np.array(scaler.deviation)
        terms = {
            "loss": _distance(loss, scaled_misses).mean(-1),
            "squared": (miss * unit) ** 2,
            "absolute": np.abs(miss * unit),
            "standardized": (miss / np.where(deviation > 0, deviation, 1)) ** 2,
        }
        for name, guesses in self.naive_forecasts(scaler, ids).items():
            terms[name] = ((guesses - truth) * unit) ** 2
        if loss.outputs_each > 1:
            terms["covered"] = (amounts[..., 0] <= truth) & (truth <= amounts[..., -1])
        return terms

    def naive_forecasts(self, scaler: Scaler, ids: Array) -> dict[str, Array]:
        """The training mean; for a series, its last value and the value one season back."""
        recording = self.samples.recording
        if not ((windows := recording.windows) and recording.timeline):
            return {"naive": np.array(scaler.mean)}
        last = ids[:, None] + windows.window - 1
        forecasts = {"naive": recording.targets[last]}
        if windows.season:
            rows = last - -(windows.lead + np.arange(windows.horizon)) % windows.season
            is_known = rows >= recording.timeline.stretch_starts(ids)[:, None]
            forecasts["seasonal"] = recording.targets[np.where(is_known, rows, last)]
        return forecasts


def _means(sums: dict[str, Any], part: Any) -> Scores:
    count = sums["count"][part].sum()
    return {
        score: float((sums[term][part].sum() / count) ** power)
        for score, (term, power) in _FROM_TERMS.items()
        if term in sums
    }


def _distance(loss: LossSpec, miss: Array) -> Array:
    size = np.abs(miss)
    if isinstance(loss, QuantileSpec):
        return size * np.where(miss > 0, 1 - np.array(loss.quantiles), loss.quantiles)
    if isinstance(loss, HuberSpec):
        return np.where(size <= loss.delta, size**2 / 2, loss.delta * (size - loss.delta / 2))
    return size if loss.type == "mae" else size**2
