"""Notices a forecast that starts from a level that training never saw."""

import numpy as np

from trainnet.backends.interface import Array
from trainnet.common.errors import warning
from trainnet.common.listener import Listener
from trainnet.data import labels
from trainnet.data.raw_data import RawData
from trainnet.models.input_range import follows_level
from trainnet.models.model_file import Model

# Widths of training's range, by which the last window may lie outside it.
_FAR = 3  # for any of its values
_DRIFT = 0.25  # for its mean, if the network sees the level itself
_TINY = 100  # times below training's mean


def check_levels(model: Model, raw_data: RawData, last_rows: Array, listener: Listener) -> None:
    """Warn if a target's window that ends at one of `last_rows` is far from training's values."""
    scaler = model.scalers.targets
    timeline = raw_data.timeline
    assert timeline
    assert raw_data.windows
    assert raw_data.columns
    if not scaler or not scaler.low or not raw_data.columns.target_inputs:
        return
    low, high = _trained_ranges(model, raw_data, last_rows)
    width = np.where(high > low, high - low, np.maximum(np.abs(high), 1))
    values = raw_data.targets[last_rows[:, None] + np.arange(1 - raw_data.windows.window, 1)]
    last, mean, least, most = values[:, -1], values.mean(1), values.min(1), values.max(1)
    is_followed = follows_level(model)
    # Each test comes with the value to show. Values in a larger unit are tiny, but not far away.
    tests = [
        (most > high + _FAR * width, most),
        (least < low - _FAR * width, least),
        ((last > 0) & (last < low / 10), last),
    ]
    if timeline.series is None:
        usual = np.array(scaler.mean)
        is_tiny = (most > 0) & (most < usual / _TINY)
        tests.append((is_tiny & ~_has_recovered(raw_data.targets, usual), most))
    if not is_followed:
        tests.append(((mean > high + _DRIFT * width) | (mean < low - _DRIFT * width), mean))
    is_odd = np.logical_or.reduce([fails for fails, _ in tests])
    if not is_odd.any():
        return
    at, target = np.argwhere(is_odd)[0]
    value = next(shown[at, target] for fails, shown in tests if fails[at, target])
    name = f"`{raw_data.columns.targets[target]}`"
    if timeline.series is not None:
        name += f" of `{timeline.names[timeline.series[last_rows[at]]]}`"
    seen = f"{low[at, target]:.6g} to {high[at, target]:.6g}"
    message = (
        f"{name} in {raw_data.origin} reaches {value:.6g}, far outside training's range ({seen})"
    )
    if (count := int(is_odd.any(1).sum())) > 1:
        message += f"; {count:,} series do in all"
    advice = "check its unit; if the level has truly moved, train again"
    if is_followed:
        listener.warned(warning("data", message, advice))
    else:
        advice += ", since this model does not follow it"
        listener.doubted_inputs(warning("data", message, advice))


def _has_recovered(history: Array, usual: Array) -> Array:
    """Mark the targets that rose from tiny values to usual ones, as sunshine does after a night."""
    was_tiny = np.minimum.accumulate(history) < usual / _TINY
    return np.asarray((was_tiny & (history >= usual)).any(0))


def _trained_ranges(model: Model, raw_data: RawData, last_rows: Array) -> tuple[Array, Array]:
    """Return the lowest and highest targets of training, each [len(last_rows), targets].

    A new series that is scaled by its own history has no range, and gets NaN.
    """
    scaler = model.scalers.targets
    timeline = raw_data.timeline
    assert scaler
    assert timeline
    ends = np.array([scaler.low, scaler.high])[:, None].repeat(len(last_rows), 1)
    if model.columns and (saved := model.columns.series) and timeline.series is not None:
        places = np.array(labels.positions(timeline.names, saved.names))[timeline.series[last_rows]]
        center, spread = saved.values[places, :, -len(scaler.low) :].transpose(1, 0, 2)
        ends = np.where(places[:, None] < 0, np.nan, ends * spread + center)
    return ends[0], ends[1]
