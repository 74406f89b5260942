"""Records which rows of each series a model trains on, and finds them again in any table."""

import numpy as np

from trainnet.data import labels
from trainnet.data.columns import TrainedRows
from trainnet.data.raw_data import Array, RawData
from trainnet.data.series.changes import series_of_rows


def record(raw_data: RawData, is_training: Array) -> TrainedRows:
    timeline = raw_data.timeline
    assert timeline
    rows = np.flatnonzero(is_training)
    series = series_of_rows(raw_data)[rows]
    starts = np.flatnonzero(np.diff(series, prepend=-1))
    places = _places(raw_data)[rows]
    return TrainedRows(
        names=tuple(timeline.names[at] for at in series[starts]) if timeline.names else (),
        firsts=tuple(np.minimum.reduceat(places, starts).tolist()),
        lasts=tuple(np.maximum.reduceat(places, starts).tolist()),
        are_times=timeline.times is not None,
    )


def were_trained_on(raw_data: RawData, trained: TrainedRows | None) -> Array | None:
    """Return a mask of the rows that training saw, or None if that cannot be told."""
    timeline = raw_data.timeline
    assert timeline
    if not trained or trained.are_times != (timeline.times is not None):
        return None
    own = np.array(labels.positions(timeline.names, trained.names) if trained.names else [0])
    own = own[series_of_rows(raw_data)]
    places = _places(raw_data)
    is_inside = (np.take(trained.firsts, own) <= places) & (places <= np.take(trained.lasts, own))
    found: Array = is_inside & (own >= 0)
    return found


def _places(raw_data: RawData) -> Array:
    """Return each row's time or, without times, its number within its series."""
    timeline = raw_data.timeline
    assert timeline
    if timeline.times is not None:
        return timeline.times.instants
    series = series_of_rows(raw_data)
    return np.maximum(np.arange(raw_data.rows) - series.searchsorted(series) - timeline.padding, 0)
