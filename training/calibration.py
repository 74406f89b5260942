"""Widens or narrows a forecast's band, until it covers the validation split as it claims to."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from trainnet.backends.interface import Array
from trainnet.data.samples import Samples, Scalers
from trainnet.models.forward import median_weights, quantiles_of
from trainnet.models.scoring.scores import Scorer
from trainnet.models.scoring.targets import Targets
from trainnet.netcfg.config import Config

_FACTORS = 0.25, 4.0  # the least and the most; beyond them, it is the model that is wrong
_ENOUGH_HORIZONS = 30  # that do not overlap; fewer cannot tell a band's two sides apart
_MOST_VALUES = 1 << 21  # more would not change the result


def calibrates(config: Config) -> bool:
    return getattr(config.loss, "calibrate", False)


def calibrated(scorer: Scorer) -> Scalers:
    """Return the scorer's scalers with a `band` that fits its samples.

    Each quantile's factor is the least that leaves no more than the stated fraction of the true
    values beyond it. This is conformal prediction, on errors divided by the band's own width.
    """
    loss = scorer.config.loss
    scaler = scorer.scalers.targets
    assert scaler
    samples = scorer.samples.thinned(_MOST_VALUES // loss.outputs_each)
    ratios = []
    for ids, outputs in scorer.forward.outputs(samples.ids):
        amounts = scorer.forward.amounts(ids, outputs, scaler)
        targets = Targets.of(samples, ids, scaler)
        median = (amounts @ median_weights(loss))[..., None]
        with np.errstate(all="ignore"):
            ratio = (targets.truth[..., None] - median) / (amounts - median)
        is_real = ... if targets.is_real is None else targets.is_real
        ratios.append(np.nan_to_num(ratio[is_real]).reshape(-1, loss.outputs_each))
    by_quantile = np.concatenate(ratios).T
    quantiles = quantiles_of(loss)
    if _separate_horizons(scorer.samples) < _ENOUGH_HORIZONS:
        factor = _shared_factor(by_quantile, quantiles)
        band = tuple(1.0 if quantile == 0.5 else factor for quantile in quantiles)
    else:
        band = tuple(map(_factor, by_quantile, quantiles))
    return replace(scorer.scalers, band=band)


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
