"""The `series` source: one series or many, with the rows that tell of the future set apart."""

from dataclasses import dataclass, replace

import numpy as np

from trainnet.common.errors import DataError, note, warning
from trainnet.common.wording import counted
from trainnet.data import fitting, gaps
from trainnet.data.columns import Input
from trainnet.data.raw_data import Array, RawData, Timeline, Windows, require_fit
from trainnet.data.series.times import NO_TIME
from trainnet.data.tables import encoding
from trainnet.data.tables.encoding import Reading
from trainnet.data.tables.rows import Rows, mended, require_whole
from trainnet.data.tables.table import Table
from trainnet.netcfg.sections.data import ResampleSpec, SeriesSpec


@dataclass(frozen=True)
class Series:
    raw_data: RawData
    history: Rows  # the recording's rows
    future: Rows  # a series' last rows, whose targets are blank
    unmended: Rows


def read_series(table: Table, reading: Reading, latest_only: bool = False) -> Series:
    """With `latest_only`, a gap is no error as long as no forecast needs that row."""
    spec = reading.spec
    assert isinstance(spec, SeriesSpec)
    needs_dates = "resample" if spec.resample else "calendar" if spec.calendar else None
    rows = encoding.rows_of(table, reading, reading.columns is not None and not needs_dates)
    if needs_dates and not (rows.times is not None and rows.times.are_dates):
        message = f"data `{needs_dates}` needs dates, and found none in {table.origin}"
        advice = "name their column in `data.time`, and if need be set `data.time_format`"
        raise DataError(message, help=advice, key=f"data.{needs_dates}")
    _require_fitting_classes(rows, spec)
    is_ahead = is_future(rows, spec)
    history, future = rows[~is_ahead], rows[is_ahead]
    if len(future) and not latest_only:
        table.notes.append(
            note(f"left for `predict`: {counted(len(future), 'last row')} without a target")
        )
    is_strict = spec.missing == "error" and not latest_only
    if is_strict:
        require_whole(history, list(history.values), reading.keys)
    if spec.resample:
        history, future = _apart_by_periods(history, future, spec.resample, spec.target)
        history = _resampled(history, spec.resample, reading)
        future = _resampled(future, spec.resample, reading, is_history=False)
        _require_every_period(history, spec.resample, is_strict)
    else:
        _count_odd_times(history, spec)
    whole = mended(history, "fill" if spec.missing == "fill" else "drop", spec.target)
    if reading.columns and not latest_only:
        sizes, span = np.bincount(whole.series, minlength=len(whole.names)), Windows.of(spec).span
        short = [name for name, size in zip(whole.names, sizes, strict=False) if size < span]
        table.notes.extend(fitting.skipped(short, span))
    return Series(_recording(whole, reading, spec), whole, future, history)


def _require_fitting_classes(rows: Rows, spec: SeriesSpec) -> None:
    if any(name in rows.words for name in spec.target) and (spec.horizon > 1 or spec.relative):
        key = "relative" if spec.relative else "horizon"
        message = f"the target holds classes, so `{key}` does not apply"
        raise DataError(message, help="remove it; `lead` looks further ahead", key=f"data.{key}")


def is_future(rows: Rows, spec: SeriesSpec) -> Array:
    """After a series' last target: all rows when columns are `known`, else the blank ones."""
    if not np.isnan(rows.values[spec.target[0]].min()):
        return np.zeros(len(rows), bool)
    names = spec.target if spec.known else rows.values
    is_blank: Array = np.logical_and.reduce([np.isnan(rows.values[name]) for name in names])
    if not is_blank.any():
        return is_blank
    if is_blank.all():
        message = f"in {rows.table.origin}, the target `{spec.target[0]}` has no numbers"
        raise DataError(message, file=rows.table.origin)
    next_known = len(rows) - 1 - gaps.last_known(is_blank[::-1])[::-1]
    is_after: Array = np.append(rows.series, -1)[next_known] != rows.series
    is_after &= ~rows.is_lost
    return is_after


def _count_odd_times(rows: Rows, spec: SeriesSpec) -> None:
    if rows.times is None:
        return
    notes, times, is_inside = rows.table.notes, rows.times, ~rows.begins_series[1:]
    if repeats := int(((np.diff(times.instants) == 0) & is_inside & ~rows.is_lost[1:]).sum()):
        advice = "each row stays a step of its own; `data.resample` would join them"
        if repeats > len(rows) / 4 and not spec.id:
            advice = "if the file holds many series, name the column that tells them apart in `id`"
        message = f"{rows.table.origin} has {counted(repeats, 'repeated time')}"
        notes.append(warning("data.time", message, advice))
    if skips := times.skips(is_inside):
        message = f"{rows.table.origin} skips times in {counted(skips, 'place')}"
        advice = "windows span them; `data.resample` with `missing: fill` would fill them in"
        notes.append(warning("data.time", message, advice))


def _apart_by_periods(
    history: Rows, future: Rows, spec: ResampleSpec, targets: tuple[str, ...]
) -> tuple[Rows, Rows]:
    """A period with rows of both is the history's last. Its sum, though, is not yet known."""
    if not len(future) or history.times is None or future.times is None:
        return history, future
    past, ahead = history.times.periods(spec.every)[0], future.times.periods(spec.every)[0]
    last = np.full(max(history.series[-1], future.series[-1]) + 1, NO_TIME)
    last[history.series] = past  # the last row of each series wins
    is_shared = ahead == last[future.series]
    if spec.how != "sum" or not is_shared.any():
        return history, future[~is_shared]
    is_open = np.isin(history.series, future.series[is_shared]) & (past == last[history.series])
    begun = history[is_open]
    begun = replace(begun, values=begun.values | {n: np.full(len(begun), np.nan) for n in targets})
    return history[~is_open], begun.joined(future)


def _resampled(rows: Rows, spec: ResampleSpec, reading: Reading, is_history: bool = True) -> Rows:
    """A row for every period from a series' first to its last."""
    rows = rows[~rows.is_lost]
    if not len(rows):
        return rows
    assert rows.times is not None
    periods, period = rows.times.periods(spec.every)
    if (np.diff(periods)[~rows.begins_series[1:]] < 0).any():  # the clocks went back
        order = np.lexsort((periods, rows.series))
        rows, periods = rows[order], periods[order]
    starts, sizes = rows.extents
    counts = periods[rows.last_rows] - periods[starts] + 1
    needed = float(counts.sum(dtype=np.float64)) * 16 * (len(rows.values) + 4)
    require_fit(rows.table.origin, int(needed), reading.memory, "resample to a longer period")
    shifts = np.cumsum(counts) - counts - periods[starts]
    slots = periods + np.repeat(shifts, sizes)  # each row's place in the result
    firsts, places = np.flatnonzero(np.diff(slots, prepend=-1)), np.arange(counts.sum())
    values = {}
    for name, column in rows.values.items():
        is_zero = spec.empty == "zero" and name not in rows.words
        values[name] = np.full(len(places), 0.0 if is_zero else np.nan)
        values[name][slots[firsts]] = _joined(
            column, firsts, "last" if name in rows.words else spec.how
        )
    near = firsts[np.searchsorted(slots[firsts], places, "right") - 1]
    assert rows.times is not None
    times = rows.times.starts_of(places - np.repeat(shifts, counts), period, near)
    if is_history:
        _warn_of_short_ends(rows, np.diff(firsts, append=len(rows)), spec)
    return replace(rows[near], values=values, times=times)


def _joined(column: Array, firsts: Array, how: str) -> Array:
    """Over each stretch that begins at one of `firsts`, passing over gaps."""
    is_gap = np.isnan(column)
    known = np.add.reduceat(~is_gap, firsts)
    if how in ("min", "max"):
        joined = (np.fmin if how == "min" else np.fmax).reduceat(column, firsts)
    elif how == "last":
        joined = column[gaps.last_known(is_gap)[np.append(firsts[1:], len(column)) - 1]]
    else:
        joined = np.add.reduceat(np.where(is_gap, 0, column), firsts)
        joined /= np.maximum(known, 1) if how == "mean" else 1
    return np.where(known > 0, joined, np.nan)


def _warn_of_short_ends(rows: Rows, sizes: Array, spec: ResampleSpec) -> None:
    usual = int(np.median(sizes))
    if spec.how == "sum" and sizes[-1] < 0.9 * usual and (sizes >= 0.9 * usual).mean() > 0.9:
        message = f"the last period has only {sizes[-1]:,} of the usual {usual:,} rows"
        advice = "its sum is too low, and forecasts start from it: remove those rows"
        rows.table.notes.append(warning("data.resample", message, advice))


def _require_every_period(rows: Rows, spec: ResampleSpec, is_strict: bool) -> None:
    is_empty = rows.lacks(list(rows.values))
    if is_strict and is_empty.any() and rows.times is not None:
        raise DataError(
            f"{rows.table.origin} has no rows in {counted(int(is_empty.sum()), 'period')} of "
            f"{spec.every}; the first is {rows.times[is_empty].written()[0]}",
            help=f"if nothing happened then, set `data.resample.empty: zero`; else {gaps.CHOICES}",
            key="data.resample",
        )


def _recording(rows: Rows, reading: Reading, spec: SeriesSpec) -> RawData:
    inputs = encoding.inputs_of(rows, reading)
    x = encoding.encoded(rows, inputs, reading.memory, spec.lead + spec.horizon - 1)
    _hold_last_known(x, rows, inputs, spec.lead + spec.horizon - 1)
    y, filled = encoding.targets_of(rows, spec.target)
    timeline = Timeline(
        edges=np.flatnonzero(np.append(rows.begins_series | rows.follows_gap, True)),
        times=rows.times,
        series=rows.series if spec.id else None,
        names=rows.names,
    )
    return RawData.of(
        rows.table.origin,
        x,
        y,
        windows=Windows.of(spec),
        timeline=timeline,
        filled=filled,
        columns=encoding.columns_of(rows, reading, inputs),
        warnings=tuple(rows.table.notes),
    )


def _hold_last_known(x: Array, rows: Rows, inputs: tuple[Input, ...], later: int) -> None:
    """A series' last rows have no later ones. They keep its last value, for the scales' sake."""
    amounts = [at for at, item in enumerate(inputs) if item.is_later and item.kind == "number"]
    if amounts:
        ends = np.repeat(rows.last_rows, rows.extents[1])
        last = np.flatnonzero(np.arange(len(rows)) + later > ends)
        for place in amounts:
            x[last, place] = rows.values[inputs[place].column][ends[last]]
