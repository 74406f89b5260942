"""What the values show of rows that are taken as series: their steps, and their levels."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np
import pandas as pd

from trainnet.data.raw_data import Array
from trainnet.data.tables.table import Table
from trainnet.data.times import Times


class Steps:
    """The steps from each time to the next within a series. `series` numbers each row's."""

    def __init__(self, times: Times, series: Array | None = None) -> None:
        self._instants = times.instants[~times.is_lost]
        self._series = np.zeros(len(self._instants)) if series is None else series[~times.is_lost]
        self.sizes, self._owners = self._in_order(np.lexsort((self._instants, self._series)))
        self.repeats = int((self.sizes == 0).sum())

    def _in_order(self, rows: Array) -> tuple[Array, Array]:
        is_inside = np.diff(self._series[rows]) == 0
        return np.diff(self._instants[rows])[is_inside], self._series[rows][1:][is_inside]

    @cached_property
    def is_usual(self) -> Array:
        """Mark the steps that lie near their series' median. Months differ by a tenth."""
        usual = pd.Series(self.sizes).groupby(self._owners).transform("median").to_numpy()
        return np.asarray(np.abs(self.sizes - usual) < 0.12 * usual)

    @property
    def are_steady(self) -> bool:
        return bool(self.is_usual.sum() > 2 / 3 * len(self.sizes))

    @property
    def are_one_way(self) -> bool:
        """Tell whether the file lists each series forwards or backwards, as it does no duration."""
        moves = self._in_order(np.argsort(self._series, kind="stable"))[0]
        moves = moves[moves != 0]
        return len(moves) > 3 and min((moves > 0).sum(), (moves < 0).sum()) <= len(moves) // 25


def levels_jump(table: Table, targets: Sequence[str], codes: Array) -> bool:
    """Tell whether the target's mean jumps from one code to the next, as between shops and not
    between hours: by most of its range, and by far more than the target varies for one code."""
    amounts = (name for name in (*targets, *table.names[::-1]) if table.kind(name) == "number")
    name = next(amounts, None)
    if name is None:
        return False
    groups = pd.Series(table.numbers(name)).groupby(codes)
    means = groups.mean().to_numpy()
    jump = np.abs(means - np.roll(means, 1)).max()
    return bool(jump > 0.6 * np.ptp(means) and jump > 3 * groups.std().median())
