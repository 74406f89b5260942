"""The weights that make MASE and sMAPE means over the series, as in the M4 competition."""

import numpy as np

from trainnet.backends.interface import Array
from trainnet.data.raw_data import RawData, chunks
from trainnet.data.samples import Samples
from trainnet.data.splits import covered_rows


class SeriesWeights:
    """Holds a weight and a scale for each series and target. A lone series is series 0."""

    def __init__(self, samples: Samples) -> None:
        raw_data = samples.raw_data
        assert raw_data.windows
        assert raw_data.timeline
        series = raw_data.timeline.series
        self._series = np.broadcast_to(0, raw_data.rows) if series is None else series
        self._shape = int(self._series[-1]) + 1, raw_data.targets[0].size
        # Each series' targets weigh 1 in all, however many it has.
        self._weight = _inverse(self._target_counts(samples))
        is_history = self._history(samples)
        scale = self._mean_change(raw_data, is_history, raw_data.windows.season or 1)
        if np.isnan(scale).any():  # the history is no longer than a season
            scale = np.where(np.isnan(scale), self._mean_change(raw_data, is_history, 1), scale)
        self._inverse_scale = _inverse(scale)

    def at(self, ids: Array) -> tuple[Array, Array]:
        """Return each window's weights and inverse scales, as [windows, 1, targets].

        An inverse scale is 0 if the history never changes, so that the series has no MASE.
        """
        series = self._series[ids]
        return self._weight[series, None], self._inverse_scale[series, None]

    def _target_counts(self, samples: Samples) -> Array:
        counts = np.zeros(self._shape)
        for ids in chunks(samples.ids, samples.values * samples.steps):
            is_real = samples.is_real(ids).reshape(len(ids), -1, self._shape[1])
            counts += self._by_series(ids, is_real.sum(1))
        return counts

    def _history(self, samples: Samples) -> Array:
        """Mark each series' rows before its first scored target.

        When all of a series' windows are scored, few rows lie before that. Its history is then
        every row that a window sees.
        """
        raw_data, ids = samples.raw_data, samples.ids
        assert raw_data.windows
        series, firsts, counts = np.unique(self._series[ids], return_index=True, return_counts=True)
        is_whole = np.zeros(self._shape[0], bool)
        is_whole[series] = counts == np.bincount(self._series[raw_data.sample_ids])[series]
        ends = np.zeros(self._shape[0], np.int64)
        ends[series] = ids[firsts] + raw_data.windows.first_target
        is_before = np.arange(raw_data.rows) < ends[self._series]
        is_seen = covered_rows(raw_data, ids, raw_data.windows.window)
        return np.where(is_whole[self._series], is_seen, is_before)

    def _mean_change(self, raw_data: RawData, is_history: Array, lag: int) -> Array:
        """Return the mean absolute change over `lag` rows, in own units, or NaN without any."""
        timeline = raw_data.timeline
        assert timeline
        values = raw_data.targets.reshape(raw_data.rows, -1)
        sums, counts = np.zeros((2, *self._shape))
        for part in chunks(np.flatnonzero(is_history), self._shape[1]):
            rows = part[part - lag >= timeline.stretch_starts(part)]
            changes = np.abs(values[rows].astype(np.float64) - values[rows - lag])
            if timeline.spread is not None and timeline.scales is not None:
                changes *= timeline.spread[timeline.scales[rows]]
            is_real = np.ones(changes.shape, bool)
            if raw_data.filled is not None:
                is_real = ~(raw_data.filled[rows] | raw_data.filled[rows - lag])
            sums += self._by_series(rows, np.where(is_real, changes, 0))
            counts += self._by_series(rows, is_real)
        means: Array = np.divide(sums, counts, out=np.full(self._shape, np.nan), where=counts > 0)
        return means

    def _by_series(self, rows: Array, values: Array) -> Array:
        """Sum `values` [rows, targets] to [series, targets]."""
        series = self._series[rows]
        return np.stack([np.bincount(series, column, self._shape[0]) for column in values.T], 1)


def _inverse(values: Array) -> Array:
    """Return 1 / values, or 0 where a value is 0 or NaN."""
    inverse: Array = np.divide(1, values, out=np.zeros(values.shape), where=values > 0)
    return inverse
