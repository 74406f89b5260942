"""Rows as the numbers that a network sees, and as its targets."""

from collections.abc import Collection

import numpy as np

from trainnet.common.errors import DataError, warning
from trainnet.common.wording import listing
from trainnet.data import labels
from trainnet.data.columns import Columns, Input
from trainnet.data.raw_data import Array, require_fit
from trainnet.data.series import calendar
from trainnet.data.tables import choosing
from trainnet.data.tables.reading import Reading
from trainnet.data.tables.rows import Rows
from trainnet.data.targets import are_yes_or_no, ones_for_yes
from trainnet.netcfg.fields import folded

_BLOCK_ROWS = 8192
_PRECISE_OFFSET = 1000  # beyond this many times its spread, float32 blurs a column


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

    return (*of(reading.features, False), *of(reading.known, True))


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
        unknown: list[str] = []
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
    """Return the amounts or labels as [rows, targets], and a mask of those that were filled in.

    Without `names`, every target is 0.
    """
    if not names:
        return np.zeros((len(rows), 1)), None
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
