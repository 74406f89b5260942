"""Scales each of many series by its own history."""

from dataclasses import replace

import numpy as np

from trainnet.data import labels
from trainnet.data.columns import Columns
from trainnet.data.raw_data import Array, RawData, TargetScales

_GROWTH = 1.25


def history_scales(raw_data: RawData, last_rows: Array) -> tuple[Array, Array]:
    """Return centers and spreads, each [len(last_rows), own inputs + targets]. Each is measured
    from a series' first row up to one of `last_rows`."""
    assert raw_data.columns
    assert raw_data.timeline
    series = raw_data.timeline.series
    assert series is not None
    own = [raw_data.inputs[:, place] for place in measured_inputs(raw_data.columns)]
    own += list(raw_data.targets.T) if raw_data.targets.dtype.kind == "f" else []
    center, spread = np.zeros((2, len(last_rows), len(own)))
    starts = np.searchsorted(series, series[last_rows]) + raw_data.timeline.padding
    # One series at a time, so that no sum ever holds a value of another or of a later row.
    for asked in np.split(np.arange(len(starts)), np.flatnonzero(np.diff(starts)) + 1):
        start = starts[asked[0]]
        counts = last_rows[asked] - starts[asked[0]] + 1
        values = np.array([column[start : start + counts.max()] for column in own], np.float64).T
        first = values[:1].copy()
        values -= first
        mean = np.cumsum(values, 0)[counts - 1] / counts[:, None]
        variance = np.cumsum(values**2, 0)[counts - 1] / counts[:, None] - mean**2
        center[asked] = mean + first
        spread[asked] = np.sqrt(np.maximum(variance, 0))
    return center, _usable(spread, center)


def window_scales(values: Array) -> tuple[Array, Array]:
    """Return the centers and spreads [windows, columns] of `values` [windows, rows, columns]."""
    values = values.astype(np.float64)
    center = values.sum(1) / values.shape[1]
    spread = np.sqrt(np.square(values - center[:, None]).sum(1) / values.shape[1])
    return center, _usable(spread, center)


def _usable(spread: Array, center: Array) -> Array:
    """Replace the spread of a constant, which is 0 or rounding noise, with 1."""
    return np.where(spread > 1e-6 * np.abs(center), spread, 1)


def measured_inputs(columns: Columns) -> list[int]:
    """Return the input whose values set each of the `own_scale` inputs' scale.

    A column that is seen twice gets one scale, from its present values.
    """
    now = {item: place for place, item in enumerate(columns.inputs)}
    return [now.get(replace(columns.inputs[at], is_later=False), at) for at in columns.own_scale]


def scales_at(raw_data: RawData, last_rows: Array) -> tuple[Array, Array]:
    """Return the centers and spreads that training fitted for the series of `last_rows`. A series
    that training never saw is scaled from its own history."""
    columns = raw_data.columns
    timeline = raw_data.timeline
    assert columns
    assert timeline
    assert timeline.series is not None
    assert columns.series
    saved = columns.series.values
    places = np.array(labels.positions(timeline.names, columns.series.names))
    places = places[timeline.series[last_rows]]
    center = saved[places, 0]
    spread = saved[places, 1]
    if (is_new := places < 0).any():
        assert raw_data.windows
        starts = np.searchsorted(timeline.series, timeline.series[last_rows[is_new]])
        starts += timeline.padding
        seen = _rows_that_scale(last_rows[is_new] - starts + 1, raw_data.windows.window)
        center[is_new], spread[is_new] = history_scales(raw_data, starts + seen - 1)
    return center, spread


def _rows_that_scale(history: Array, window: int) -> Array:
    """Return how many rows of history set the scale of a new series. The scale is renewed whenever
    the history has grown by a quarter, so it never sees past a forecast's origin, and many
    forecasts in a row use the same one."""
    counts = np.unique(np.ceil(window * _GROWTH ** np.arange(100)).clip(max=2**40).astype(np.int64))
    return np.minimum(counts[np.maximum(np.searchsorted(counts, history, "right") - 1, 0)], history)


def scale_by_series(
    raw_data: RawData, is_split: bool = False, keeps_digest: bool = True
) -> RawData:
    """Scale each series by its own center and spread. With `is_split`, only the series that
    training saw are in use, and rows stay in place. The inputs are overwritten, so `keeps_digest`
    takes their digest first."""
    columns = raw_data.columns
    timeline = raw_data.timeline
    windows = raw_data.windows
    if not (columns and columns.series and timeline and windows) or timeline.series is None:
        return raw_data
    digest = raw_data.digest() if keeps_digest else None
    ids = raw_data.sample_ids
    is_known = min(labels.positions(timeline.names, columns.series.names)) >= 0
    if is_known or is_split or not len(ids):
        last_rows = np.flatnonzero(np.append(np.diff(timeline.series) > 0, True))
        parts = np.searchsorted(timeline.series[last_rows], timeline.series).astype(np.int32)
        center, spread = scales_at(raw_data, last_rows)
    else:
        firsts, lasts = _runs_of_one_scale(raw_data, ids)
        center, spread = scales_at(raw_data, firsts + windows.window - 1)
        raw_data, parts = _separate_runs(raw_data, firsts, lasts + windows.span)
    assert raw_data.timeline
    inputs = raw_data.inputs
    targets = raw_data.targets
    own = len(columns.own_scale)
    for at, place in enumerate(columns.own_scale):
        inputs[:, place] = (inputs[:, place] - center[parts, at]) / spread[parts, at]
    timeline = raw_data.timeline
    if targets.dtype.kind == "f":
        center = center[:, own:]
        spread = spread[:, own:]
        targets = (targets - center[parts]) / spread[parts]
        timeline = replace(timeline, scales=TargetScales(parts, center, spread))
    return raw_data.with_inputs(inputs, targets=targets, timeline=timeline, unscaled_digest=digest)


def _runs_of_one_scale(raw_data: RawData, ids: Array) -> tuple[Array, Array]:
    """Return the first and last window of each run that lies in one segment and has one scale."""
    columns = raw_data.columns
    timeline = raw_data.timeline
    windows = raw_data.windows
    assert columns
    assert timeline
    assert windows
    assert timeline.series is not None
    assert columns.series
    series = timeline.series[ids]
    is_new = np.array(labels.positions(timeline.names, columns.series.names))[series] < 0
    history = ids + windows.window - np.searchsorted(timeline.series, series) - timeline.padding
    seen = _rows_that_scale(history, windows.window) * is_new
    breaks = np.flatnonzero(np.diff(seen) | np.diff(timeline.segment_starts(ids)))
    return ids[np.append(0, breaks + 1)], ids[np.append(breaks, -1)]


def _separate_runs(raw_data: RawData, starts: Array, stops: Array) -> tuple[RawData, Array]:
    """Copy out each run's rows, since neighbouring runs overlap, and return each row's run too."""
    timeline = raw_data.timeline
    sizes = stops - starts
    assert timeline
    assert timeline.series is not None
    edges = np.append(0, np.cumsum(sizes))
    rows = np.arange(edges[-1]) + np.repeat(starts - edges[:-1], sizes)
    times = None if timeline.times is None else timeline.times[rows]
    is_padding = None if timeline.is_padding is None else timeline.is_padding[rows]
    apart = raw_data.with_inputs(
        raw_data.inputs[rows],
        targets=raw_data.targets[rows],
        filled=None if raw_data.filled is None else raw_data.filled[rows],
        groups=None if raw_data.groups is None else raw_data.groups[rows],
        timeline=replace(
            timeline, edges=edges, series=timeline.series[rows], times=times, is_padding=is_padding
        ),
    )
    return apart, np.repeat(np.arange(len(sizes)), sizes)
