"""A table's time columns: which they are, and the times that they hold."""

import re
from collections.abc import Sequence
from contextlib import suppress
from functools import reduce
from itertools import takewhile
from typing import get_args

import numpy as np
import pandas as pd

from trainnet.common.errors import DataError, note, warning
from trainnet.data.columns import Columns
from trainnet.data.raw_data import Array
from trainnet.data.tables import stamps
from trainnet.data.tables.table import Table
from trainnet.data.times import DAY, NO_TIME, SECOND, Times
from trainnet.netcfg.fields import folded, word_for

PARTS = ("year", "month", "day", "hour", "minute", "second")
_SHORT_PARTS = {"yr": "year", "mo": "month", "mon": "month", "hr": "hour", "min": "minute"}
_NAMED = re.compile(r"(date|time|timestamp|datetime|datum|epoch|unix|period|ds|ts)(ms|s|sec|utc)?$")
_COUNTERS = ("t", "year", "week", "day", "month", "step", "timestep", "frame")
_ISO = re.compile(r"\d{4}-\d\d-\d\d([T ]\d\d:\d\d(:\d\d(\.\d{1,6})?)?)?")
_EXCEL_EPOCH = 25569  # days before 1970
_FORMAT_ADVICE = "set `data.time_format`, such as"


def find_time(table: Table, taken: Sequence[str], id: Sequence[str] = ()) -> tuple[str, ...]:
    """Return the columns that give each row's time, if any do."""
    names = [name for name in table.names if name not in taken]
    untyped = [name for name in names if not table.is_typed(name)]
    dates = [name for name in untyped if table.kind(name) == "date"]
    dates += [
        n
        for n in names
        if (_is_named_time(n) or folded(n) in ("day", "week", "month"))
        and _encoded_dates(table, n) is not None
    ]
    clocks = [name for name in untyped if table.kind(name) == "clock"]
    parts = {_SHORT_PARTS.get(folded(name), folded(name)): name for name in names}
    if dates:
        has_clock = stamps.microseconds(stamps.split(table.written(len(table) // 2, dates[0]))[1])
        hours = [name for name in (parts.get("hour"), parts.get("minute")) if name]
        extra = clocks[:1] or (hours if "hour" in parts else [])
        return (dates[0], *extra) if has_clock and not has_clock[0] else (dates[0],)
    leading = [parts[part] for part in takewhile(parts.__contains__, PARTS)]
    within = [parts[part] for part in ("quarter", "qtr", "week", "period") if part in parts]
    if len(leading) > 1:
        return tuple(leading)
    if leading and within:
        return (leading[0], within[0])
    series = table.groups(id)
    order = np.argsort(series, kind="stable")
    for name in (n for n in untyped if _is_named_time(n) and table.kind(n) == "word"):
        words = table.words(name).names  # in a spelling of its own, which `time_format` can give
        if len(words) > len(table) / 2 and all(
            len(re.findall("[0-9]+", w)) > 1 for w in words[:20]
        ):
            return (name,)
    for name in (*clocks, *counters(table, taken)):
        # A duration or a weekday may be called `time` or `day` too, but does not run one way.
        ticks = _read_times(table, (name,), None, None).instants[order]
        if id and not pd.DataFrame({"id": series[order], "time": ticks}).duplicated().any():
            return (name,)
        moves = np.diff(ticks)[(np.diff(series[order]) == 0) & (ticks[1:] != ticks[:-1])]
        if len(moves) > 3 and min((moves > 0).sum(), (moves < 0).sum()) <= len(moves) // 100:
            return (name,)
    return ()


def counters(table: Table, taken: Sequence[str]) -> list[str]:
    """Return the columns of numbers that are named like times."""
    names = (name for name in table.names if _is_named_time(name) or folded(name) in _COUNTERS)
    return [name for name in names if name not in taken and table.kind(name) == "number"]


def _is_named_time(name: str) -> bool:
    plain = folded(re.sub(r"[\[(].*", "", name))
    return bool(_NAMED.match(plain)) or plain.endswith(("date", "timestamp", "yyyymm", "yearmonth"))


def read_times(
    table: Table, names: Sequence[str], format: str | None, trained: Columns | None
) -> Times:
    """Read each row's time, or NO_TIME if it has none. `trained` are a model's columns, which
    decide the order of day and month where this file does not."""
    times = _read_times(table, names, format, trained)
    if (is_timeless := times.instants == NO_TIME).mean() > 0.5:
        row = int(np.argmax(is_timeless))
        problem = f"holds `{table.written(row, names[0])}`, which trainnet cannot read as a time"
        advice = f"{_FORMAT_ADVICE} `%d/%m/%Y %H:%M`; `data.time: []` keeps the file's order"
        if format:
            problem = problem.replace("trainnet cannot read as a time", f"does not fit `{format}`")
            advice = "mend `data.time_format`, or leave it out"
        raise table.fault(row, names[0], problem, advice)
    return times


def _read_times(
    table: Table, names: Sequence[str], format: str | None, trained: Columns | None
) -> Times:
    first = names[0]
    column = table.frame[names[0]]
    if column.dtype.kind == "M":
        times = _of_datetimes(column)
    elif format:
        times = _parse_with_format(table, names, format)
        is_unfit = trained and (times.instants == NO_TIME).all()  # it was meant for training's file
        return _read_times(table, names, None, trained) if is_unfit else times
    elif table.kind(first) != "number":
        times = _parse_text(table, first, trained)
    elif (encoded := _encoded_dates(table, first)) is not None:
        times = Times(encoded)
    elif len(names) > 1:
        return _of_parts(table, names)
    else:
        return Times.of_numbers(table.numbers(first))
    for name, unit in zip(names[1:], (3600 * SECOND, 60 * SECOND, SECOND), strict=False):
        later = table.numbers(name) * unit if table.kind(name) == "number" else _clocks(table, name)
        times = times.later_by(later)
    return times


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
        columns.append(pd.Series(np.array([*map(word_for, distinct), ""], object)[codes]))
    joined = reduce(lambda first, second: first + " " + second, columns)
    try:
        parsed = pd.to_datetime(joined, format=format, errors="coerce", utc="%z" in format)
    except (ValueError, re.error) as error:
        message = f"data `time_format` is not a format: {error}"
        raise DataError(
            message, help=f"{_FORMAT_ADVICE} `%d/%m/%Y`", key="data.time_format"
        ) from error
    if parsed.isna().all() and len(names) > 1:  # the format is the date column's alone
        return _parse_with_format(table, names[:1], format).later_by(_clocks(table, names[1]))
    return _of_datetimes(parsed)


def _encoded_dates(table: Table, name: str) -> Array | None:
    """Read dates that are written as numbers: 20240131, 202401, 01.2024, Unix time, or a
    spreadsheet's day count. Other columns give None."""
    if table.kind(name) != "number" or not np.isfinite(values := table.numbers(name)).any():
        return None
    low = np.nanmin(values)
    high = np.nanmax(values)
    known = np.nan_to_num(values, nan=0)
    ticks = None
    for digits, pattern in ((6, "%Y%m"), (8, "%Y%m%d"), (10, "%Y%m%d%H"), (12, "%Y%m%d%H%M")):
        if 1600 <= low / 10 ** (digits - 4) <= high / 10 ** (digits - 4) < 2200:
            parsed = pd.to_datetime(
                known.astype(np.int64).astype(str), format=pattern, errors="coerce"
            )
            if (parsed.isna() == np.isnan(values)).all():
                ticks = parsed.to_numpy("datetime64[us]").view(np.int64)
    whole = np.floor(known)
    for year, month in ((whole, (known - whole) * 100), ((known - whole) * 10_000, whole)):
        months = ((np.rint(year) - 1970) * 12 + np.rint(month) - 1).astype(np.int64)
        is_exact = np.abs(year - np.rint(year)) + np.abs(month - np.rint(month)) < 1e-6
        fits = is_exact & (np.abs(year - 1900) < 300) & (np.abs(month - 6.5) < 6)
        if ticks is None and (fits == ~np.isnan(values)).all() and np.ptp(month[fits]) > 0:
            ticks = months.view("datetime64[M]").astype("datetime64[us]").view(np.int64)
    for unit in (SECOND, 1000, 1, 1e-3):
        if ticks is None and _is_named_time(name) and 1e14 < low * unit <= high * unit < 4.2e15:
            ticks = np.rint(known * unit).astype(np.int64)
    # Elapsed seconds may lie in the same range, but not in 24ths.
    is_days = re.search("dat|day|week|month|period", name, re.I) or (known * 1000 % 1 > 0.01).any()
    if ticks is None and is_days and 20_000 < low <= high < 80_000:
        ticks = np.rint((known - _EXCEL_EPOCH) * 86400).astype(np.int64) * SECOND
    return None if ticks is None else np.where(np.isnan(values), NO_TIME, ticks)


def _of_parts(table: Table, names: Sequence[str]) -> Times:
    parts = dict(zip(PARTS, map(table.numbers, names), strict=False))
    letter = folded(names[1])[:1]
    if table.kind(names[1]) == "word" or letter in ("q", "w", "p"):  # such as `Jan`, or `Q1`
        words = table.words(names[1])
        years = np.nan_to_num(parts["year"]).astype(np.int64)
        if letter not in ("q", "w"):
            letter = _period_letter(len(words.names))
        periods = [letter + word if word.isdigit() else word for word in words.names] + [""]
        pairs, codes = np.unique(np.stack([years, words.codes], 1), axis=0, return_inverse=True)
        days = [
            stamps.day_number(f"{year} {periods[code]}", "ymd") for year, code in pairs.tolist()
        ]
        starts = _of_days(np.array(days, np.float64)[codes.ravel()])
        if len(names) == 2:
            return starts
        months = starts.instants.view("datetime64[us]").astype("datetime64[M]").view(np.int64)
        parts["month"] = np.where(starts.instants == NO_TIME, np.nan, months % 12 + 1)
    dates = pd.DataFrame(
        {"day": 1} | {part: parts.pop(part) for part in PARTS[:3] if part in parts}
    )
    times = _of_datetimes(pd.to_datetime(dates, errors="coerce"))
    for values, unit in zip(parts.values(), (3600 * SECOND, 60 * SECOND, SECOND), strict=False):
        times = times.later_by(values * unit)
    return times


def _period_letter(periods_in_year: int) -> str:
    if periods_in_year <= 4:
        return "q"
    return "m" if periods_in_year <= 12 else "w"


def _of_days(days: Array) -> Times:
    return Times(np.zeros(len(days), np.int64)).later_by(days * DAY)


def _clocks(table: Table, name: str) -> Array:
    codes, distinct = table.distinct(name)
    clocks = [stamps.split(str(text))[1] or str(text) for text in distinct]
    parsed = [clock and (stamps.microseconds(clock) or [None])[0] for clock in clocks]
    values: Array = np.array([np.nan if p in ("", None) else p for p in (*parsed, None)])[codes]
    return values


def _parse_text(table: Table, name: str, trained: Columns | None) -> Times:
    column = table.frame[name]
    if table.kind(name) == "clock":
        clocks = _clocks(table, name)
        midnights = np.cumsum(np.diff(clocks, prepend=clocks[0]) < -DAY / 2)
        return Times.of_numbers((clocks + midnights * DAY) / SECOND)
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
    readings = {}
    for order in get_args(stamps.Order):
        numbers = np.array([stamps.day_number(text, order) for text in day_texts], np.float64)
        readings[order] = _of_days(numbers[day_codes[codes]]).later_by(since_midnight)
    order = _choose_order(table, name, readings, trained)
    wall = readings[order]
    if np.isnan(offsets).all():
        return Times(wall.instants, order=order)
    offsets = np.nan_to_num(offsets)
    return Times(wall.later_by(-offsets).instants, offsets.astype(np.int64), order=order)


def _choose_order(
    table: Table, name: str, readings: dict[stamps.Order, Times], trained: Columns | None
) -> stamps.Order:
    failures = {order: (times.instants == NO_TIME).sum() for order, times in readings.items()}
    ticks = {order: times.instants[times.instants != NO_TIME] for order, times in readings.items()}
    orders = [order for order in readings if failures[order] == min(failures.values())]
    if trained and trained.date_order in orders:
        return trained.date_order
    if not len(ticks[orders[0]]):
        return orders[0]
    if trained:
        in_rhythm = [order for order in orders if Times(ticks[order]).rhythm == trained.rhythm]
        if len(in_rhythm) == 1:
            return in_rhythm[0]
    # Days taken for years would scatter the rows over decades.
    if "ymd" in orders and all(
        np.ptp(ticks["ymd"]) < np.ptp(ticks[o]) for o in orders if o != "ymd"
    ):
        return "ymd"
    orders = [order for order in orders if order != "ymd"]
    if len(orders) == 1 or np.array_equal(ticks["dmy"], ticks["mdy"]):
        return orders[0]
    row = int(np.argmax(readings["dmy"].instants != readings["mdy"].instants))
    example = table.written(row, name)
    mark = next((character for character in example if not character.isdigit()), "/")
    year = "%Y" if re.search(r"\d{4}", example) else "%y"
    clock = {0: "", 1: " %H:%M"}.get(example.count(":"), " %H:%M:%S")
    formats = [f"`%{a}{mark}%{b}{mark}{year}{clock}`" for a, b in ("dm", "md")]
    if mark == ".":  # no country writes the month first with dots
        return "dmy"
    ranks = [np.argsort(ticks[order], kind="stable") for order in orders]
    if not np.array_equal(ranks[0], ranks[1]):
        problem = f"holds `{example}`, and the rows' order depends on whether the day comes first"
        raise table.fault(row, name, problem, f"{_FORMAT_ADVICE} {' or '.join(formats)}")
    # The right reading has the fewer breaks in its rhythm.
    breaks = {order: Times(np.unique(ticks[order])).skips() for order in orders}
    order = min(orders, key=lambda order: (breaks[order], np.ptp(ticks[order])))
    message = f"read `{example}` in `{name}` with the {'day' if order == 'dmy' else 'month'} first"
    other_format = formats[1] if order == "dmy" else formats[0]
    advice = f"if that is wrong, {_FORMAT_ADVICE} {other_format}"
    is_sure = breaks["dmy"] != breaks["mdy"]
    table.notes.append(note(message) if is_sure else warning("data.time", message, advice))
    return order
