"""What a table's encoding learns from the training rows: its words, and each series' own scale."""

from dataclasses import replace

import numpy as np

from trainnet.data import labels
from trainnet.data.recording import Array, Recording
from trainnet.data.splits import Split, covered_rows
from trainnet.netcfg import hints
from trainnet.netcfg.errors import Diagnostic
from trainnet.netcfg.fields import warning


def fitted(recording: Recording, split: Split, scales: bool) -> tuple[Recording, Split]:
    """The recording's `columns` are then all that a model needs to read other tables."""
    assert recording.columns
    span = recording.windows.span if recording.windows else 1
    is_training = covered_rows(recording, split.train, span)
    recording = _without_unseen_words(recording, is_training)
    timeline = recording.timeline
    if not timeline or timeline.series is None:
        return recording, split
    split, is_trained = _of_trained_series(timeline.series, len(timeline.names), split)
    notes = skipped([timeline.names[at] for at in np.flatnonzero(~is_trained)], span, "training ")
    recording = replace(recording, warnings=(*recording.warnings, *notes))
    if not scales:
        return recording, split
    assert recording.columns
    columns = replace(recording.columns, own_scale=_own_scale(recording, is_training))
    rows = np.flatnonzero(is_training)
    last_rows = rows[np.append(np.diff(timeline.series[rows]) > 0, True)]
    center, spread = history_scales(replace(recording, columns=columns), last_rows)
    pairs = zip(timeline.series[last_rows], center.tolist(), spread.tolist(), strict=True)
    columns = replace(columns, series={timeline.names[at]: [*pair] for at, *pair in pairs})
    return scaled_by_series(replace(recording, columns=columns)), split


def as_fitted(recording: Recording, split: Split) -> tuple[Recording, Split]:
    """The same for a table that was read with a trained model's `columns`."""
    timeline = recording.timeline
    if timeline and timeline.series is not None:
        split = _of_trained_series(timeline.series, len(timeline.names), split)[0]
    return scaled_by_series(recording), split


def _of_trained_series(series: Array, count: int, split: Split) -> tuple[Split, Array]:
    is_trained = np.bincount(series[split.train], minlength=count) > 0
    return Split(*(ids[is_trained[series[ids]]] for ids in vars(split).values())), is_trained


def skipped(names: list[str], needed: int, kind: str = "") -> list[Diagnostic]:
    listed = hints.listing(names[:20]) + f" and {len(names) - 20:,} more" * (len(names) > 20)
    message = f"skipped {len(names):,} series with fewer than {needed:,} {kind}rows: {listed}"
    return [warning("data.id", message, "a shorter window would keep them")] if names else []


def _without_unseen_words(recording: Recording, is_training: Array) -> Recording:
    assert recording.columns
    inputs, x = recording.columns.inputs, recording.inputs
    unseen = {
        (item.column, item.part)
        for place, item in enumerate(inputs)
        if item.kind == "word" and not item.is_later and not x[..., place][is_training].any()
    }
    kept = [place for place, item in enumerate(inputs) if (item.column, item.part) not in unseen]
    if not unseen:
        return recording
    columns = replace(recording.columns, inputs=tuple(inputs[place] for place in kept))
    return recording.with_inputs(np.ascontiguousarray(x[..., kept]), columns=columns)


def _own_scale(recording: Recording, is_training: Array) -> tuple[int, ...]:
    """The targets, and the other amounts. A flag means the same in every series, and a value that
    is fixed within each would be scaled away."""
    assert recording.columns
    assert recording.timeline
    assert recording.timeline.series is not None
    is_same_series = np.diff(recording.timeline.series[is_training]) == 0
    inputs, is_amount = recording.columns.inputs, {}
    for place, item in enumerate(inputs):
        if item.kind == "number" and item.column not in is_amount:
            values = recording.inputs[is_training, place]
            varies = (np.diff(values) != 0)[is_same_series].any()
            is_flag = ((values == 0) | (values == 1)).all()
            is_amount[item.column] = item.column in recording.columns.targets or (
                varies and not is_flag
            )
    return tuple(at for at, i in enumerate(inputs) if i.kind == "number" and is_amount[i.column])


def history_scales(recording: Recording, last_rows: Array) -> tuple[Array, Array]:
    """Centers and spreads, [len(last_rows), own inputs + targets], each from a series' first row
    up to one of `last_rows`."""
    assert recording.columns
    assert recording.timeline
    series = recording.timeline.series
    assert series is not None
    # A column that is seen twice gets one scale, from its present values.
    inputs = recording.columns.inputs
    now = {item: place for place, item in enumerate(inputs)}
    places = [
        now.get(replace(inputs[at], is_later=False), at) for at in recording.columns.own_scale
    ]
    own = [recording.inputs[:, place] for place in places]
    own += list(recording.targets.T) if recording.targets.dtype.kind == "f" else []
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


def scales_at(recording: Recording, last_rows: Array) -> tuple[Array, Array]:
    """As training fitted them; a series that it never saw is scaled from its own history."""
    columns, timeline = recording.columns, recording.timeline
    assert columns
    assert timeline
    assert timeline.series is not None
    saved = np.array(list(columns.series.values()))
    places = np.array(labels.positions(timeline.names, list(columns.series)))
    places = places[timeline.series[last_rows]]
    center, spread = saved[places, 0], saved[places, 1]
    if (is_new := places < 0).any():
        center[is_new], spread[is_new] = history_scales(recording, last_rows[is_new])
    return center, spread


def scaled_by_series(recording: Recording) -> Recording:
    """A new series is scaled by its first window here, which lies before each of its forecasts."""
    columns, timeline, windows = recording.columns, recording.timeline, recording.windows
    if not (columns and columns.series and timeline and windows) or timeline.series is None:
        return recording
    present, starts, sizes = np.unique(timeline.series, return_index=True, return_counts=True)
    center, spread = np.ones((2, len(timeline.names), len(next(iter(columns.series.values()))[0])))
    center[present], spread[present] = scales_at(
        recording, starts + np.minimum(sizes, windows.window) - 1
    )
    recording = replace(recording, unscaled_digest=recording.digest())
    inputs, targets, own = recording.inputs, recording.targets, len(columns.own_scale)
    for at, place in enumerate(columns.own_scale):
        raw = inputs[:, place]
        inputs[:, place] = (raw - center[timeline.series, at]) / spread[timeline.series, at]
    if targets.dtype.kind == "f":
        center, spread = center[:, own:], spread[:, own:]
        targets = (targets - center[timeline.series]) / spread[timeline.series]
        timeline = replace(timeline, center=center, spread=spread)
    return recording.with_inputs(inputs, targets=targets, timeline=timeline)
