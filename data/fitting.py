"""What a table's encoding learns from the training rows: its words, and each series' own scale."""

from dataclasses import replace
from typing import Any

import numpy as np

from trainnet.common.errors import Diagnostic, warning
from trainnet.common.wording import listing
from trainnet.data.columns import SeriesScales
from trainnet.data.raw_data import Array, RawData
from trainnet.data.series import trained_rows
from trainnet.data.series.roles import sized_columns
from trainnet.data.series.scales import history_scales, scale_by_series
from trainnet.data.splits import Split, training_rows


def fit_columns(raw_data: RawData, split: Split, scales: bool) -> tuple[RawData, Split]:
    """Fit `columns` to the training rows. They are then all that a model needs to read other
    tables."""
    assert raw_data.columns
    windows = raw_data.windows
    timeline = raw_data.timeline
    if not windows and all(item.kind != "word" for item in raw_data.columns.inputs):
        return raw_data, split
    is_training = training_rows(raw_data, split.train)
    raw_data = _without_unseen_words(raw_data, is_training)
    if not (windows and timeline):
        return raw_data, split
    raw_data = _with_columns(raw_data, trained=trained_rows.record(raw_data, is_training))
    if timeline.series is None:
        return raw_data, split
    if windows.are_scaled:
        raw_data = _with_columns(raw_data, sized=sized_columns(raw_data, is_training))
    if windows.pad and not scales:  # a series then needs no training rows to be scored
        return raw_data, split
    split, is_usable = _of_usable_series(raw_data, split)
    needed = windows.least_training_rows if raw_data.groups is None else windows.least_rows
    kind = "training " if raw_data.groups is None else ""
    notes = skipped([timeline.names[at] for at in np.flatnonzero(~is_usable)], needed, kind)
    raw_data = raw_data.with_notes(notes)
    if not scales:
        return raw_data, split
    assert raw_data.columns
    columns = replace(raw_data.columns, own_scale=_inputs_with_own_scale(raw_data, is_training))
    rows = np.flatnonzero(is_training)
    last_rows = rows[np.append(np.diff(timeline.series[rows]) > 0, True)]
    center, spread = history_scales(replace(raw_data, columns=columns), last_rows)
    names = tuple(timeline.names[at] for at in timeline.series[last_rows])
    columns = replace(columns, series=SeriesScales(names, np.stack([center, spread], 1)))
    return _scaled(replace(raw_data, columns=columns), split)


def _with_columns(raw_data: RawData, **changes: Any) -> RawData:
    assert raw_data.columns
    return replace(raw_data, columns=replace(raw_data.columns, **changes))


def apply_columns(raw_data: RawData, split: Split) -> tuple[RawData, Split]:
    """Apply a trained model's `columns` to a table that was read with them."""
    timeline = raw_data.timeline
    assert raw_data.columns
    keeps_all = raw_data.windows and raw_data.windows.pad and not raw_data.columns.series
    if timeline and timeline.series is not None and not keeps_all:
        split = _of_usable_series(raw_data, split)[0]
    return _scaled(raw_data, split)


def _scaled(raw_data: RawData, split: Split) -> tuple[RawData, Split]:
    """Scale each series. One that is held out whole is scaled as `predict` scales a new one."""
    if raw_data.groups is None or not raw_data.windows:
        return scale_by_series(raw_data, is_split=True), split
    scaled = scale_by_series(raw_data)  # which may move the rows
    assert scaled.groups is not None
    ids = scaled.sample_ids
    groups = (raw_data.groups[part] for part in vars(split).values())
    return scaled, Split(*(ids[np.isin(scaled.groups[ids], own)] for own in groups))


def _of_usable_series(raw_data: RawData, split: Split) -> tuple[Split, Array]:
    """Keep the series that training sees or, in a split by groups, that have a window at all."""
    timeline = raw_data.timeline
    assert timeline
    assert timeline.series is not None
    series = timeline.series
    needed = split.train if raw_data.groups is None else raw_data.sample_ids
    is_usable = np.bincount(series[needed], minlength=len(timeline.names)) > 0
    return Split(*(ids[is_usable[series[ids]]] for ids in vars(split).values())), is_usable


def skipped(names: list[str], needed: int, kind: str = "") -> list[Diagnostic]:
    """Return a warning that names the series that are too short, if there are any."""
    if not names:
        return []
    listed = listing(names, 20)
    message = f"skipped {len(names):,} series with fewer than {needed:,} {kind}rows: {listed}"
    return [warning("data.id", message, "`data.pad: true` or a shorter window keeps more")]


def _without_unseen_words(raw_data: RawData, is_training: Array) -> RawData:
    assert raw_data.columns
    inputs = raw_data.columns.inputs
    x = raw_data.inputs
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


def _inputs_with_own_scale(raw_data: RawData, is_training: Array) -> tuple[int, ...]:
    """Return the positions of the inputs that each series scales for itself: the targets and other
    amounts. A flag means the same in every series, and a value that is fixed within each would be
    scaled away."""
    assert raw_data.columns
    assert raw_data.timeline
    assert raw_data.timeline.series is not None
    is_same_series = np.diff(raw_data.timeline.series[is_training]) == 0
    inputs = raw_data.columns.inputs
    is_amount = {}
    for place, item in enumerate(inputs):
        if item.kind == "number" and item.column not in is_amount:
            values = raw_data.inputs[is_training, place]
            varies = (np.diff(values) != 0)[is_same_series].any()
            is_flag = ((values == 0) | (values == 1)).all()
            is_amount[item.column] = item.column in raw_data.columns.targets or (
                varies and not is_flag
            )
    return tuple(at for at, i in enumerate(inputs) if i.kind == "number" and is_amount[i.column])
