"""Joins the rows of a series into periods of equal length."""

from collections.abc import Collection
from dataclasses import replace

import numpy as np

from trainnet.common.errors import DataError, warning
from trainnet.common.wording import counted
from trainnet.data import gaps
from trainnet.data.raw_data import Array, require_fit
from trainnet.data.tables.rows import Rows
from trainnet.data.times import NO_TIME
from trainnet.netcfg.sections.data import ResampleSpec


def split_at_period(
    history: Rows, future: Rows, spec: ResampleSpec, targets: tuple[str, ...]
) -> tuple[Rows, Rows]:
    """Give a period with rows of both history and future to the history. If periods are summed, its
    sum is not yet known, so it goes to the future."""
    if not len(future) or history.times is None or future.times is None:
        return history, future
    past = history.times.periods(spec.every)[0]
    ahead = future.times.periods(spec.every)[0]
    last = np.full(max(history.series[-1], future.series[-1]) + 1, NO_TIME)
    last[history.series] = past  # the last row of each series wins
    is_in_both = ahead == last[future.series]
    if spec.how != "sum" or not is_in_both.any():
        return history, future[~is_in_both]
    is_open = np.isin(history.series, future.series[is_in_both]) & (past == last[history.series])
    begun = history[is_open]
    begun = replace(begun, values=begun.values | {n: np.full(len(begun), np.nan) for n in targets})
    return history[~is_open], begun.joined(future)


def resample(
    rows: Rows,
    spec: ResampleSpec,
    static: Collection[str],
    memory: int,
    end_together: bool = False,
    is_history: bool = True,
) -> Rows:
    """Return a row for every period from a series' first to its last, or with `end_together` to
    the last of any series. The `static` columns keep their value, even in an empty period."""
    rows = rows[~rows.is_lost]
    if not len(rows):
        return rows
    assert rows.times is not None
    periods, period = rows.times.periods(spec.every)
    if (np.diff(periods)[~rows.begins_series[1:]] < 0).any():  # the clocks went back
        order = np.lexsort((periods, rows.series))
        rows = rows[order]
        periods = periods[order]
    starts, sizes = rows.extents
    counts = (periods.max() if end_together else periods[rows.last_rows]) - periods[starts] + 1
    needed = float(counts.sum(dtype=np.float64)) * 16 * (len(rows.values) + 4)
    require_fit(rows.table.origin, int(needed), memory, "resample to a longer period")
    shifts = np.cumsum(counts) - counts - periods[starts]
    slots = periods + np.repeat(shifts, sizes)  # each row's place in the result
    firsts = np.flatnonzero(np.diff(slots, prepend=-1))
    places = np.arange(counts.sum())
    near = firsts[np.searchsorted(slots[firsts], places, "right") - 1]  # in or before each period
    values = {}
    for name, column in rows.values.items():
        is_amount = name not in rows.words and name not in static
        values[name] = np.full(len(places), 0.0 if is_amount and spec.empty == "zero" else np.nan)
        values[name][slots[firsts]] = _aggregate(column, firsts, spec.how if is_amount else "last")
        if name in static:
            values[name] = values[name][slots[near]]
    assert rows.times is not None
    times = rows.times.starts_of(places - np.repeat(shifts, counts), period, near)
    if is_history:
        _warn_of_short_ends(rows, np.diff(firsts, append=len(rows)), spec)
    return replace(rows[near], values=values, times=times)


def _aggregate(column: Array, firsts: Array, how: str) -> Array:
    """Aggregate each group of rows that begins at one of `firsts`, ignoring gaps."""
    is_gap = np.isnan(column)
    known = np.add.reduceat(~is_gap, firsts)
    if how in ("min", "max"):
        joined = (np.fmin if how == "min" else np.fmax).reduceat(column, firsts)
    elif how == "last":
        joined = column[gaps.last_known(is_gap)[np.append(firsts[1:], len(column)) - 1]]
    else:
        joined = np.add.reduceat(np.where(is_gap, 0, column), firsts)
        if how == "mean":
            joined /= np.maximum(known, 1)
    return np.where(known > 0, joined, np.nan)


def _warn_of_short_ends(rows: Rows, sizes: Array, spec: ResampleSpec) -> None:
    usual = int(np.median(sizes))
    if spec.how == "sum" and sizes[-1] < 0.9 * usual and (sizes >= 0.9 * usual).mean() > 0.9:
        message = f"the last period has only {sizes[-1]:,} of the usual {usual:,} rows"
        advice = "its sum is too low, and forecasts start from it: remove those rows"
        rows.table.notes.append(warning("data.resample", message, advice))


def require_every_period(rows: Rows, spec: ResampleSpec, is_strict: bool) -> None:
    is_empty = rows.lacks()
    if is_strict and is_empty.any() and rows.times is not None:
        raise DataError(
            f"{rows.table.origin} has no rows in {counted(int(is_empty.sum()), 'period')} of "
            f"{spec.every}; the first is {rows.times[is_empty].written()[0]}",
            help=f"if nothing happened then, set `data.resample.empty: zero`; else {gaps.CHOICES}",
            key="data.resample",
        )
