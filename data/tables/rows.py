"""The cells that a model reads, in the order of series and time, and the handling of their gaps."""

import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
import pandas as pd

from trainnet.common.errors import DataError, note, warning
from trainnet.common.wording import counted, listing
from trainnet.data import gaps
from trainnet.data.raw_data import Array
from trainnet.data.tables.table import Table, Words
from trainnet.data.times import DAY, HOUR, Times


@dataclass(frozen=True, kw_only=True)
class Rows:
    table: Table
    spelled: Mapping[str, str]  # the config's names -> the table's
    source: Array  # each row's number in the table
    values: dict[str, Array]  # float64, NaN at a gap; for words, a position in `words`
    words: dict[str, tuple[str, ...]]
    series: Array  # rising; all 0 without an `id`
    ids: Mapping[str, Array]  # each id column, and its word for each series
    names: tuple[str, ...]  # of the series
    keys: tuple[str, ...]  # the columns of the time and the id
    times: Times | None = None
    is_lost: Array  # the row has no time or no id
    follows_gap: Array  # rows before it were dropped
    filled: dict[str, Array] = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.source)

    def __getitem__(self, rows: Array) -> "Rows":
        """Select rows by a mask or by row numbers."""
        if rows.dtype == bool and rows.all():
            return self
        return replace(
            self,
            source=self.source[rows],
            values={name: column[rows] for name, column in self.values.items()},
            series=self.series[rows],
            times=None if self.times is None else self.times[rows],
            is_lost=self.is_lost[rows],
            follows_gap=self.follows_gap[rows],
            filled={name: marks[rows] for name, marks in self.filled.items()},
        )

    def joined(self, later: "Rows") -> "Rows":
        """Join two sets of rows whose gaps are not yet handled, keeping each series' rows
        together."""
        assert self.times is not None
        assert later.times is not None
        both = replace(
            self,
            source=np.append(self.source, later.source),
            values={k: np.append(column, later.values[k]) for k, column in self.values.items()},
            series=np.append(self.series, later.series),
            times=self.times.joined(later.times),
            is_lost=np.append(self.is_lost, later.is_lost),
            follows_gap=np.append(self.follows_gap, later.follows_gap),
        )
        return both[np.argsort(both.series, kind="stable")]

    @property
    def begins_series(self) -> Array:
        return np.append(True, self.series[1:] != self.series[:-1])[: len(self)]

    @property
    def extents(self) -> tuple[Array, Array]:
        """Return each series' first row, and its number of rows."""
        starts = np.flatnonzero(self.begins_series)
        return starts, np.diff(starts, append=len(self))

    @property
    def last_rows(self) -> Array:
        """Return the last row of each series."""
        starts, sizes = self.extents
        return np.asarray(starts + sizes - 1)

    @property
    def longest_times(self) -> Times | None:
        """Return the times of the longest series."""
        starts, sizes = self.extents
        start = starts[sizes.argmax()]
        return None if self.times is None else self.times[start : start + sizes.max()]

    def over_series(self, values: Array) -> Array:
        """Give each row the largest of its series' `values`, ignoring NaN."""
        starts, sizes = self.extents
        return np.repeat(np.fmax.reduceat(values, starts), sizes)

    @cached_property
    def with_gaps(self) -> list[str]:
        return [name for name, column in self.values.items() if np.isnan(column.min(initial=0))]

    def is_misread(self, names: Collection[str]) -> Array:
        """Return a mask of the rows whose gap in one of these columns is in fact written."""
        table = self.table
        masks = [table.unread(self.spelled[name]) for name in names if name not in self.words]
        overlong = np.zeros(len(table), bool) if table.overlong is None else table.overlong
        return np.asarray(np.logical_or.reduce([overlong, *masks])[self.source])

    def lacks(self, names: Collection[str] | None = None) -> Array:
        """Return a mask of the rows with a gap in any of these columns, or in any at all."""
        found = np.zeros(len(self), bool)
        for name in self.with_gaps:
            if names is None or name in names:
                found |= np.isnan(self.values[name])
        return found


def read_rows(
    table: Table,
    spelled: Mapping[str, str],
    names: Sequence[str],
    words: Mapping[str, Words],
    ids: Sequence[str],
    time: Sequence[str],
    times: Times | None,
) -> Rows:
    """Read the columns `names`. Those that are not among the `words` are numbers."""
    values = {}
    for name in names:
        if name in words:
            values[name] = np.where(words[name].codes < 0, np.nan, words[name].codes)
        else:
            values[name] = table.numbers(spelled[name])
        if table.overlong is not None:
            values[name] = np.where(table.overlong, np.nan, values[name])
    series, id_values, is_lost = _series_of(table, [spelled[name] for name in ids])
    if times is not None and (is_timeless := times.is_lost).any():
        # It stays beside its neighbour, so that dropping it breaks the series there.
        times = times[_nearest_known(is_timeless)]
        is_lost = is_lost | is_timeless
    rows = Rows(
        table=table,
        spelled=spelled,
        source=np.arange(len(table), dtype=np.int32),
        values=values,
        words={name: found.names for name, found in words.items()},
        series=series,
        ids=id_values,
        names=_series_names(list(id_values.values())),
        keys=(*time, *ids),
        times=times,
        is_lost=is_lost,
        follows_gap=np.zeros(len(table), bool),
    )
    return _sort_rows(rows)


def _nearest_known(is_lost: Array) -> Array:
    """Return for each row the last one up to it that is not lost, or else the first such."""
    return np.asarray(np.maximum(gaps.last_known(is_lost), np.argmin(is_lost)))


def _series_of(table: Table, ids: Sequence[str]) -> tuple[Array, dict[str, Array], Array]:
    """Return each row's series, each id column's word for each series, and a mask of the rows that
    lack an id. Those stay in the series of the row above."""
    series = np.zeros(len(table), np.int64)
    columns = {name: table.words(name, is_key=True) for name in ids}
    is_lost = np.full(len(table), bool(ids))
    for name, words in columns.items():  # of several columns, some may be empty
        is_lost &= words.codes < 0
        codes = np.where(words.codes < 0, len(words.names), words.codes)
        columns[name] = Words(codes, (*words.names, ""))
    if is_lost.all() or not ids:
        return series.astype(np.int32), {}, is_lost
    nearest = _nearest_known(is_lost)
    for words in columns.values():
        order = sorted(range(len(words.names)), key=lambda at: _natural_key(words.names[at]))
        ranks = np.argsort(order)[words.codes[nearest]]
        series = pd.factorize(series * len(order) + ranks, sort=True)[0]
    examples = np.empty(series.max() + 1, np.int64)
    examples[series] = nearest
    values = {name: np.array(w.names, object)[w.codes[examples]] for name, w in columns.items()}
    return series.astype(np.int32), values, is_lost


def _series_names(columns: list[Array]) -> tuple[str, ...]:
    """Join each series' ids with `/`. A `/` within an id is escaped, so that names stay unique."""
    if len(columns) == 1:
        return tuple(columns[0])
    parts = [[re.sub(r"[/\\]", r"\\\g<0>", word) for word in column] for column in columns]
    return tuple(map("/".join, zip(*parts, strict=True)))


def _natural_key(name: str) -> list[tuple[int, str]]:
    """Return a sort key under which `s2` comes before `s10`."""
    runs = re.findall("[0-9]+|[^0-9]+", name)
    return [(len(run.lstrip("0")) if run[0] in "0123456789" else -1, run) for run in runs]


def _sort_rows(rows: Rows) -> Rows:
    rows = _by_series(rows)
    if rows.times is None or _is_in_order(rows):
        return rows
    steps = np.diff(rows.times.instants)[~rows.begins_series[1:]]
    if (steps < 0).sum() > (steps > 0).sum():
        rows = _by_series(rows[np.arange(len(rows))[::-1]])
    assert rows.times is not None
    is_newest_first = _is_in_order(rows)
    how = "has its newest row first" if is_newest_first else "is not in order of time"
    rows.table.notes.append(note(f"{rows.table.origin} {how}, so it was sorted"))
    return rows if is_newest_first else rows[np.lexsort((rows.times.instants, rows.series))]


def _by_series(rows: Rows) -> Rows:
    is_mixed = (rows.series[1:] < rows.series[:-1]).any()
    return rows[np.argsort(rows.series, kind="stable")] if is_mixed else rows


def _is_in_order(rows: Rows) -> bool:
    """When the clocks go back, an hour of local times comes twice, and is in order as it is."""
    times = rows.times
    assert times is not None
    backs = np.flatnonzero((times.instants[1:] < times.instants[:-1]) & ~rows.begins_series[1:])
    if not len(backs) or not times.are_dates or times.offsets is not None:
        return not len(backs)
    arrivals = times.instants[backs + 1]
    days = np.unique(arrivals // DAY)
    is_yearly = (np.diff(days) > 300).all() and len(backs) <= len(days) * (rows.series[-1] + 1)
    is_change = (times.instants[backs] - arrivals < HOUR) & (arrivals % DAY <= 3 * HOUR)
    return bool(is_yearly and is_change.all())


def require_whole(rows: Rows, names: Collection[str] | None = None, advice: str = "") -> None:
    """Raise at the file's first gap in the keys or in these columns, which default to all."""
    is_wrong = rows.lacks(names) | rows.is_lost
    if not is_wrong.any():
        return
    at = np.flatnonzero(is_wrong)[np.argmin(rows.source[is_wrong])]
    table = rows.table
    row = int(rows.source[at])
    advice = advice or f"mend it, or {gaps.CHOICES}"
    if table.overlong is not None and table.overlong[row]:
        raise table.overlong_fault(row, advice)
    lacking = [name for name in names or rows.values if np.isnan(rows.values[name][at])]
    suspects = [rows.spelled[name] for name in (rows.keys if rows.is_lost[at] else lacking)]
    name = next((name for name in suspects if not table.written(row, name)), suspects[0])
    text = table.written(row, name)
    problem = f"has no value: `{text}`" if text else "has no value"
    if name in map(rows.spelled.get, set(lacking) - set(rows.words)) and table.unread(name)[row]:
        raise table.unread_fault(table.unread(name), name, "a number", advice)
    if (count := int(is_wrong.sum())) > 1:
        advice += f"; {count:,} rows have gaps"
    raise table.fault(row, name, problem, advice)


def report_unread(rows: Rows) -> None:
    """Warn of the text that stands among numbers, before it is handled as a gap."""
    table = rows.table
    if table.overlong is not None:
        message = str(table.overlong_fault(int(table.overlong.argmax()), ""))
        table.notes.append(warning("data.missing", message, "such rows are taken for gaps"))
    for column in (rows.spelled[name] for name in rows.with_gaps if name not in rows.words):
        if (unread := table.unread(column)).any():
            message = str(table.unread_fault(unread, column, "a number", ""))
            advice = "such text is taken for a gap; if it is one, list it in `data.missing_values`"
            table.notes.append(warning("data.missing", message, advice))


def handle_gaps(rows: Rows, policy: str, targets: Collection[str] = ()) -> Rows:
    """Refuse, drop or fill the gaps, as `policy` says. The result records which of the `targets`
    were filled."""
    if policy == "error":
        require_whole(rows)
    names = rows.with_gaps
    if not names and not rows.is_lost.any():
        return rows
    table = rows.table
    lacking = rows.lacks()
    report_unread(rows)
    if policy == "fill":
        start_of = np.repeat(*rows.extents)
        values = dict(rows.values)
        filled = {}
        for name in names:
            is_gap = np.isnan(values[name])
            latest = gaps.last_known(is_gap)
            values[name] = np.where(latest < start_of, np.nan, values[name][latest])
            if name in targets:
                filled[name] = is_gap
        rows = replace(rows, values=values, filled=filled)
    is_dropped = rows.lacks() | rows.is_lost
    if is_dropped.all():
        empty = [name for name in names if np.isnan(rows.values[name]).all()]
        column = rows.spelled[empty[0]] if empty and empty[0] not in rows.words else None
        if column and (unread := table.unread(column)).any():
            raise table.unread_fault(unread, column, "a number", "write its values as numbers")
        cause = f"`{empty[0]}` has no values" if empty else "every row has a gap"
        advice = "leave columns with many gaps out of `data.features`"
        raise DataError(f"in {table.origin}, {cause}", help=advice, file=table.origin)
    counts = {"filled": int((lacking & ~is_dropped).sum()), "dropped": int(is_dropped.sum())}
    done = " and ".join(f"{verb} {counted(n, 'row')}" for verb, n in counts.items() if n)
    where = f" in {listing(names, 5)}" if names else " in the time or the id"
    table.notes.append(note(f"{done} with gaps{where}"))
    return replace(rows, follows_gap=np.append(False, is_dropped[:-1]))[~is_dropped]
