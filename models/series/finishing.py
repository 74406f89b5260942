"""The last steps of a forecast, after any ensemble's mean: its band's width, and its minimum."""

from statistics import NormalDist

import numpy as np

from trainnet.backends.interface import Array
from trainnet.data.samples import Band, Scalers
from trainnet.models.forward import ForwardPass, median_weights, quantiles_of
from trainnet.netcfg.config import Config
from trainnet.netcfg.sections.data import SeriesSpec
from trainnet.netcfg.sections.loss import LossSpec


def minimum_of(config: Config) -> Array | None:
    """Return the targets' minimums as [targets, 1], or None if the config has none."""
    if not isinstance(config.data, SeriesSpec) or config.data.minimum is None:
        return None
    return np.array(
        [[-np.inf if least is None else least] for least in config.data.minimums], float
    )


def normal_quantiles(loss: LossSpec) -> Array:
    """Return how many deviations each quantile of a normal distribution lies above the median."""
    places = np.array([NormalDist().inv_cdf(quantile) for quantile in quantiles_of(loss)])
    distances: Array = places - places @ median_weights(loss)
    return distances


def finished(amounts: Array, config: Config, band: Band | None, least: Array | None) -> Array:
    """Finish `amounts` [windows, horizon, targets, quantiles]."""
    if band:
        median = (amounts @ median_weights(config.loss))[..., None]
        amounts = median + (amounts - median) * band.factors
        if band.margins:
            units = np.where(np.array(band.are_relative)[:, None], np.abs(median), 1)
            offsets = np.outer(band.margins, normal_quantiles(config.loss))
            amounts += units * offsets.reshape(amounts.shape[1:])
        amounts = np.sort(amounts)
    return amounts if least is None else np.maximum(amounts, least)


def final_amounts(forward: ForwardPass, scalers: Scalers, ids: Array, outputs: Array) -> Array:
    """Return the amounts that the model predicts, in the units of the forward pass's raw data."""
    assert scalers.targets
    least = minimum_of(forward.config)
    if least is not None and (scales := forward.raw_data.target_scales):
        least = ((least[:, 0] - scales.center(ids)) / scales.spread(ids))[:, None, :, None]
    amounts = forward.amounts(ids, outputs, scalers.targets)
    return finished(amounts, forward.config, scalers.band, least)
