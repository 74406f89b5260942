"""What a table's encoding learns from the training rows: its words, and each series' own scale."""

from dataclasses import replace

import numpy as np

from trainnet.common.errors import Diagnostic, warning
from trainnet.common.wording import listing
from trainnet.data import labels
from trainnet.data.raw_data import Array, RawData
from trainnet.data.splits import Split, covered_rows

_GROWTH = 1.25


def fitted(raw_data: RawData, split: Split, scales: bool) -> tuple[RawData, Split]:
    """The recording's `columns` are then all that a model needs to read other tables."""
    assert raw_data.columns
    has_many = raw_data.timeline and raw_data.timeline.series is not None
    if not has_many and all(item.kind != "word" for item in raw_data.columns.inputs):
        return raw_data, split
    span = raw_data.windows.span if raw_data.windows else 1
    is_training = covered_rows(raw_data, split.train, span)
    raw_data = _without_unseen_words(raw_data, is_training)
    timeline = raw_data.timeline
    if not timeline or timeline.series is None:
        return raw_data, split
    split, is_trained = _of_trained_series(timeline.series, len(timeline.names), split)
    notes = skipped([timeline.names[at] for at in np.flatnonzero(~is_trained)], span, "training ")
    raw_data = replace(raw_data, warnings=(*raw_data.warnings, *notes))
    if not scales:
        return raw_data, split
    assert raw_data.columns
    columns = replace(raw_data.columns, own_scale=_own_scale(raw_data, is_training))
    rows = np.flatnonzero(is_training)
    last_rows = rows[np.append(np.diff(timeline.series[rows]) > 0, True)]
    center, spread = history_scales(replace(raw_data, columns=columns), last_rows)
    pairs = zip(timeline.series[last_rows], center.tolist(), spread.tolist(), strict=True)
    columns = replace(columns, series={timeline.names[at]: [*pair] for at, *pair in pairs})
    return scaled_by_series(replace(raw_data, columns=columns), is_split=True), split


def as_fitted(raw_data: RawData, split: Split) -> tuple[RawData, Split]:
    """The same for a table that was read with a trained model's `columns`."""
    timeline = raw_data.timeline
    if timeline and timeline.series is not None:
        split = _of_trained_series(timeline.series, len(timeline.names), split)[0]
    return scaled_by_series(raw_data, is_split=True), split


def _of_trained_series(series: Array, count: int, split: Split) -> tuple[Split, Array]:
    is_trained = np.bincount(series[split.train], minlength=count) > 0
    return Split(*(ids[is_trained[series[ids]]] for ids in vars(split).values())), is_trained


def skipped(names: list[str], needed: int, kind: str = "") -> list[Diagnostic]:
    listed = listing(names, 20)
    message = f"skipped {len(names):,} series with fewer than {needed:,} {kind}rows: {listed}"
    return [warning("data.id", message, "a shorter window would keep them")] if names else []


def _without_unseen_words(raw_data: RawData, is_training: Array) -> RawData:
    assert raw_data.columns
    inputs, x = raw_data.columns.inputs, raw_data.inputs
    unseen = {
        (item.column, item.part)
        for place, item in enumerate(inputs)
        if item.kind == "word" and not item.is_later and not x[..., place][is_training].any()
    }
    kept = [place for place, item in enumerate(inputs) if (item.column, item.part) not in unseen]
    if not unseen:
        return raw_data
    columns = replace(raw_data.columns, inputs=tuple(inputs[place] for place in kept))
    return raw_data.with_inputs(np.ascontiguousarray(x[..., kept]), columns=columns)


def _own_scale(raw_data: RawData, is_training: Array) -> tuple[int, ...]:
    """The targets, and the other amounts. A flag means the same in every series, and a value that
    is fixed within each would be scaled away."""
    assert raw_data.columns
    assert raw_data.timeline
    assert raw_data.timeline.series is not None
    is_same_series = np.diff(raw_data.timeline.series[is_training]) == 0
    inputs, is_amount = raw_data.columns.inputs, {}
    for place, item in enumerate(inputs):
        if item.kind == "number" and item.column not in is_amount:
            values = raw_data.inputs[is_training, place]
            varies = (np.diff(values) != 0)[is_same_series].any()
            is_flag = ((values == 0) | (values == 1)).all()
            is_amount[item.column] = item.column in raw_data.columns.targets or (
                varies and not is_flag
            )
    return tuple(at for at, i in enumerate(inputs) if i.kind == "number" and is_amount[i.column])


def history_scales(raw_data: RawData, last_rows: Array) -> tuple[Array, Array]:
    """Centers and spreads, [len(last_rows), own inputs + targets], each from a series' first row
    up to one of `last_rows`."""
    assert raw_data.columns
    assert raw_data.timeline
    series = raw_data.timeline.series
    assert series is not None
    # A column that is seen twice gets one scale, from its present values.
    inputs = raw_data.columns.inputs
    now = {item: place for place, item in enumerate(inputs)}
    places = [now.get(replace(inputs[at], is_later=False), at) for at in raw_data.columns.own_scale]
    own = [raw_data.inputs[:, place] for place in places]
    own += list(raw_data.targets.T) if raw_data.targets.dtype.kind == "f" else []
    center, spread = np.zeros((2, len(last_rows), len(own)))
    starts = np.searchsorted(series, series[last_rows])
    # One series at a time, so that no sum ever holds a value of another or of a later row.
    for asked in np.split(np.arange(len(starts)), np.flatnonzero(np.diff(starts)) + 1):
        start, counts = starts[asked[0]], last_rows[asked] - starts[asked[0]] + 1
        values = np.array([column[start : start + counts.max()] for column in own], np.float64).T
        first = values[:1].copy()
        values -= first
        mean = np.cumsum(values, 0)[counts - 1] / counts[:, None]
        variance = np.cumsum(values**2, 0)[counts - 1] / counts[:, None] - mean**2
        center[asked], spread[asked] = mean + first, np.sqrt(np.maximum(variance, 0))
    return center, np.where(spread > 1e-6 * np.abs(center), spread, 1)


def scales_at(raw_data: RawData, last_rows: Array) -> tuple[Array, Array]:
    """As training fitted them; a series that it never saw is scaled from its own history."""
    columns, timeline = raw_data.columns, raw_data.timeline
    assert columns
    assert timeline
    assert timeline.series is not None
    saved = np.array(list(columns.series.values()))
    places = np.array(labels.positions(timeline.names, list(columns.series)))
    places = places[timeline.series[last_rows]]
    center, spread = saved[places, 0], saved[places, 1]
    if (is_new := places < 0).any():
        assert raw_data.windows
        starts = np.searchsorted(timeline.series, timeline.series[last_rows[is_new]])
        seen = _rows_that_scale(last_rows[is_new] - starts + 1, raw_data.windows.window)
        center[is_new], spread[is_new] = history_scales(raw_data, starts + seen - 1)
    return center, spread


def _rows_that_scale(history: Array, window: int) -> Array:
    """A new series' scale is brought up to date whenever its history has grown by a quarter. So it
    never sees past a forecast's origin, and long stretches of forecasts share one."""
    counts = np.unique(np.ceil(window * _GROWTH ** np.arange(100)).clip(max=2**40).astype(np.int64))
    return np.minimum(counts[np.maximum(np.searchsorted(counts, history, "right") - 1, 0)], history)


def scaled_by_series(
    raw_data: RawData, is_split: bool = False, keeps_digest: bool = True
) -> RawData:
    """With `is_split`, only the series that training saw are in use, and rows stay in place.
    The inputs are overwritten, so a digest that is needed later must be taken now."""
    columns, timeline, windows = raw_data.columns, raw_data.timeline, raw_data.windows
    if not (columns and columns.series and timeline and windows) or timeline.series is None:
        return raw_data
    digest, ids = raw_data.digest() if keeps_digest else None, raw_data.sample_ids
    is_known = min(labels.positions(timeline.names, list(columns.series))) >= 0
    if is_known or is_split or not len(ids):
        last_rows = np.flatnonzero(np.append(np.diff(timeline.series) > 0, True))
        parts = np.searchsorted(timeline.series[last_rows], timeline.series).astype(np.int32)
        center, spread = scales_at(raw_data, last_rows)
    else:
        firsts, lasts = _runs_of_one_scale(raw_data, ids)
        center, spread = scales_at(raw_data, firsts + windows.window - 1)
        raw_data, parts = _runs_apart(raw_data, firsts, lasts + windows.span)
    assert raw_data.timeline
    inputs, targets, own = raw_data.inputs, raw_data.targets, len(columns.own_scale)
    for at, place in enumerate(columns.own_scale):
        inputs[:, place] = (inputs[:, place] - center[parts, at]) / spread[parts, at]
    timeline = raw_data.timeline
    if targets.dtype.kind == "f":
        center, spread = center[:, own:], spread[:, own:]
        targets = (targets - center[parts]) / spread[parts]
        timeline = replace(timeline, scales=parts, center=center, spread=spread)
    return raw_data.with_inputs(inputs, targets=targets, timeline=timeline, unscaled_digest=digest)


def _runs_of_one_scale(raw_data: RawData, ids: Array) -> tuple[Array, Array]:
    """The first and last window of each run that lies in one stretch and has one scale."""
    columns, timeline, windows = raw_data.columns, raw_data.timeline, raw_data.windows
    assert columns
    assert timeline
    assert windows
    assert timeline.series is not None
    series = timeline.series[ids]
    is_new = np.array(labels.positions(timeline.names, list(columns.series)))[series] < 0
    history = ids + windows.window - np.searchsorted(timeline.series, series)
    seen = _rows_that_scale(history, windows.window) * is_new
    breaks = np.flatnonzero(np.diff(seen) | np.diff(timeline.stretch_starts(ids)))
    return ids[np.append(0, breaks + 1)], ids[np.append(breaks, -1)]


def _runs_apart(raw_data: RawData, starts: Array, stops: Array) -> tuple[RawData, Array]:
    """A copy of each run's rows, since neighbours overlap; and each row's run."""
    timeline, sizes = raw_data.timeline, stops - starts
    assert timeline
    assert timeline.series is not None
    edges = np.append(0, np.cumsum(sizes))
    rows = np.arange(edges[-1]) + np.repeat(starts - edges[:-1], sizes)
    times = None if timeline.times is None else timeline.times[rows]
    apart = raw_data.with_inputs(
        raw_data.inputs[rows],
        targets=raw_data.targets[rows],
        filled=None if raw_data.filled is None else raw_data.filled[rows],
        timeline=replace(timeline, edges=edges, series=timeline.series[rows], times=times),
    )
    return apart, np.repeat(np.arange(len(sizes)), sizes)
