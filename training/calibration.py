"""Widens or narrows a forecast's band, until it covers the validation split as it claims to."""

from collections.abc import Sequence
from dataclasses import replace
from math import pi, sqrt

import numpy as np

from trainnet.backends.interface import Array
from trainnet.data.samples import Band, Samples, Scalers
from trainnet.data.series.changes import inverse, naive_errors, series_of_rows
from trainnet.models.forward import median_weights, quantiles_of
from trainnet.models.scoring.scores import Scorer
from trainnet.models.scoring.targets import Targets
from trainnet.models.series.finishing import normal_quantiles
from trainnet.netcfg.config import Config

_FACTORS = 0.25, 4.0  # the least and the most; beyond them, it is the model that is wrong
_ENOUGH_HORIZONS = 30  # that do not overlap; fewer cannot tell a band's two sides apart
_NAIVE_HORIZONS = 2  # the naive forecast's band counts as much as so many horizons of validation
_WIDEST_NAIVE = 4  # times the model's band; a model that is far better owes little to it
_DEVIATION_PER_ERROR = sqrt(pi / 2)  # of a normal distribution, over its mean absolute error
_MOST_VALUES = 1 << 21  # more would not change the result


def calibrates(config: Config) -> bool:
    return getattr(config.loss, "calibrate", False)


def calibrated(scorer: Scorer) -> Scalers:
    """Return the scorer's scalers with a `band` that fits its samples.

    Each quantile's factor is the least that leaves no more than the stated fraction of the true
    values beyond it. This is conformal prediction, on errors divided by the band's own width.
    Few horizons of one series are too little to go by, so that band is averaged with the naive
    forecast's.
    """
    loss = scorer.config.loss
    scaler = scorer.scalers.targets
    assert scaler
    samples = scorer.samples.thinned(_MOST_VALUES // loss.outputs_each)
    ratios = []
    forecasts = []
    for ids, outputs in scorer.forward.outputs(samples.ids):
        amounts = scorer.forward.amounts(ids, outputs, scaler)
        forecasts.append(amounts)
        targets = Targets.of(samples, ids, scaler)
        median = (amounts @ median_weights(loss))[..., None]
        with np.errstate(all="ignore"):
            ratio = (targets.truth[..., None] - median) / (amounts - median)
        is_real = ... if targets.is_real is None else targets.is_real
        ratios.append(np.nan_to_num(ratio[is_real]).reshape(-1, loss.outputs_each))
    by_quantile = np.concatenate(ratios).T
    quantiles = quantiles_of(loss)
    raw_data = samples.raw_data
    is_lone = not (raw_data.target_scales or series_of_rows(raw_data)[-1])
    if _separate_horizons(scorer.samples) >= _ENOUGH_HORIZONS:
        band = Band(tuple(map(_factor, by_quantile, quantiles)))
    else:
        factor = _shared_factor(by_quantile, quantiles)
        band = Band((factor,) * len(quantiles))
        if is_lone and len(quantiles) > 1:
            band = _averaged_with_naive(scorer, np.concatenate(forecasts), factor)
    return replace(scorer.scalers, band=band)


def _averaged_with_naive(scorer: Scorer, forecasts: Array, factor: float) -> Band:
    """Return a weighted mean of the model's band, times `factor`, and the naive forecast's.

    The validation errors are too small, as they picked the epoch and the members, and they come
    from one short span. The naive errors were fitted to nothing, and come from a longer one.
    `forecasts` is [windows, horizon, targets, quantiles].
    """
    loss = scorer.config.loss
    deviations, are_relative = _naive_deviations(scorer.samples)
    units = np.where(are_relative, np.abs(forecasts @ median_weights(loss)), 1)
    naive_width = (deviations * units).mean((0, 1)) * np.ptp(normal_quantiles(loss))
    own_width = factor * np.ptp(forecasts, axis=-1).mean((0, 1))
    deviations *= np.fmin(_WIDEST_NAIVE * own_width * inverse(naive_width), 1)
    weight = _NAIVE_HORIZONS / (_NAIVE_HORIZONS + _separate_horizons(scorer.samples))
    return Band(
        factors=((1 - weight) * factor,) * loss.outputs_each,
        margins=tuple((weight * deviations).ravel().tolist()),
        are_relative=tuple(are_relative.tolist()),
    )


def _naive_deviations(samples: Samples) -> tuple[Array, Array]:
    """Return the naive errors' deviations [horizon, targets], up to the samples' last row.

    The errors of a positive target grow with it, so its deviations are fractions of its mean. The
    second array marks such targets.
    """
    raw_data = samples.raw_data
    windows = raw_data.windows
    assert windows
    end = samples.ids.max() + windows.span
    is_history = np.zeros(raw_data.rows, bool)
    is_history[max(end - _ENOUGH_HORIZONS * windows.horizon, 0) : end] = True
    if raw_data.timeline and raw_data.timeline.is_padding is not None:
        is_history &= ~raw_data.timeline.is_padding
    values = raw_data.targets.reshape(raw_data.rows, -1)[is_history].astype(np.float64)
    are_relative = values.min(0) > 0
    errors = naive_errors(raw_data, is_history) / np.where(are_relative, values.mean(0), 1)
    return _DEVIATION_PER_ERROR * errors, are_relative


def _separate_horizons(samples: Samples) -> float:
    """Return how many horizons the samples' targets would fill, laid end to end."""
    windows = samples.raw_data.windows
    assert windows
    new_rows = np.minimum(np.diff(np.sort(samples.ids)), windows.horizon)
    return 1 + float(new_rows.sum()) / windows.horizon


def _shared_factor(ratios: Array, quantiles: Sequence[float]) -> float:
    """Return one factor, of at least 1, for which the outermost quantiles hold their fraction.

    Over a short span the forecasts are often all too high, or all too low. A factor for each side
    would then shrink one side to nothing. `ratios` is [quantiles, values].
    """
    tails = {}
    if quantiles[0] < 0.5:
        tails[0] = quantiles[0]
    if quantiles[-1] > 0.5:
        tails[-1] = 1 - quantiles[-1]
    if not tails:
        return 1.0
    return max(_least_factor(ratios[list(tails)].max(0), 1 - sum(tails.values())), 1.0)


def _factor(ratios: Array, quantile: float) -> float:
    if quantile == 0.5:
        return 1.0
    return _least_factor(ratios, max(quantile, 1 - quantile))


def _least_factor(ratios: Array, fraction: float) -> float:
    inside = fraction * (1 + 1 / len(ratios))
    return float(np.clip(np.quantile(ratios, min(inside, 1), method="inverted_cdf"), *_FACTORS))
