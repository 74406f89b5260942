"""Reads the times that a table's time columns hold. `keys.py` finds those columns."""

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import reduce
from typing import get_args

import numpy as np
import pandas as pd

from trainnet.common.errors import DataError, warning
from trainnet.data import gaps
from trainnet.data.columns import Columns
from trainnet.data.raw_data import Array
from trainnet.data.tables import stamps, time_forms
from trainnet.data.tables.date_order import FORMAT_ADVICE, choose_order
from trainnet.data.tables.table import Table
from trainnet.data.times import DAY, HOUR, SECOND, Times, duration
from trainnet.netcfg.fields import folded, word_for

_ISO = re.compile(r"\d{4}-\d\d-\d\d([T ]\d\d:\d\d(:\d\d(\.\d{1,6})?)?)?")
_PART_NAMES = {
    "year": "(fiscal|financial|fin)?(year|yr)|yy|yyyy|fy",
    "quarter": "quarter|qtr",
    "month": "month|mon?|mm",
    "week": "week|wk",
    "day": "day|dd|dayofyear|doy",
    "hour": "hour|hr|hh|hourending",
    "minute": "minute|min|mm",
    "second": "second|ss",
}
_FITS = 0.9  # of a column's numbers must be in a form's range
_SAMPLE = 20_000  # different times that choose a form


def units_named(name: str) -> list[str]:
    """Return the parts of a time that a column's name may mean."""
    return [
        unit for unit, words in _PART_NAMES.items() if re.fullmatch(f"#?({words})", folded(name))
    ]


def read_times(
    table: Table, names: Sequence[str], format: str | None, trained: Columns | None = None
) -> Times:
    """Read each row's time, or NO_TIME if it has none. `trained` are a model's columns, whose forms
    hold wherever they fit."""
    if format and table.frame[names[0]].dtype.kind != "M":
        times = _parse_with_format(table, names, format)
        if not trained or not times.is_lost.all():  # else it was meant for training's file
            return times
    times, unit = first_part(table, names[0], len(names) > 1, trained)
    return _refined_by(table, times, unit, names[1:], trained)


def _refined_by(
    table: Table, times: Times, unit: str, names: Sequence[str], trained: Columns | None = None
) -> Times:
    for name in names:
        times, unit = refined(table, times, unit, name, trained)
    return times


def check_times(
    table: Table, names: Sequence[str], times: Times, format: str | None, is_strict: bool
) -> None:
    """Refuse times that were not understood. Unless `is_strict`, a few only get a warning."""
    unread = times.is_lost
    if unread.mean() > 0.5 and not table.written(row := int(np.argmax(unread)), names[0]):
        advice = "most rows have no time; `data.time: []` keeps the file's order"
        raise table.fault(row, names[0], "has no value", advice)
    for name in names:
        unread = table.is_written(name, unread)
    if not unread.any():
        return
    row = int(np.argmax(unread))
    first_is_read = len(names) > 1 and not first_part(table, names[0], True)[0].is_lost[row]
    name = names[-1] if first_is_read else names[0]
    meant = "a time like the others"
    advice = f"mend it, or {FORMAT_ADVICE} `%d/%m/%Y`; to lose such rows, {gaps.CHOICES}"
    if format:
        meant = f"a time that fits `{format}`"
        advice = "mend `data.time_format`, or leave it out"
    elif unread.mean() > 0.5 and stamps.is_date(table.written(row, name)):
        meant = "a date with a year"
        advice = "add the years; `data.time: []` keeps the file's order"
    elif unread.mean() > 0.5:
        meant = "a time that trainnet can read"
        advice = f"{FORMAT_ADVICE} `%d/%m/%Y %H:%M`; `data.time: []` keeps the file's order"
    fault = table.unread_fault(unread, name, meant, advice)
    if is_strict or unread.mean() > 0.5:
        raise fault
    table.notes.append(warning("data.time", str(fault), "those rows are left out"))


def check_step(table: Table, times: Times, trained: Columns) -> None:
    """Warn of sorted dates that step otherwise than training's did, as misread ones would."""
    are_dates = times.are_dates and "number" not in trained.time_forms
    if trained.rules == 1 or not are_dates or len(times) < 6:
        return
    rhythms = times.rhythm, trained.rhythm
    ours, theirs = (months * 30 * DAY + ticks for months, ticks in rhythms)
    if ours and theirs and not 0.5 < ours / theirs < 2:
        found, expected = (duration(1, rhythm) for rhythm in rhythms)
        message = f"{table.origin} has steps of {found}, and training had {expected}"
        table.notes.append(warning("data.time", message, "give rows like training's"))


def first_part(
    table: Table, name: str, has_more: bool, trained: Columns | None = None
) -> tuple[Times, str]:
    """Read a time's first column, and return with it the unit that a next column would refine."""
    if table.frame[name].dtype.kind == "M":
        return _of_datetimes(table.frame[name]), "day"
    if table.kind(name) == "clock":
        return _of_clocks(table, name), ""
    values = fiscal_years(table, name)
    if values is None and table.kind(name) != "number":
        times = _parse_text(table, name, trained)
        return times, "year" if times.forms == ("span",) else "day"
    if values is None:
        values = table.numbers(name)
        if form := whole_form(table, name, trained):
            times = replace(Times.of_ticks(time_forms.WHOLE[form](values)), forms=(form,))
            return times, "month" if form in time_forms.OF_MONTHS else "day"
    if has_more:
        return Times.of_ticks(time_forms.years(values)), "year"
    return replace(Times.of_numbers(values), forms=("number",)), ""


def fiscal_years(table: Table, name: str) -> Array | None:
    """Return the years in a column of `FY19` and the like, or None if it holds other things."""
    if table.kind(name) != "word" or not stamps.fiscal_year(str(table.frame[name].iloc[0])):
        return None
    return table.converted(name, stamps.fiscal_year)


def whole_form(table: Table, name: str, trained: Columns | None = None) -> str | None:
    """Return the form in which a column of numbers holds dates, or None if it holds none."""
    kept = trained.time_forms if trained else ()
    known = table.numbers(name)[~np.isnan(table.numbers(name))]
    if "number" in kept or not len(known):
        return None
    # Elapsed seconds may lie in the range of a spreadsheet's days, but not in 24ths.
    is_named = re.search("dat|day|week|month|quarter|period", name, re.I)
    forms = [f for f in time_forms.WHOLE if is_named or f in kept or f not in time_forms.WEAK]
    if (known[:: len(known) // 2000 + 1] * 1000 % 1 > 0.01).any():
        forms.append("spreadsheet days")
    return _best_form(name, known, forms, kept)


def _best_form(name: str, known: Array, forms: Sequence[str], kept: Sequence[str]) -> str | None:
    """Return the form that reads most of a column's numbers, and skips the fewest times."""
    values = known[:: len(known) // 2000 + 1]
    fits = {form: np.isfinite(time_forms.WHOLE[form](values)).mean() for form in forms}
    # Any month is in the range of the weeks too, and January to April in that of the quarters.
    unlikely: list[str] = []
    if re.search("week|wk", name, re.I):
        unlikely += ["digits to month", *time_forms.OF_QUARTERS]
    elif fits.get("digits to month", 0) >= _FITS:
        unlikely += time_forms.OF_WEEKS
    if re.search("month|mm", name, re.I):
        unlikely += time_forms.OF_QUARTERS

    def merit(form: str) -> tuple[bool, bool, float, int]:
        ticks = time_forms.WHOLE[form](np.unique(known[-2000:]))
        skips = Times.of_ticks(np.sort(ticks[np.isfinite(ticks)])).skips()
        return form in kept, form not in unlikely, fits[form], -skips

    return max((form for form in fits if fits[form] >= _FITS), key=merit, default=None)


def refined(
    table: Table, times: Times, unit: str, name: str, trained: Columns | None = None
) -> tuple[Times, str]:
    """Add a column to times that are exact to `unit`, and return the new times and their unit. The
    column's form is the one that is in range, and runs on best from each `unit` to the next."""
    if unit == "day" and table.kind(name) in ("clock", "date"):
        return times.later_by(table.converted(name, stamps.time_of_day)), "second"
    starts = times.floats
    counts = counts_in(table, name)
    pairs = pd.unique((starts + 1j * counts)[np.isfinite(starts + counts)])[-_SAMPLE:]
    parts = {form: part for form, part in time_forms.PARTS.items() if part.refines == unit}
    if not parts:
        return times.later_by(np.full(len(times), np.nan)), ""

    def doubt(form: str) -> tuple[bool, bool, bool, float]:
        ticks = parts[form].read(pairs.real, pairs.imag)
        fits = np.isfinite(ticks).sum() >= _FITS * len(pairs)
        is_kept = trained is not None and form in trained.time_forms
        is_named = parts[form].unit in units_named(name)
        return (
            not fits,
            not is_kept,
            not is_named,
            time_forms.breaks(pairs.real, ticks) if fits else 0,
        )

    form = min(parts, key=doubt)
    later = times.later_by(parts[form].read(starts, counts) - starts)
    return replace(later, forms=(*times.forms, form)), parts[form].unit


def counts_in(table: Table, name: str) -> Array:
    """Return a column's numbers, where `Mar`, `Q3` and `Hour 3` all count as 3."""
    if table.kind(name) == "number":
        return table.numbers(name)
    return table.converted(name, stamps.count)


def _of_datetimes(column: "pd.Series[pd.Timestamp]") -> Times:
    def ticks(values: "pd.Series[pd.Timestamp]") -> Array:
        return values.to_numpy("datetime64[us]").view(np.int64)

    if column.dt.tz is None:
        return Times(ticks(column))
    instants = ticks(column.dt.tz_convert(None))
    return Times(instants, ticks(column.dt.tz_localize(None)) - instants, column.dt.tz)


def _parse_with_format(table: Table, names: Sequence[str], format: str) -> Times:
    columns = []
    for name in names:
        codes, distinct = table.distinct(name)
        texts = [word_for(cell) for cell in distinct]
        texts = texts if " - " in format else list(map(stamps.start_of, texts))
        columns.append(pd.Series(np.array([*texts, ""], object)[codes]))
    joined = reduce(lambda first, second: first + " " + second, columns)
    try:
        parsed = pd.to_datetime(joined, format=format, errors="coerce", utc="%z" in format)
    except (ValueError, re.error) as error:
        message = f"data `time_format` is not a format: {error}"
        advice = f"{FORMAT_ADVICE} `%d/%m/%Y`"
        raise DataError(message, help=advice, key="data.time_format") from error
    if parsed.isna().all() and len(names) > 1:  # the format is the date column's alone
        return _refined_by(table, _parse_with_format(table, names[:1], format), "day", names[1:])
    return _of_datetimes(parsed)


def _of_clocks(table: Table, name: str) -> Times:
    """Return times of day, or a stopwatch's, as seconds. They count on, in either direction, where
    the clock starts again: at midnight, or after a spreadsheet's `59:59.9`."""
    clocks = table.converted(name, stamps.elapsed)
    lacks_hours = table.written(0, name).count(":") == 1
    period = HOUR if lacks_hours and np.all(np.nan_to_num(clocks) < HOUR) else DAY
    if lost := np.isnan(clocks).sum():
        times_of_day = table.converted(name, stamps.time_of_day)
        if np.isnan(times_of_day).sum() < lost:
            clocks = times_of_day
            period = DAY
    steps = np.nan_to_num(np.diff(clocks, prepend=clocks[0]))
    direction = -1 if np.sign(steps).sum() < 0 else 1
    restarts = direction * np.cumsum(direction * steps < -period / 2)
    return Times.of_numbers((clocks + (restarts - restarts.min()) * period) / SECOND)


def _parse_text(table: Table, name: str, trained: Columns | None) -> Times:
    column = table.frame[name]
    if _ISO.fullmatch(table.written(0, name)):
        with suppress(ValueError):  # at the first other spelling
            if getattr(column.dtype, "storage", None) == "pyarrow":  # several times faster
                column = column.astype("timestamp[us][pyarrow]").astype("datetime64[us]")
            return _of_datetimes(pd.to_datetime(column, format="ISO8601", cache=False))
    # Few days and few times of day make many stamps, so each is parsed only once.
    codes, distinct = table.distinct(name)
    days, times_of_day = zip(*(stamps.split(str(text)) for text in (*distinct, "")), strict=True)
    day_codes, day_texts = pd.factorize(np.array(days, object))
    clock_codes, clock_texts = pd.factorize(np.array(times_of_day, object))
    parsed = [stamps.microseconds(text) or (None, None) for text in clock_texts]
    since_midnight, offsets = np.array(parsed, np.float64)[clock_codes[codes]].T
    if stamps.lack_years(list(day_texts), have_clocks=any(clock_texts)):
        return Times.of_ticks(np.full(len(table), np.nan))
    readings = {}
    for order in get_args(stamps.Order):
        numbers = np.array([stamps.day_number(text, order) for text in day_texts], np.float64)
        readings[order] = Times.of_ticks(numbers[day_codes[codes]] * DAY).later_by(since_midnight)
    order = choose_order(table, name, readings, trained)
    wall = replace(readings[order], forms=(order,))
    digits = np.array(list(map(stamps.count_in_year, day_texts)), np.float64)[day_codes[codes]]
    if form := _form_of_counts(name, digits, order, trained):
        wall = replace(Times.of_ticks(time_forms.WHOLE[form](digits)), forms=(form,))
    if np.isnan(offsets).all():
        return wall
    offsets = np.nan_to_num(offsets)
    return replace(wall.later_by(-offsets), offsets=offsets.astype(np.int64))


def _form_of_counts(
    name: str, digits: Array, order: stamps.Order, trained: Columns | None
) -> str | None:
    """Return the form of text such as `2019-04`, given as `digits`, unless it counts months."""
    kept = trained.time_forms if trained else ()
    known = digits[~np.isnan(digits)]
    if len(known) <= len(digits) / 2 or order in kept or (order == "span" and not kept):
        return None
    form = _best_form(name, known, ("digits to month", "yyyyqq", *time_forms.OF_WEEKS), kept)
    return None if form == "digits to month" else form
