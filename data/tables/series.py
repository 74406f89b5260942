"""The `series` source: one series or many, with the rows that tell of the future set apart."""

from dataclasses import dataclass

import numpy as np

from trainnet.common.errors import DataError, note, warning
from trainnet.common.wording import counted, listing
from trainnet.data import fitting, gaps
from trainnet.data.columns import Input
from trainnet.data.raw_data import Array, RawData, Timeline, Windows
from trainnet.data.tables import encoding, resampling
from trainnet.data.tables.encoding import Reading
from trainnet.data.tables.groups import groups_of
from trainnet.data.tables.rows import Rows, handle_gaps, require_whole
from trainnet.data.tables.table import Table
from trainnet.netcfg.sections.data import SeriesSpec


@dataclass(frozen=True)
class Series:
    raw_data: RawData
    history: Rows  # the rows of `raw_data`
    future: Rows  # a series' last rows, whose targets are blank
    unmended: Rows


def read_series(table: Table, reading: Reading, latest_only: bool = False) -> Series:
    """Read a table as series. With `latest_only`, a gap is no error as long as no forecast needs
    that row."""
    spec = reading.spec
    assert isinstance(spec, SeriesSpec)
    needs_dates = next((key for key in ("resample", "calendar") if getattr(spec, key)), None)
    rows = encoding.rows_of(table, reading, reading.columns is not None and not needs_dates)
    if needs_dates and not (rows.times is not None and rows.times.are_dates):
        message = f"data `{needs_dates}` needs dates, and found none in {table.origin}"
        advice = "name their column in `data.time`, and if need be set `data.time_format`"
        raise DataError(message, help=advice, key=f"data.{needs_dates}")
    _require_fitting_classes(rows, spec)
    is_ahead = is_future(rows, spec)
    history = rows[~is_ahead]
    future = rows[is_ahead]
    if len(future) and not latest_only:
        table.notes.append(
            note(f"left for `predict`: {counted(len(future), 'last row')} without a target")
        )
    is_strict = spec.missing == "error" and not latest_only
    if is_strict:
        require_whole(history, list(history.values), reading.keys)
    if spec.resample:
        history, future = resampling.split_at_period(history, future, spec.resample, spec.target)
        is_released_run = reading.columns and reading.columns.rules == 1 and not latest_only
        end_together = spec.resample.empty == "zero" and not len(future) and not is_released_run
        history = resampling.resample(history, spec.resample, reading.memory, end_together)
        future = resampling.resample(future, spec.resample, reading.memory, is_history=False)
        resampling.require_every_period(history, spec.resample, is_strict)
    else:
        _warn_of_odd_times(history, spec)
    whole = handle_gaps(history, "fill" if spec.missing == "fill" else "drop", spec.target)
    if reading.columns and not latest_only:
        sizes = np.bincount(whole.series, minlength=len(whole.names))
        span = Windows.of(spec).span
        short = [name for name, size in zip(whole.names, sizes, strict=False) if size < span]
        table.notes.extend(fitting.skipped(short, span))
    return Series(_raw_data(whole, reading, spec), whole, future, history)


def _require_fitting_classes(rows: Rows, spec: SeriesSpec) -> None:
    if any(name in rows.words for name in spec.target) and (spec.horizon > 1 or spec.relative):
        key = "relative" if spec.relative else "horizon"
        example = next(rows.words[name] for name in spec.target if name in rows.words)[:3]
        message = f"the target holds classes, such as {listing(example)}, so `{key}` does not apply"
        raise DataError(message, help="remove it; `lead` looks further ahead", key=f"data.{key}")


def is_future(rows: Rows, spec: SeriesSpec) -> Array:
    """Return a mask of the rows after each series' last target. Unless columns are `known`, only
    blank rows count."""
    if not np.isnan(rows.values[spec.target[0]].min()):
        return np.zeros(len(rows), bool)
    names = spec.target if spec.known else rows.values
    is_blank: Array = np.logical_and.reduce([np.isnan(rows.values[name]) for name in names])
    is_blank &= ~rows.is_misread(spec.target)
    if not is_blank.any():
        return is_blank
    if is_blank.all():
        message = f"in {rows.table.origin}, the target `{spec.target[0]}` has no numbers"
        raise DataError(message, file=rows.table.origin)
    next_known = len(rows) - 1 - gaps.last_known(is_blank[::-1])[::-1]
    is_after: Array = np.append(rows.series, -1)[next_known] != rows.series
    is_after &= ~rows.is_lost
    return is_after


def _warn_of_odd_times(rows: Rows, spec: SeriesSpec) -> None:
    if rows.times is None:
        return
    notes = rows.table.notes
    times = rows.times
    is_inside = ~rows.begins_series[1:]
    if repeats := int(((np.diff(times.instants) == 0) & is_inside & ~rows.is_lost[1:]).sum()):
        advice = "each row stays a step of its own; `data.resample` would join them"
        if repeats > len(rows) / 4 and not spec.id:
            advice = "if the file holds many series, name the column that tells them apart in `id`"
        message = f"{rows.table.origin} has {counted(repeats, 'repeated time')}"
        notes.append(warning("data.time", message, advice))
    if skips := times.skips(is_inside):
        message = f"{rows.table.origin} skips times in {counted(skips, 'place')}"
        advice = "windows span them; `data.resample` with `missing: fill` would fill them in"
        has_holidays = 0 < len(times.weekdays) < 7 and skips < len(rows) / 20
        notes.append(note(message) if has_holidays else warning("data.time", message, advice))


def _raw_data(rows: Rows, reading: Reading, spec: SeriesSpec) -> RawData:
    columns = encoding.columns_of(rows, reading)
    x = encoding.encoded(rows, columns, reading.memory, spec.lead + spec.horizon - 1)
    _hold_last_known(x, rows, columns.inputs, spec.lead + spec.horizon - 1)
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
        groups=groups_of(rows, reading),
        columns=columns,
        warnings=tuple(rows.table.notes),
    )


def _hold_last_known(x: Array, rows: Rows, inputs: tuple[Input, ...], later: int) -> None:
    """Give a series' last rows, which have no later ones, its last known values, so that scaling
    sees no stray number."""
    amounts = [at for at, item in enumerate(inputs) if item.is_later and item.kind == "number"]
    if amounts:
        ends = np.repeat(rows.last_rows, rows.extents[1])
        last = np.flatnonzero(np.arange(len(rows)) + later > ends)
        for place in amounts:
            x[last, place] = rows.values[inputs[place].column][ends[last]]
