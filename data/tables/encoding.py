"""Rows as the numbers that a network sees, and as its targets."""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass

import numpy as np

from trainnet.common.errors import DataError, warning
from trainnet.common.wording import counted, listing
from trainnet.data import labels
from trainnet.data.columns import Columns, Input
from trainnet.data.raw_data import Array, require_fit
from trainnet.data.series import calendar
from trainnet.data.tables import choosing, dates
from trainnet.data.tables.cells import is_blank
from trainnet.data.tables.rows import Rows, read_rows
from trainnet.data.tables.table import Table
from trainnet.data.targets import are_yes_or_no, ones_for_yes
from trainnet.netcfg.fields import folded
from trainnet.netcfg.sections.data import ColumnsSpec

_BLOCK_ROWS = 8192
_PRECISE_OFFSET = 1000  # beyond this many times its spread, float32 blurs a column


@dataclass(frozen=True)
class Reading:
    """A reading says what a table is read for. `columns` is None while a model is still to be
    trained."""

    spec: ColumnsSpec  # with its defaults filled in
    columns: Columns | None
    for_classes: bool
    needs_targets: bool
    memory: int
    means: Sequence[float] = ()  # of training's inputs, when they are to fill a sample's gaps
    group: str | None = None  # the column to split by, when the table is to be split

    @property
    def targets(self) -> tuple[str, ...]:
        return self.spec.target or ()

    @property
    def seen(self) -> tuple[str, ...]:
        """Return the columns that reach the network."""
        return tuple(dict.fromkeys([*self.features, *getattr(self.spec, "known", ())]))

    @property
    def features(self) -> tuple[str, ...]:
        """Return the columns whose present values reach the network."""
        return tuple(
            dict.fromkeys([*(self.spec.features or ()), *getattr(self.spec, "static", ())])
        )

    @property
    def ids(self) -> tuple[str, ...]:
        return getattr(self.spec, "id", None) or ()

    @property
    def keys(self) -> tuple[str, ...]:
        """Return the columns that put rows in order."""
        return (*(getattr(self.spec, "time", None) or ()), *self.ids)


def rows_of(table: Table, reading: Reading, keys_optional: bool = False) -> Rows:
    """Return the table's rows in order of series and time, with their gaps still in them."""
    spec = reading.spec
    columns = reading.columns
    names = list(
        dict.fromkeys([*reading.seen, *(reading.targets if reading.needs_targets else ())])
    )
    time = getattr(spec, "time", None) or ()
    if keys_optional and not all(map(table.match, time)):
        time = ()
    spelled = _spellings(table, reading, [*names, *time, *reading.ids])
    as_words = {name: _is_words(table, spelled[name], name, reading) for name in names}
    known = list(spec.classes or ())
    if columns:
        known += [item.part for item in columns.inputs if item.kind == "word"]
    times = None
    if time:
        parts = [spelled[name] for name in time]
        times = dates.read_times(table, parts, spec.time_format, columns)
        dates.check_times(table, parts, times, spec.time_format, spec.missing == "error")
    rows = read_rows(table, spelled, as_words, reading.ids, times, known)
    for name in reading.targets:
        if name in rows.words:
            _warn_of_lost_class(rows, name)
    if (
        columns
        and rows.times is not None
        and spec.is_series
        and not getattr(spec, "resample", None)
    ):
        dates.check_step(table, rows.times, columns)
    return rows


def _warn_of_lost_class(rows: Rows, target: str) -> None:
    """Warn of a word such as `NULL` among the classes, which is read as a gap but may be one."""
    table = rows.table
    name = rows.spelled[target]
    codes, cells = table.distinct(name)
    gaps = codes[rows.source[rows.lacks([target])]]
    for code, count in zip(*np.unique(gaps[gaps >= 0], return_counts=True), strict=True):
        word = str(cells[code])
        if is_blank(word) and re.search("[A-Za-z]", word) and not table.is_listed(word):
            message = f"`{word}` in `{name}` is read as a gap and not as a class"
            advice = (
                f'if it is a class, list all the classes in `data.classes`, with "{word}" in '
                "quotes; if not, list it in `data.missing_values`"
            )
            message += f", in {counted(int(count), 'row')}"
            table.notes.append(warning("data.missing", message, advice))


def _spellings(table: Table, reading: Reading, names: list[str]) -> dict[str, str]:
    columns = reading.columns
    # Without a header, columns have only their places, and those move when the target is left out.
    is_by_position = columns and not table.has_header and not columns.has_header
    if is_by_position and len(table.names) == len(names) and all(map(str.isdigit, names)):
        return dict(zip(sorted(names, key=int), table.names, strict=True))
    return {name: table.find(name, None) for name in names}


def _is_words(table: Table, spelled: str, name: str, reading: Reading) -> bool:
    kind = table.kind(spelled)
    is_target = name in reading.targets
    if reading.columns:
        is_word = any(i.kind == "word" and i.column == name for i in reading.columns.inputs)
        is_label = is_target and kind == "word" and are_yes_or_no(table.words(spelled).names)
        return is_word or is_label or (is_target and reading.for_classes)
    if kind in ("date", "clock"):
        key = "data.target" if is_target else "data.features"
        advice = "`data.time` orders a series by it, and `data.calendar` makes features of it"
        if kind == "clock" and is_target:
            advice = "write each duration as a number, such as its minutes"
        raise DataError(f"the column `{name}` holds times, not amounts", help=advice, key=key)
    if is_target and reading.for_classes and kind == "number":
        values = table.numbers(spelled)
        values = values[~np.isnan(values)]
        return labels.are_whole(values) or len(np.unique(values)) <= max(
            labels.FEW, len(values) / 5
        )
    return kind == "word"


def _inputs_of(rows: Rows, reading: Reading) -> tuple[Input, ...]:
    """List the inputs: the features and the calendar, then the known columns and the calendar of a
    later row."""

    def of(names: Collection[str], is_later: bool) -> list[Input]:
        found = []
        for name in names:
            words = sorted(rows.words.get(name, ()), key=str.casefold)
            if len(words) > choosing.MAX_LISTED_WORDS:
                message = f"`{name}` has {len(words):,} different texts"
                limit = f", and the limit for a feature is {choosing.MAX_LISTED_WORDS:,}"
                raise DataError(message + limit, help="leave it out", key="data.features")
            found += [Input(name, "word", word, is_later) for word in words]
            if not words:
                found.append(Input(name, is_later=is_later))
        cycles = getattr(reading.spec, "calendar", ())
        found += [Input(str(c), "calendar", p, is_later) for c in cycles for p in ("sin", "cos")]
        if region := getattr(reading.spec, "holidays", None):
            found.append(Input("holidays", "holiday", region, is_later))
        return found

    return (*of(reading.features, False), *of(getattr(reading.spec, "known", ()), True))


def encoded(rows: Rows, columns: Columns, memory: int, later: int = 0) -> Array:
    """Return the inputs as [rows, inputs]. No window reaches the last rows' later inputs, so those
    may hold anything."""
    inputs = columns.inputs
    dtype = np.dtype(columns.dtype)
    advice = "use fewer rows, or leave text columns out of `data.features`"
    require_fit(rows.table.origin, len(rows) * len(inputs) * dtype.itemsize, memory, advice)
    x = np.zeros((len(rows), len(inputs)), dtype)
    cycles = {}
    codes = _word_codes(rows, inputs)
    sources = []
    for item in inputs:
        if item.kind == "calendar":
            assert rows.times is not None
            if item.column not in cycles:
                cycles[item.column] = calendar.on_circle(rows.times, item.column, columns.rhythm)
            column = cycles[item.column][:, int(item.part == "cos")]
        elif item.kind == "holiday":
            assert rows.times is not None
            column = calendar.holiday_counts(rows.times, item.part, columns.rhythm)
        elif item.kind == "word":
            column = np.isin(rows.values[item.column], codes[item.column, item.part])
        else:
            column = rows.values[item.column]
        shift = min(later, len(rows) - 1) if item.is_later else 0
        sources.append(column[shift:])
    for start in range(0, len(rows), _BLOCK_ROWS):  # a block stays in the cache while it fills
        for place, column in enumerate(sources):
            part = column[start : start + _BLOCK_ROWS]
            x[start : start + len(part), place] = part
    return x


def _has_large_offset(values: Array) -> bool:
    low = np.fmin.reduce(values)
    high = np.fmax.reduce(values)
    return bool(abs(low) > _PRECISE_OFFSET * (high - low) > 0)


def _word_codes(rows: Rows, inputs: tuple[Input, ...]) -> dict[tuple[str, str], list[int]]:
    """Map each column and word of the inputs to the codes that stand for it in these rows."""
    codes: dict[tuple[str, str], list[int]] = {}
    known: dict[str, list[str]] = {}
    for item in inputs:
        if item.kind == "word" and (item.column, item.part) not in codes:
            codes[item.column, item.part] = []
            known.setdefault(item.column, []).append(item.part)
    for column, words in known.items():
        places = labels.positions(rows.words[column], words)
        unknown = list[str]()
        for code, place in enumerate(places):
            if place >= 0:
                codes[column, words[place]].append(code)
            elif len(unknown) < 5 and (rows.values[column] == code).any():
                unknown.append(rows.words[column][code])
        if unknown:
            message = f"training never saw {listing(unknown)} in `{column}`"
            rows.table.notes.append(warning("data", message, "it counts as none of the known"))
    return codes


def targets_of(rows: Rows, names: tuple[str, ...]) -> tuple[Array, Array | None]:
    """Return the amounts or labels as [rows, targets], and a mask of those that were filled in."""
    words = [name for name in names if name in rows.words]
    targets = np.stack([rows.values[name] for name in names], axis=1)
    if words and len(names) == 1:
        labels.require_short(rows.table.origin, rows.words[words[0]])
        targets = labels.as_array(rows.words[words[0]])[targets.astype(np.intp)]
    else:
        for name in words:
            if not are_yes_or_no(rows.words[name]):
                message = f"the target `{name}` holds classes, so it cannot be one of several"
                raise DataError(message, help="train a model for each", key="data.target")
            codes = rows.values[name].astype(np.intp)
            targets[:, names.index(name)] = ones_for_yes(rows.words[name])[codes]
    marks = [rows.filled.get(name, np.zeros(len(rows), bool)) for name in names]
    return targets, np.stack(marks, axis=1) if any(map(np.any, marks)) else None


def columns_of(rows: Rows, reading: Reading) -> Columns:
    """Return every choice that the rows decide, unless a trained model has made them already."""
    if reading.columns:
        return reading.columns
    times = rows.longest_times
    inputs = _inputs_of(rows, reading)
    amounts = [rows.values[item.column] for item in inputs if item.kind == "number"]
    units = {
        folded(name): rows.table.unit(rows.spelled[name])
        for name in rows.values
        if name not in rows.words
    }
    return Columns(
        inputs=inputs,
        targets=reading.targets,
        has_header=rows.table.has_header,
        time_forms=() if times is None else times.forms,
        rhythm=(0, 0) if times is None else times.rhythm,
        weekdays=() if times is None else times.weekdays,
        decimal=rows.table.likely_decimal,
        separator=rows.table.separator,
        units=tuple((name, unit) for name, unit in units.items() if unit),
        dtype="float64" if any(map(_has_large_offset, amounts)) else "float32",
        rules=2,
    )
