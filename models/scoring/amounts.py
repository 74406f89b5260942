"""The scores of a model of amounts, and those of the naive forecasts beside them."""

from collections import defaultdict
from functools import cached_property
from math import nan
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from trainnet.backends.interface import Array
from trainnet.data.raw_data import RawData, Timeline
from trainnet.data.samples import Samples, Scalers
from trainnet.data.scaling import Scaler
from trainnet.models.forward import ForwardPass, median_weights
from trainnet.models.scoring.series_weights import SeriesWeights
from trainnet.models.scoring.targets import Feeds, Scores, Targets
from trainnet.models.series.finishing import final_amounts
from trainnet.models.series.traces import target_name
from trainnet.netcfg.sections.loss import HuberSpec, LossSpec, QuantileSpec
from trainnet.netcfg.sections.scores import SERIES_SCORES

_LEAST_PROBABILITY = 2.0**-53  # nearer to 1, float64 would round it away

# Score -> the sum of terms that it divides, the sum that it divides by, and the quotient's power.
_FROM_TERMS = {
    "mse": ("squared", "count", 1),
    "rmse": ("squared", "count", 0.5),
    "mae": ("absolute", "count", 1),
    "naive_rmse": ("naive", "count", 0.5),
    "seasonal_naive_rmse": ("seasonal", "count", 0.5),
    "mse_standardized": ("standardized", "count", 1),
    "coverage": ("covered", "count", 1),
    "mase": ("scaled", "scaled_weight", 1),
    "naive_mase": ("naive_scaled", "scaled_weight", 1),
    "smape": ("percent", "weight", 1),
    "bias": ("signed", "count", 1),
}


def loss_unit(loss: LossSpec, scalers: Scalers) -> float:
    """Return the factor that takes a loss on scaled targets back to the targets' own units."""
    if scalers.targets is None or loss.link == "sigmoid" or loss.is_scaled:
        return 1.0
    spread = np.array(scalers.targets.spread) * scalers.series_spread
    return float(np.mean(spread ** (1 if loss.type in ("mae", "quantile", "poisson") else 2)))


class _Sums:
    """Running sums of each score's terms, by step and target, and by the series of `timeline`."""

    def __init__(self, timeline: Timeline | None) -> None:
        self.timeline = timeline
        self.by_place: dict[str, Any] = defaultdict(float)  # [steps or horizon, targets]
        self.by_series: dict[str, Any] = defaultdict(float)

    def add(self, targets: Targets, terms: dict[str, Array]) -> None:
        timeline = self.timeline
        for name, values in terms.items():
            values = values if targets.is_real is None else np.where(targets.is_real, values, 0)
            self.by_place[name] += values.sum(0)
            if timeline and timeline.series is not None:
                series = timeline.series[targets.ids]
                totals = values.sum((1, 2))
                self.by_series[name] += np.bincount(series, totals, len(timeline.names))


class AmountScorer:
    """Scores the outputs of `forward` for `samples`."""

    def __init__(self, forward: ForwardPass, scalers: Scalers, samples: Samples) -> None:
        assert scalers.targets
        self.forward = forward
        self.samples = samples
        self.scalers = scalers
        self.scaler = scalers.targets
        self.loss = forward.config.loss
        self._loss_unit = loss_unit(self.loss, scalers)
        self._baselines: dict[str | None, _Sums] = {}  # the sums that do not depend on the model

    def score(self, feeds: Feeds, only: str | None) -> Scores:
        """Return every score, or else the quick ones and the one that `only` names."""
        raw_data = self.samples.raw_data
        is_of_series = raw_data.windows is not None and only in (None, *SERIES_SCORES)
        timeline = None if only else raw_data.timeline
        own = _Sums(timeline)
        is_known = only in self._baselines
        baseline = self._baselines[only] if is_known else _Sums(timeline)
        for targets, outputs in feeds:
            own.add(targets, self._terms(targets, outputs, is_of_series))
            if not is_known:
                baseline.add(targets, self._baseline_terms(targets, is_of_series))
        self._baselines[only] = baseline
        sums = own.by_place | baseline.by_place
        loss = sums["loss"].sum() / sums["count"].sum() * self._loss_unit
        scores = {"loss": float(loss), **_means(sums, ...)}
        if only:
            return scores
        return scores | _breakdowns(raw_data, sums, own.by_series | baseline.by_series)

    @cached_property
    def _series_weights(self) -> SeriesWeights:
        return SeriesWeights(self.samples)

    def _terms(self, targets: Targets, outputs: Array, is_of_series: bool) -> dict[str, Array]:
        """Return what each target adds to each score."""
        loss = self.loss
        scaler = self.scaler
        truth = targets.truth
        amounts = final_amounts(self.forward, self.scalers, targets.ids, outputs)
        errors = amounts - truth[..., None]
        if loss.link:
            formula = _half_deviance if loss.link == "exp" else binary_cross_entropy
            losses = formula(scaler.apply(amounts[..., 0]), scaler.apply(truth))[..., None]
        elif loss.is_scaled:
            inverse_scale = self._series_weights.at(targets.ids)[1] * targets.in_own_units(
                np.ones(1)
            )
            losses = _elementwise_loss(loss, errors * inverse_scale[..., None])
        else:
            losses = _elementwise_loss(loss, errors / np.array(scaler.spread)[:, None])
        if loss.outputs_each > 1:
            error = amounts @ median_weights(loss) - truth
            covered = (amounts[..., 0] <= truth) & (truth <= amounts[..., -1])
            terms = {"loss": losses.mean(-1), "covered": covered}
        else:
            error = errors[..., 0]
            terms = {"loss": losses[..., 0]}
        signed = targets.in_own_units(error)
        size = np.abs(signed)
        standardized = error / np.array([deviation or 1 for deviation in scaler.deviation])
        terms |= {"squared": size**2, "absolute": size, "standardized": standardized**2}
        if is_of_series:
            weight, inverse_scale = self._series_weights.at(targets.ids)
            own_truth = targets.own_truth()
            magnitude = np.abs(own_truth) + np.abs(own_truth + signed)
            terms["signed"] = signed
            terms["scaled"] = size * (weight * inverse_scale)
            terms["percent"] = np.where(magnitude == 0, 0, size / magnitude) * (200 * weight)
        return terms

    def _baseline_terms(self, targets: Targets, is_of_series: bool) -> dict[str, Array]:
        ones = np.ones(targets.truth.shape)
        errors = {
            name: targets.in_own_units(forecasts - targets.truth)
            for name, forecasts in naive_forecasts(self.samples, self.scaler, targets.ids).items()
        }
        terms = {"count": ones} | {name: error**2 for name, error in errors.items()}
        if is_of_series:
            weight, inverse_scale = self._series_weights.at(targets.ids)
            size = np.abs(errors.get("seasonal", errors["naive"]))
            terms["weight"] = ones * weight
            terms["scaled_weight"] = ones * np.where(inverse_scale > 0, weight, 0)
            terms["naive_scaled"] = size * (weight * inverse_scale)
        return terms


def naive_forecasts(samples: Samples, scaler: Scaler, ids: Array) -> dict[str, Array]:
    """Return the training mean or, for a series, its last value and that a season back."""
    raw_data = samples.raw_data
    windows = raw_data.windows
    if not (windows and raw_data.timeline):
        return {"naive": np.array(scaler.mean)}
    last = ids[:, None] + windows.window - 1
    forecasts = {"naive": raw_data.targets[last]}
    if windows.season:
        rows = last - -(windows.lead + np.arange(windows.horizon)) % windows.season
        is_known = rows >= raw_data.timeline.segment_starts(ids)[:, None]
        if raw_data.timeline.is_padding is not None:
            is_known &= ~raw_data.timeline.is_padding[np.where(is_known, rows, last)]
        forecasts["seasonal"] = raw_data.targets[np.where(is_known, rows, last)]
    return forecasts


def _breakdowns(raw_data: RawData, sums: dict[str, Any], by_series: dict[str, Any]) -> Scores:
    """Return the scores by target, step and series, wherever there are several."""
    timeline = raw_data.timeline
    windows = raw_data.windows
    columns = raw_data.columns
    steps, width = sums["count"].shape
    scores: Scores = {}
    if columns and width > 1:
        parts = enumerate(target_name(raw_data, at) for at in range(width))
        scores["by_target"] = {name: _means(sums, np.s_[:, at]) for at, name in parts}
    if windows and steps > 1:
        scores["by_step"] = {str(windows.lead + at): _means(sums, at) for at in range(steps)}
    if timeline and by_series:
        scored = np.flatnonzero(by_series["count"])
        each = _means_of_each({name: values[scored] for name, values in by_series.items()})
        scores["by_series"] = dict(zip((timeline.names[at] for at in scored), each, strict=True))
    return scores


def _means(sums: dict[str, Any], part: Any) -> Scores:
    totals = {name: np.array([values[part].sum()]) for name, values in sums.items()}
    return _means_of_each(totals)[0]


def _means_of_each(totals: dict[str, Array]) -> list[Scores]:
    """Return the scores of several parts, from each term's totals [parts]."""
    columns = {
        score: np.where(totals[count], (totals[term] / totals[count]) ** power, nan).tolist()
        for score, (term, count, power) in _FROM_TERMS.items()
        if term in totals
    }
    return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]


def binary_cross_entropy(stated: Array, truth: Array, weights: ArrayLike = 1) -> Array:
    """Return the loss of each probability. `weights` multiply the part of a yes."""
    stated = np.clip(stated, _LEAST_PROBABILITY, 1 - _LEAST_PROBABILITY)
    losses: Array = -np.multiply(weights, truth) * np.log(stated) - (1 - truth) * np.log1p(-stated)
    return losses


def _half_deviance(rates: Array, counts: Array) -> Array:
    losses: Array = rates - counts + np.where(counts > 0, counts * np.log(counts / rates), 0)
    return losses


def _elementwise_loss(loss: LossSpec, error: Array) -> Array:
    size = np.abs(error)
    if isinstance(loss, QuantileSpec):
        return size * np.where(error > 0, 1 - np.array(loss.quantiles), loss.quantiles)
    if isinstance(loss, HuberSpec):
        return np.where(size <= loss.delta, size**2 / 2, loss.delta * (size - loss.delta / 2))
    return size if loss.type == "mae" else size**2
