"""Refuses a series whose rows are in their true order, which sorting by time would break."""

import numpy as np

from trainnet.data.raw_data import Array
from trainnet.data.tables.keys import Keys
from trainnet.data.tables.steps import Steps
from trainnet.data.tables.table import Table
from trainnet.data.times import Times


def require_no_turning_back(table: Table, keys: Keys) -> None:
    """Refuse rows that are in order but for a part that starts again within each year or day, as
    the months of a fiscal year do. Sorting them would break their true order."""
    if keys.times is None or len(keys.time) < 2:
        return
    order = np.argsort(table.groups(keys.id), kind="stable")
    periods = table.groups((*keys.id, keys.time[0]))[order]
    is_inside = np.diff(periods) == 0
    moves = np.diff(keys.times.instants[order])[is_inside]
    moves = moves / (np.median(moves) or 1) if len(moves) else moves
    backs = int((moves < -1).sum())
    if backs > max(2, periods.max() / 2) and (np.abs(moves - 1) > 0.5).sum() < 1.5 * backs:
        row = int(order[1:][is_inside][np.argmax(moves < -1)])
        problem = f"goes back to `{table.written(row, keys.time[-1])}` within one `{keys.time[0]}`"
        advice = "`data.time: []` keeps the file's order; to sort the rows, name the time there"
        raise table.fault(row, keys.time[-1], problem, advice)


def require_no_stray_times(table: Table, keys: Keys) -> None:
    """Refuse rows that are in order but for a few whose times seem wrong, as after a mistyped year
    or a clock that was reset. Sorting would move them."""
    if keys.times is None or keys.times.is_lost.any() or len(table) < 20:
        return
    series = table.groups(keys.id)
    if not Steps(keys.times, series).turns:
        return
    for is_stray in (_far_from_all(keys.times), _off_the_beat(keys.times, series)):
        if 0 < is_stray.mean() < 0.25 and not Steps(keys.times[~is_stray], series[~is_stray]).turns:
            row = int(np.argmax(is_stray))
            time = " ".join(table.written(row, name) for name in keys.time)
            problem = f"gives the time `{time}`, far from the times around it"
            advice = "mend it; `data.time: []` keeps the file's order; to sort, name the time there"
            raise table.fault(row, keys.time[0], problem, advice)


def _far_from_all(times: Times) -> Array:
    """Mark the fewer rows on one side of a pause that is longer than all other steps together."""
    ordered = np.sort(times.instants)
    steps = np.diff(ordered)
    is_early = times.instants <= ordered[steps.argmax()]
    return np.asarray((is_early == (is_early.mean() < 0.5)) & (2 * steps.max() > steps.sum()))


def _off_the_beat(times: Times, series: Array) -> Array:
    """Mark the rows whose neighbours leave room for just one row, and whose time is elsewhere."""
    order = np.argsort(series, kind="stable")
    steps = np.diff(times.instants[order])
    usual = np.median(steps)
    has_room = np.abs(steps[:-1] + steps[1:] - 2 * usual) < 0.2 * abs(usual)
    is_off = np.zeros(len(series), bool)
    is_off[order[1:-1]] = has_room & (np.sign(steps[:-1]) * np.sign(steps[1:]) < 0)
    return is_off
