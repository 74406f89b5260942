"""The weights that make MASE and sMAPE means over the series, as in the M4 competition."""

import numpy as np

from trainnet.backends.interface import Array
from trainnet.data.raw_data import RawData, chunks
from trainnet.data.samples import Samples
from trainnet.data.series.changes import change_sums, inverse, series_of_rows, summed_by_series
from trainnet.data.splits import covered_rows


class SeriesWeights:
    """Holds a weight and a scale for each series and target. A lone series is series 0."""

    def __init__(self, samples: Samples) -> None:
        raw_data = samples.raw_data
        assert raw_data.windows
        self._series = series_of_rows(raw_data)
        self._shape = int(self._series[-1]) + 1, raw_data.targets[0].size
        # Each series' targets weigh 1 in all, however many it has.
        self._weight = inverse(self._target_counts(samples))
        is_history = self._history(samples)
        scale = _mean_change(raw_data, is_history, raw_data.windows.season or 1)
        if np.isnan(scale).any():  # the history is no longer than a season
            scale = np.where(np.isnan(scale), _mean_change(raw_data, is_history, 1), scale)
        self._inverse_scale = inverse(scale)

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
            counts += summed_by_series(samples.raw_data, ids, is_real.sum(1))
        return counts

    def _history(self, samples: Samples) -> Array:
        """Mark each series' rows before its first scored target.

        When all of a series' windows are scored, few rows lie before that. Its history is then
        every row that a window sees.
        """
        raw_data = samples.raw_data
        ids = samples.ids
        assert raw_data.windows
        series, firsts, counts = np.unique(self._series[ids], return_index=True, return_counts=True)
        is_whole = np.zeros(self._shape[0], bool)
        is_whole[series] = counts == np.bincount(self._series[raw_data.sample_ids])[series]
        ends = np.zeros(self._shape[0], np.int64)
        ends[series] = ids[firsts] + raw_data.windows.first_target
        is_before = np.arange(raw_data.rows) < ends[self._series]
        is_seen = covered_rows(raw_data, ids, raw_data.windows.window)
        return np.where(is_whole[self._series], is_seen, is_before)


def _mean_change(raw_data: RawData, is_history: Array, lag: int) -> Array:
    """Return the mean absolute change over `lag` rows, in own units, or NaN without any."""
    sums, counts = change_sums(raw_data, is_history, lag)
    means: Array = np.divide(sums, counts, out=np.full(sums.shape, np.nan), where=counts > 0)
    return means
