"""What the values show of rows that are taken as series: their steps, and their levels."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np
import pandas as pd

from trainnet.data.raw_data import Array
from trainnet.data.tables.table import Table
from trainnet.data.times import Times

_SAMPLE = 100_000  # steps that show what is usual


class Steps:
    """The steps from each time to the next within a series. `series` numbers each row's."""

    def __init__(self, times: Times, series: Array | None = None) -> None:
        known = ~times.is_lost if times.is_lost.any() else slice(None)
        self._instants = times.instants[known]
        self._series = np.zeros(len(self._instants), np.int8) if series is None else series[known]
        self.sizes, self._owners = self._in_order(slice(None))
        if (self.sizes < 0).any() or (self._series[1:] < self._series[:-1]).any():
            self.sizes, self._owners = self._in_order(np.lexsort((self._instants, self._series)))
        self.repeats = int((self.sizes == 0).sum())

    def _in_order(self, rows: Array | slice) -> tuple[Array, Array]:
        is_inside = np.diff(self._series[rows]) == 0
        return np.diff(self._instants[rows])[is_inside], self._series[rows][1:][is_inside]

    @cached_property
    def _sample(self) -> tuple[Array, Array]:
        """Return some steps, and a mask of those near their series' median, as all months are."""
        sizes = self.sizes[-_SAMPLE:]
        usual = pd.Series(sizes).groupby(self._owners[-_SAMPLE:]).transform("median").to_numpy()
        return sizes, np.abs(sizes - usual) < 0.12 * usual

    @property
    def are_steady(self) -> bool:
        """Tell whether most steps are usual ones."""
        sizes, is_usual = self._sample
        return bool(is_usual.sum() > 2 / 3 * len(sizes))

    @property
    def are_even(self) -> bool:
        """Tell whether most of the time passes in usual steps, and not between bursts of them."""
        sizes, is_usual = self._sample
        return bool(sizes[is_usual].sum() > 0.7 * sizes.sum())

    @cached_property
    def _moves(self) -> Array:
        """Return the steps in the file's order, but for those of no length."""
        moves = self._in_order(np.argsort(self._series, kind="stable"))[0]
        return np.asarray(moves[moves != 0])

    @property
    def turns(self) -> int:
        """Count the rows that go against the file's usual direction."""
        return int(min((self._moves > 0).sum(), (self._moves < 0).sum()))

    @property
    def are_one_way(self) -> bool:
        """Tell whether the file lists each series forwards or backwards, as it does no duration."""
        return len(self._moves) > 3 and self.turns <= len(self._moves) // 25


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
