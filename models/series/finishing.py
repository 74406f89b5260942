"""The last steps of a forecast, after any ensemble's mean: its band's width, and its minimum."""

import numpy as np

from trainnet.backends.interface import Array
from trainnet.data.samples import Scalers
from trainnet.models.forward import ForwardPass, median_weights
from trainnet.netcfg.config import Config
from trainnet.netcfg.sections.data import SeriesSpec


def minimum_of(config: Config) -> Array | None:
    """Return the targets' minimums as [targets, 1], or None if the config has none."""
    if not isinstance(config.data, SeriesSpec) or config.data.minimum is None:
        return None
    return np.array(
        [[-np.inf if least is None else least] for least in config.data.minimums], float
    )


def finished(amounts: Array, config: Config, band: tuple[float, ...], least: Array | None) -> Array:
    """Finish `amounts` [..., quantiles]. `band` multiplies each one's distance from the median."""
    if band:
        median = (amounts @ median_weights(config.loss))[..., None]
        amounts = np.sort(median + (amounts - median) * band)
    return amounts if least is None else np.maximum(amounts, least)


def final_amounts(forward: ForwardPass, scalers: Scalers, ids: Array, outputs: Array) -> Array:
    """Return the amounts that the model predicts, in the units of the forward pass's raw data."""
    assert scalers.targets
    least = minimum_of(forward.config)
    if least is not None and (scales := forward.raw_data.target_scales):
        least = ((least[:, 0] - scales.center(ids)) / scales.spread(ids))[:, None, :, None]
    amounts = forward.amounts(ids, outputs, scalers.targets)
    return finished(amounts, forward.config, scalers.band, least)
