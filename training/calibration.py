"""Widens or narrows a forecast's band, until it covers the validation split as it claims to."""

from dataclasses import replace

import numpy as np

from trainnet.backends.interface import Array
from trainnet.data.samples import Scalers
from trainnet.models.forward import median_weights, quantiles_of
from trainnet.models.scoring.scores import Scorer
from trainnet.models.scoring.targets import Targets
from trainnet.netcfg.config import Config

_FACTORS = 0.25, 4.0  # the least and the most; beyond them, it is the model that is wrong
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
    band = map(_factor, np.concatenate(ratios).T, quantiles_of(loss))
    return replace(scorer.scalers, band=tuple(band))


def _factor(ratios: Array, quantile: float) -> float:
    if quantile == 0.5:
        return 1.0
    inside = max(quantile, 1 - quantile) * (1 + 1 / len(ratios))
    return float(np.clip(np.quantile(ratios, min(inside, 1), method="inverted_cdf"), *_FACTORS))
