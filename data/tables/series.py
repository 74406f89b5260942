"""The `series` source: one series or many, with the rows that tell of the future set apart."""

from dataclasses import dataclass, replace

import numpy as np

from trainnet.common.errors import DataError, note, warning
from trainnet.common.wording import counted, listing
from trainnet.data import fitting, gaps
from trainnet.data.columns import Input
from trainnet.data.raw_data import Array, RawData, Timeline, Windows, require_fit
from trainnet.data.series.calendar import without_holidays
from trainnet.data.tables import encoding, resampling
from trainnet.data.tables.reading import Reading, groups_of, rows_of
from trainnet.data.tables.rows import Rows, handle_gaps, require_whole
from trainnet.data.tables.table import Table
from trainnet.data.times import months_of
from trainnet.netcfg.sections.data import SeriesSpec

_FALL = 2  # times below the lowest earlier value
_FEWEST_BEFORE_FALL = 12  # rows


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
    rows = _timed_rows(table, reading, spec)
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
        require_whole(history)
    if spec.resample:
        history, future = _resampled(history, future, reading, latest_only)
        resampling.require_every_period(history, spec.resample, is_strict)
    else:
        _warn_of_odd_times(rows if latest_only else history, spec)
    whole = handle_gaps(history, "fill" if spec.missing == "fill" else "drop", spec.target)
    if not reading.columns or reading.columns.rules > 1:
        whole = _rejoined(whole)
    if reading.columns and not latest_only:
        _note_short_series(whole, spec)
    _require_static(whole, spec)
    _warn_of_low_values(whole, spec)
    _warn_of_fallen_ends(whole, spec)
    padded, is_padding = _padded(whole, spec, reading.memory)
    return Series(_raw_data(whole, padded, is_padding, reading), padded, future, history)


def _timed_rows(table: Table, reading: Reading, spec: SeriesSpec) -> Rows:
    """Read the rows, which must have the times or the dates that the spec's keys need."""
    has_named_cycles = any(isinstance(cycle, str) for cycle in spec.calendar)
    uses = {"resample": spec.resample, "holidays": spec.holidays, "calendar": has_named_cycles}
    needs_dates = next((key for key, is_used in uses.items() if is_used), None)
    needs_times = needs_dates or spec.calendar
    rows = rows_of(table, reading, needs_time=bool(needs_times) or not reading.columns)
    if needs_times and (rows.times is None or (needs_dates and not rows.times.are_dates)):
        key = needs_dates or "calendar"
        what = "dates" if needs_dates else "times"
        message = f"data `{key}` needs {what}, and found none in {table.origin}"
        advice = "name their column in `data.time`, and if need be set `data.time_format`"
        raise DataError(message, help=advice, key=f"data.{key}")
    if spec.holidays and rows.times is not None:
        table.notes.extend(without_holidays(rows.times[~rows.is_lost], spec.holidays))
    return rows


def _resampled(
    history: Rows, future: Rows, reading: Reading, latest_only: bool
) -> tuple[Rows, Rows]:
    assert isinstance(reading.spec, SeriesSpec)
    spec = reading.spec.resample
    assert spec
    static = reading.spec.static
    history, future = resampling.split_at_period(history, future, spec, reading.targets)
    is_released_run = reading.columns and reading.columns.rules == 1 and not latest_only
    end_together = spec.empty == "zero" and not len(future) and not is_released_run
    history = resampling.resample(history, spec, static, reading.memory, end_together)
    return history, resampling.resample(future, spec, static, reading.memory, is_history=False)


def _rejoined(rows: Rows) -> Rows:
    """Undo the breaks at dropped rows that were no step of the series, such as subtotals."""
    if rows.times is None or not rows.follows_gap.any():
        return rows
    months, ticks = rows.times.rhythm
    steps = np.diff(months_of(rows.times.wall) if months else rows.times.instants)
    return replace(rows, follows_gap=rows.follows_gap & np.append(True, steps != (months or ticks)))


def _note_short_series(rows: Rows, spec: SeriesSpec) -> None:
    sizes = np.bincount(rows.series, minlength=len(rows.names))
    span = Windows.of(spec).least_rows
    short = [name for name, size in zip(rows.names, sizes, strict=False) if size < span]
    rows.table.notes.extend(fitting.skipped(short, span))


def _require_static(rows: Rows, spec: SeriesSpec) -> None:
    for name in spec.static:
        changes = np.flatnonzero((np.diff(rows.values[name]) != 0) & ~rows.begins_series[1:])
        if len(changes):
            row = int(rows.source[changes[0] + 1])
            advice = "a `static` column has one value in each series; list it in `features` instead"
            raise rows.table.fault(row, rows.spelled[name], "changes within its series", advice)


def _warn_of_low_values(rows: Rows, spec: SeriesSpec) -> None:
    for name, minimum in zip(spec.target, spec.minimums, strict=True):
        least = 0 if minimum is None and spec.transform == "log" else minimum
        if least is not None and name not in rows.words and rows.values[name].min() < least:
            message = f"`{name}` goes down to {rows.values[name].min():g} in {rows.table.origin}"
            advice = "if such values are real, train without `minimum` and `transform`"
            message += f", but the model takes it to be at least {least:g}"
            rows.table.notes.append(warning("data.minimum", message, advice))


def _warn_of_fallen_ends(rows: Rows, spec: SeriesSpec) -> None:
    """Warn of last rows far below all earlier ones, as an unfinished month's are, or the zeros
    that a spreadsheet's formulas give for the future."""
    starts = rows.extents[0]
    for name in (name for name in spec.target if name not in rows.words):
        values = rows.values[name]
        is_suspect = values[rows.last_rows] < values[starts] / _FALL
        suspects = zip(starts[is_suspect], rows.last_rows[is_suspect], strict=True)
        counts = {last: _fallen_rows(values[first : last + 1]) for first, last in suspects}
        if fallen := [last for last, count in counts.items() if count]:
            last = fallen[0]
            owner = f" of `{rows.names[rows.series[last]]}`" if spec.id and rows.names else ""
            message = f"`{name}`{owner} ends with {counted(counts[last], 'row')} far below all "
            message += f"before, the last at {values[last]:g}"
            if len(fallen) > 1:
                message += f"; {len(fallen):,} series end so"
            advice = "forecasts start from there; remove rows that are unfinished or yet to come"
            rows.table.notes.append(warning("data.target", message, advice))


def _fallen_rows(values: Array) -> int:
    """Count a series' last rows that lie far below its earlier ones, which are all positive."""
    lowest_before = np.minimum.accumulate(values)[:-1]
    highest_after = np.maximum.accumulate(np.abs(values[::-1]))[::-1][1:]
    is_fall = highest_after < lowest_before / _FALL
    is_fall[: max(_FEWEST_BEFORE_FALL, len(values) // 2)] = False
    if not is_fall.any():
        return 0
    at = int(is_fall.argmax())
    usual_change = np.median(np.abs(np.diff(values[: at + 1])))
    return len(is_fall) - at if lowest_before[at] - highest_after[at] > 2 * usual_change else 0


def _padded(rows: Rows, spec: SeriesSpec, memory: int) -> tuple[Rows, Array | None]:
    """Repeat each series' first row before it, as a filled one. Return their mask too."""
    count = Windows.of(spec).padding
    if not count:
        return rows, None
    needed = count * int(rows.begins_series.sum()) * 16 * (len(rows.values) + 4)
    require_fit(rows.table.origin, needed, memory, "use a shorter window, or no `pad`")
    picked = np.repeat(np.arange(len(rows)), np.where(rows.begins_series, count + 1, 1))
    is_padding = np.append(picked[1:] == picked[:-1], False)
    padded = rows[picked]
    filled = {name: padded.filled.get(name, False) | is_padding for name in spec.target}
    follows_gap = padded.follows_gap & ~rows.begins_series[picked]
    return replace(padded, filled=filled, follows_gap=follows_gap), is_padding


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
    names = spec.target if spec.known else [n for n in rows.values if n not in spec.static]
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
        longest = int(np.argmax(np.diff(times.instants) * is_inside))
        span = " to ".join(times[longest : longest + 2].written())
        message = f"{rows.table.origin} skips times in {counted(skips, 'place')}"
        message += f"; the longest step is from {span}"
        advice = "windows span them; `data.resample` fills them in, with `empty: zero` if nothing "
        advice += "happened then, or else with `missing: fill`"
        has_holidays = 0 < len(times.weekdays) < 7 and skips < len(rows) / 20
        notes.append(note(message) if has_holidays else warning("data.time", message, advice))


def _raw_data(whole: Rows, rows: Rows, is_padding: Array | None, reading: Reading) -> RawData:
    """Encode `rows`, which are the `whole` ones with any padding."""
    spec = reading.spec
    assert isinstance(spec, SeriesSpec)
    columns = replace(encoding.columns_of(whole, reading), static=spec.static)
    x = encoding.encoded(rows, columns, reading.memory, spec.lead + spec.horizon - 1)
    _hold_last_known(x, rows, columns.inputs, spec.lead + spec.horizon - 1)
    y, filled = encoding.targets_of(rows, spec.target)
    timeline = Timeline(
        edges=np.flatnonzero(np.append(rows.begins_series | rows.follows_gap, True)),
        times=rows.times,
        series=rows.series if spec.id else None,
        names=rows.names,
        is_padding=is_padding,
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
