"""Scores a split: the device computes the outputs, and the host sums them in float64."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from trainnet.backends.interface import Array, Backend
from trainnet.backends.ops import ForwardWithEpilogue, Rnn
from trainnet.data.raw_data import Timeline
from trainnet.data.samples import Samples, Scalers
from trainnet.data.scaling import Scaler
from trainnet.models.engine import Engine
from trainnet.models.forward import Forward, median_weights
from trainnet.netcfg.config import Config
from trainnet.netcfg.sections.loss import CrossEntropySpec, HuberSpec, LossSpec, QuantileSpec
from trainnet.network.plan import Plan

Scores = dict[str, Any]
Outputs = Iterable[tuple[Array, Array]]  # the sample numbers and the outputs of each feed

_MAX_CACHED_TARGETS = 1 << 20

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
    """Return the factor that takes a loss on scaled targets back to the targets' own units."""
    if scalers.targets is None:
        return 1.0
    spread = np.array(scalers.targets.spread) * scalers.series_spread
    return float(np.mean(spread ** (1 if loss.type in ("mae", "quantile") else 2)))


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


@dataclass(frozen=True)
class _Targets:
    """The targets of one feed of samples, as [samples, steps or horizon, targets]."""

    ids: Array
    truth: Array
    is_real: Array | None  # None when all are
    unit: Array | None  # of each series, when they were scaled apart

    def in_own_units(self, errors: Array) -> Array:
        return errors if self.unit is None else errors * self.unit


class _Sums:
    """Running sums of each score's terms, by step and target, and by series."""

    def __init__(self, timeline: Timeline | None) -> None:
        self.timeline = timeline
        self.by_place: dict[str, Any] = defaultdict(float)  # [steps or horizon, targets]
        self.by_series: dict[str, Any] = defaultdict(float)

    def add(self, targets: _Targets, terms: dict[str, Array]) -> None:
        timeline = self.timeline
        for name, values in terms.items():
            values = values if targets.is_real is None else np.where(targets.is_real, values, 0)
            self.by_place[name] += values.sum(0)
            if timeline and timeline.series is not None:
                series = timeline.series[targets.ids]
                totals = values.sum((1, 2))
                self.by_series[name] += np.bincount(series, totals, len(timeline.names))


class Scorer:
    """Scores the weights that an engine holds on one set of samples."""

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
        self.forward = Forward(engine, config, samples.raw_data, batch, averaged)
        self._loss_unit = loss_unit(config.loss, scalers)
        self._cached_targets: dict[int, _Targets] = {}
        self._baseline: _Sums | None = None  # the sums that do not depend on the model

    def outputs(self) -> Outputs:
        return self.forward.outputs(self.samples.ids)

    def score(self, outputs: Outputs | None = None) -> Scores:
        scaler = self.scalers.targets
        feeds = self._with_targets(outputs or self.outputs())
        with np.errstate(all="ignore"):  # a model that gives NaN scores NaN
            scores = self._of_amounts(scaler, feeds) if scaler else self._of_classes(feeds)
        return {"samples": len(self.samples), **scores}

    def _with_targets(self, feeds: Outputs) -> Iterator[tuple[_Targets, Array]]:
        samples = self.samples
        for number, (ids, outputs) in enumerate(feeds):
            targets = self._cached_targets.get(number) or self._targets(ids)
            if len(samples) * samples.steps * samples.values <= _MAX_CACHED_TARGETS:
                self._cached_targets[number] = targets
            yield targets, outputs

    def _targets(self, ids: Array) -> _Targets:
        truth, is_real = self.samples.truth(ids), self.samples.is_real(ids)
        timeline = self.samples.raw_data.timeline
        scaler = self.scalers.targets
        unit = None
        if scaler:
            truth = truth.reshape(len(ids), -1, len(scaler.center)).astype(np.float64)
        if timeline and timeline.spread is not None and timeline.scales is not None:
            unit = timeline.spread[timeline.scales[ids], None]
        return _Targets(ids, truth, None if is_real.all() else is_real.reshape(truth.shape), unit)

    def _of_classes(self, feeds: Iterable[tuple[_Targets, Array]]) -> Scores:
        loss = self.config.loss
        count = hits = 0
        total = 0.0
        smoothing = loss.label_smoothing if isinstance(loss, CrossEntropySpec) else 0
        for targets, outputs in feeds:
            logits, labels = outputs.reshape(-1, outputs.shape[-1]), targets.truth.ravel()
            if targets.is_real is not None:
                logits, labels = logits[targets.is_real.ravel()], labels[targets.is_real.ravel()]
            shifted = logits.T.copy()  # [classes, rows]: NumPy is slow along a short last axis
            shifted -= shifted.max(0)
            log_total = np.log(np.exp(shifted).sum(0))
            losses = log_total - shifted[labels, np.arange(len(labels))]
            if smoothing:
                losses += smoothing * (log_total - shifted.mean(0) - losses)
            count += len(labels)
            total += float(losses.sum())
            hits += int(((logits.argmax(1) == labels) & np.isfinite(log_total)).sum())
        return {"loss": total / count, "accuracy": hits / count}

    def _of_amounts(self, scaler: Scaler, feeds: Iterable[tuple[_Targets, Array]]) -> Scores:
        raw_data = self.samples.raw_data
        timeline, windows, columns = raw_data.timeline, raw_data.windows, raw_data.columns
        own = _Sums(timeline)
        baseline = self._baseline or _Sums(timeline)
        for targets, outputs in feeds:
            own.add(targets, self._terms(scaler, targets, outputs))
            if not self._baseline:
                baseline.add(targets, self._baseline_terms(scaler, targets))
        self._baseline = baseline
        sums = own.by_place | baseline.by_place
        by_series = own.by_series | baseline.by_series
        loss = sums["loss"].sum() / sums["count"].sum() * self._loss_unit
        scores = {"loss": float(loss), **_means(sums, ...)}
        steps, width = sums["count"].shape
        if columns and width > 1:
            parts = enumerate(columns.targets)
            scores["by_target"] = {name: _means(sums, np.s_[:, at]) for at, name in parts}
        if windows and steps > 1:
            scores["by_step"] = {str(windows.lead + at): _means(sums, at) for at in range(steps)}
        if timeline and by_series:
            scored = np.flatnonzero(by_series["count"])
            scores["by_series"] = {timeline.names[at]: _means(by_series, at) for at in scored}
        return scores

    def _terms(self, scaler: Scaler, targets: _Targets, outputs: Array) -> dict[str, Array]:
        """Return what each target adds to each score."""
        loss = self.config.loss
        truth = targets.truth
        amounts = self.forward.amounts(targets.ids, outputs, scaler)
        errors = amounts - truth[..., None]
        losses = _elementwise_loss(loss, errors / np.array(scaler.spread)[:, None])
        if loss.outputs_each > 1:
            error = amounts @ median_weights(loss) - truth
            covered = (amounts[..., 0] <= truth) & (truth <= amounts[..., -1])
            terms = {"loss": losses.mean(-1), "covered": covered}
        else:
            error = errors[..., 0]
            terms = {"loss": losses[..., 0]}
        size = np.abs(targets.in_own_units(error))
        standardized = error / np.array([deviation or 1 for deviation in scaler.deviation])
        return terms | {"squared": size**2, "absolute": size, "standardized": standardized**2}

    def _baseline_terms(self, scaler: Scaler, targets: _Targets) -> dict[str, Array]:
        terms = {"count": np.ones(targets.truth.shape)}
        for name, forecasts in self.naive_forecasts(scaler, targets.ids).items():
            terms[name] = targets.in_own_units(forecasts - targets.truth) ** 2
        return terms

    def naive_forecasts(self, scaler: Scaler, ids: Array) -> dict[str, Array]:
        """Return the training mean or, for a series, its last value and that a season back."""
        raw_data = self.samples.raw_data
        windows = raw_data.windows
        if not (windows and raw_data.timeline):
            return {"naive": np.array(scaler.mean)}
        last = ids[:, None] + windows.window - 1
        forecasts = {"naive": raw_data.targets[last]}
        if windows.season:
            rows = last - -(windows.lead + np.arange(windows.horizon)) % windows.season
            is_known = rows >= raw_data.timeline.stretch_starts(ids)[:, None]
            forecasts["seasonal"] = raw_data.targets[np.where(is_known, rows, last)]
        return forecasts


def _means(sums: dict[str, Any], part: Any) -> Scores:
    count = sums["count"][part].sum()
    return {
        score: float((sums[term][part].sum() / count) ** power)
        for score, (term, power) in _FROM_TERMS.items()
        if term in sums
    }


def _elementwise_loss(loss: LossSpec, error: Array) -> Array:
    size = np.abs(error)
    if isinstance(loss, QuantileSpec):
        return size * np.where(error > 0, 1 - np.array(loss.quantiles), loss.quantiles)
    if isinstance(loss, HuberSpec):
        return np.where(size <= loss.delta, size**2 / 2, loss.delta * (size - loss.delta / 2))
    return size if loss.type == "mae" else size**2
