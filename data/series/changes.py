"""How much each series changes from one season to the next, which is the scale of its errors."""

import numpy as np

from trainnet.common.arithmetic import ceil_div
from trainnet.data.raw_data import Array, RawData, chunks

_BORROWED_CHANGES = 2  # one-step changes that steady the mean of a few seasonal ones


def series_of_rows(raw_data: RawData) -> Array:
    """Return each row's series. A lone series is series 0."""
    series = raw_data.timeline.series if raw_data.timeline else None
    return np.broadcast_to(0, raw_data.rows) if series is None else series


def summed_by_series(raw_data: RawData, rows: Array, values: Array) -> Array:
    """Sum `values` [rows, targets] to [series, targets]."""
    series = series_of_rows(raw_data)
    return np.stack([np.bincount(series[rows], column, series[-1] + 1) for column in values.T], 1)


def change_sums(raw_data: RawData, is_history: Array, lag: int) -> tuple[Array, Array]:
    """Return the sum of the absolute changes over `lag` rows, in own units, and their number."""
    timeline = raw_data.timeline
    assert timeline
    values = raw_data.targets.reshape(raw_data.rows, -1)
    sums, counts = np.zeros((2, series_of_rows(raw_data)[-1] + 1, values.shape[1]))
    for part in chunks(np.flatnonzero(is_history), values.shape[1]):
        rows = part[part - lag >= timeline.segment_starts(part)]
        changes = np.abs(values[rows].astype(np.float64) - values[rows - lag])
        if timeline.scales:
            changes *= timeline.scales.spread(rows)
        is_real = np.ones(changes.shape, bool)
        if raw_data.filled is not None:
            is_real = ~(raw_data.filled[rows] | raw_data.filled[rows - lag])
        sums += summed_by_series(raw_data, rows, np.where(is_real, changes, 0))
        counts += summed_by_series(raw_data, rows, is_real)
    return sums, counts


def naive_errors(raw_data: RawData, is_history: Array) -> Array:
    """Return the seasonal naive forecast's mean absolute errors as [horizon, targets].

    They are those of a lone series. A step that the history is too short for gets the largest.
    """
    windows = raw_data.windows
    assert windows
    season = windows.season or 1
    lags = [ceil_div(windows.lead + step, season) * season for step in range(windows.horizon)]
    means = {}
    for lag in set(lags):
        sums, counts = change_sums(raw_data, is_history, lag)
        means[lag] = np.where(counts > 0, sums * inverse(counts), np.nan)[-1]
    errors = np.array([means[lag] for lag in lags])
    return np.where(np.isnan(errors), np.nan_to_num(errors).max(0), errors)


def loss_weights(raw_data: RawData, is_training: Array) -> Array:
    """Return what a `scaled` loss multiplies each row's errors by, as [rows, targets].

    The errors are in the units of `raw_data.targets`. A series that never changes gets 0.
    """
    assert raw_data.windows
    sums, counts = change_sums(raw_data, is_training, raw_data.windows.season or 1)
    step_sums, step_counts = change_sums(raw_data, is_training, 1)
    borrowed = _BORROWED_CHANGES * step_sums / np.maximum(step_counts, 1)
    scales = (sums + borrowed) / (counts + _BORROWED_CHANGES)
    weights: Array = inverse(scales)[series_of_rows(raw_data)]
    if raw_data.target_scales:
        weights *= raw_data.target_scales.spread(slice(None))
    return weights


def inverse(values: Array) -> Array:
    """Return 1 / values, or 0 where a value is 0 or NaN."""
    found: Array = np.divide(1, values, out=np.zeros(values.shape), where=values > 0)
    return found
