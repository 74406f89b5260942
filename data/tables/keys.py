"""Finds a table's keys: the columns of its time, and those that name its series.

A column's name or range only makes it a guess. The proof is in the values: a time, with the id,
must order the rows and tell them apart.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import combinations, islice

import numpy as np
import pandas as pd

from trainnet.common.errors import note
from trainnet.data.raw_data import Array, distinct
from trainnet.data.tables import dates, time_forms
from trainnet.data.tables.table import Table
from trainnet.data.times import DAY, WEEK, Times
from trainnet.netcfg.fields import folded

Names = tuple[str, ...]

_TIME = re.compile(
    r"(time|datetime|datum|epoch|unix|period|ds|ts|t|step|timestep|frame|year|week|day|month)"
    r"(ms|s|sec|utc)?|.*(date|timestamp|yyyymm|yearmonth)"
)
_ID = re.compile(
    r".*id|seq(uence)?|series|sample|recording|trial|run|case|instance|unit|group|subject|user"
    r"|participant|patient|session|gesture|device|sensor|station|store|shop|item|product|sku"
)
_MOST_COLUMNS = 50  # that are tried as keys
_MOST_IDS = 10  # that are tried in pairs and triples


@dataclass(frozen=True, eq=False)
class Keys:
    time: Names = ()
    id: Names = ()
    times: Times | None = None
    is_proved: bool = False  # else the times are dates that do not tell the rows apart
    is_series: bool = False  # they are proved, and steady or in the file's order


def is_named_time(name: str) -> bool:
    return bool(_TIME.fullmatch(folded(re.sub(r"[\[(].*", "", name))))


def is_named_id(name: str) -> bool:
    return bool(_ID.fullmatch(folded(name)))


def find_keys(
    table: Table,
    targets: Names,
    time: Names | None = None,
    id: Names | None = None,
    format: str | None = None,
    taken: Sequence[str] = (),
) -> Keys:
    """Return the keys, of which `time` and `id` are looked for where they are None. `taken` are
    columns that have another use. If no time is proved, the finest dates stand in."""
    free = [name for name in table.names if name not in (*targets, *taken, *(id or ()))]
    free = free[:_MOST_COLUMNS] + [name for name in free[_MOST_COLUMNS:] if is_named_time(name)]
    search = _Search(table, free, targets, format)
    if time is None:
        guesses = search.guesses()
    else:
        guesses = iter([(time, dates.read_times(table, time, format), "date")] if time else [])
    found = {}
    for names, times, likeness in guesses:
        ids = search.id_for(names, times) if id is None else id
        steps = _Steps(times, table.groups(ids))
        is_steady = steps.steadiness > 0.6
        is_ordered = is_steady or (likeness != "number" and steps.is_one_way)
        are_apart = steps.repeats <= len(table) / 4 and times.is_lost.mean() < 0.5
        is_proved = are_apart and (is_ordered or likeness == "date")
        keys = Keys(names, ids, times, is_proved, is_proved and is_ordered)
        if keys.is_proved and is_steady:
            return keys
        if keys.is_proved or likeness == "date":
            found[keys] = (not is_proved, 0 if is_proved else steps.repeats)
    return min(found, key=found.__getitem__, default=Keys(id=id or ()))


class _Steps:
    """The steps from each time to the next within a series."""

    def __init__(self, times: Times, series: Array) -> None:
        self.instants = times.instants[~times.is_lost]
        self.series = series[~times.is_lost]
        self.sizes, self.owners = self._in_order(np.lexsort((self.instants, self.series)))
        self.repeats = int((self.sizes == 0).sum())

    def _in_order(self, rows: Array) -> tuple[Array, Array]:
        is_inside = np.diff(self.series[rows]) == 0
        return np.diff(self.instants[rows])[is_inside], self.series[rows][1:][is_inside]

    @property
    def is_usual(self) -> Array:
        """Mark the steps that lie near their series' median. Months differ by a tenth."""
        usual = pd.Series(self.sizes).groupby(self.owners).transform("median").to_numpy()
        return np.asarray(np.abs(self.sizes - usual) < 0.12 * usual)

    @property
    def steadiness(self) -> float:
        return float(self.is_usual.sum() / max(len(self.sizes), 1))

    @property
    def is_one_way(self) -> bool:
        """Tell whether the file lists each series forwards or backwards, as it does no duration."""
        moves = self._in_order(np.argsort(self.series, kind="stable"))[0]
        moves = moves[moves != 0]
        return len(moves) > 3 and min((moves > 0).sum(), (moves < 0).sum()) <= len(moves) // 25


@dataclass(frozen=True)
class _Search:
    table: Table
    free: list[str]  # the columns that may be keys
    targets: Names
    format: str | None

    def guesses(self) -> Iterator[tuple[Names, Times, str]]:
        """Yield the columns that may be the time, the likeliest first, each with its times and
        what it looks like: a `date`, a `counter` by its name, or any `number`."""
        table = self.table
        numbers = [name for name in self.free if table.kind(name) == "number"]
        named = [name for name in self.free if is_named_time(name)]
        dated = [name for name in self.free if table.kind(name) == "date"]
        encoded = [name for name in numbers if dates.whole_form(table, name)]
        years = [name for name in numbers if _are_years(table.numbers(name))]
        for name in (*dated, *(name for name in encoded if name in named)):
            yield *self._completed(name), "date"
        for name in years:
            names, times = self._completed(name)
            if len(names) > 1 and not self.format:
                yield names, times, "date" if dates.units_named(name) else "number"
        for name in named:
            if table.kind(name) == "word" and _are_stamps(table.words(name).names, len(table)):
                yield (name,), dates.read_times(table, [name], self.format), "date"
        clocks = [name for name in self.free if table.kind(name) == "clock"]
        for name in (*clocks, *(name for name in named if name in numbers)):
            yield (name,), dates.read_times(table, [name], None), "counter"
        for name in encoded:
            yield *self._completed(name), "number"
        for name in years:
            yield (name,), dates.read_times(table, [name], None), "number"

    def _completed(self, name: str) -> tuple[Names, Times]:
        """Return a column with those that refine it best, and their times."""
        table = self.table
        if not self.format:
            times, unit = dates.first_part(table, name, has_more=True)
        elif (times := dates.read_times(table, [name], self.format)).is_lost.all():
            # The format may cover the time of day too.
            clocks = (
                n for n in self.free if table.kind(n) == "clock" or "hour" in dates.units_named(n)
            )
            names = (name, *islice(clocks, 1))
            return names, dates.read_times(table, names, self.format)
        else:
            unit = "day"
        return max(self._chains((name,), times, unit), key=lambda chain: _moments(chain[1]))

    def _chains(self, names: Names, times: Times, unit: str) -> Iterator[tuple[Names, Times]]:
        yield names, times
        moments = _moments(times)
        if moments == len(times) or unit not in ("year", "month", "day", "hour", "minute"):
            return
        if unit == "day" and len(distinct(times.wall[~times.is_lost] % DAY)) > 2:
            return  # it has times of day already
        for name in self.free:
            if name in names or is_named_id(name) or self.table.kind(name) == "date":
                continue
            finer, finer_unit = dates.refined(self.table, times, unit, name)
            is_finer = finer.is_lost.mean() < 0.5 and _moments(finer) > moments
            if is_finer and self._is_part(name, times, finer, finer_unit):
                yield from self._chains((*names, name), finer, finer_unit)

    def _is_part(self, name: str, times: Times, finer: Times, unit: str) -> bool:
        """Tell whether a column that is in range is a part of the time, and no id or amount."""
        if self.table.kind(name) == "clock" or unit in dates.units_named(name):
            return True
        values = self.table.distinct(name)[1]
        if len(values) > len(times) / 2:
            return False
        if re.search("time|hour|hhmm|period|interval|slot", name, re.I):
            return True
        is_known = ~finer.is_lost
        starts = np.where(times.is_lost, np.nan, times.instants)
        breaks = time_forms.breaks(starts, np.where(is_known, finer.instants, np.nan))
        if len(values) < 4 or breaks >= (_moments(times) - 1) / 4:
            return False
        # It fills each day or year, as 24 hours do. So would 24 shops, but their levels jump.
        is_part = not self._levels_jump(dates.counts_in(self.table, name))
        use, key = ("a part of the time", "id") if is_part else ("no part of the time", "time")
        advice = f"if that is wrong, name it in `data.{key}`"
        self.table.notes.append(note(f"took `{name}` for {use}", advice))
        return is_part

    def _levels_jump(self, codes: Array) -> bool:
        """Tell whether the target's mean jumps from one code to the next, by most of its range and
        by far more than it varies for one code."""
        amounts = (n for n in (*self.targets, *self.free[::-1]) if self.table.kind(n) == "number")
        name = next(amounts, None)
        if name is None:
            return False
        groups = pd.Series(self.table.numbers(name)).groupby(codes)
        means = groups.mean().to_numpy()
        jump = np.abs(means - np.roll(means, 1)).max()
        return bool(jump > 0.6 * np.ptp(means) and jump > 3 * groups.std().median())

    def id_for(self, time: Names, times: Times) -> Names:
        """Return the columns that split the rows into unbroken series, if any do."""
        names = [name for name in self.free if name not in time and may_be_id(self.table, name)]
        whole = _Steps(times, np.zeros(len(times), np.int64))
        is_shared = whole.repeats > max(len(times) / 50, 3)
        ids = self._id_of_shared_times(names, times, whole.repeats) if is_shared else ()
        return ids or self._id_of_own_clocks(names, times, whole)

    def _id_of_shared_times(self, names: list[str], times: Times, repeats: int) -> Names:
        """Return the fewest columns that tell apart the rows of each time."""
        table = self.table
        moments = np.unique(times.instants, return_inverse=True)[1]
        some = np.flatnonzero(moments % (len(table) // 20_000 + 1) == 0)  # for a quick first test
        labels = [name for name in names if is_named_id(name) or table.kind(name) == "word"]
        names = [*labels, *(name for name in names if name not in labels)]
        found: dict[Names, tuple[int, int]] = {}
        for size in (1, 2, 3):
            for ids in combinations(names if size == 1 else names[:_MOST_IDS], size):
                codes = [moments[some], *(table.distinct(name)[0][some] for name in ids)]
                if pd.DataFrame(np.transpose(codes)).duplicated().mean() > 0.05:
                    continue
                series = table.groups(ids)
                steps = _Steps(Times(np.where(times.is_lost, times.instants, moments)), series)
                count = int(series.max()) + 1
                # Amounts tell rows apart too, but by chance, and so not at successive times.
                is_long = len(table) > 5 * count or all(map(is_named_id, ids))
                is_unbroken = (steps.sizes == 1).sum() > 0.8 * (len(table) - count / 2)
                is_series = is_long and (is_unbroken or set(ids) <= set(labels))
                if is_series and steps.repeats <= min(repeats / 10, len(table) / 50):
                    found[ids] = steps.repeats, int((steps.sizes != 1).sum()) + count
            if any(left == 0 for left, _ in found.values()):
                break
        best = min(found, key=lambda ids: sum(found[ids]), default=())
        return tuple(name for name in table.names if name in best)

    def _id_of_own_clocks(self, names: list[str], times: Times, whole: _Steps) -> Names:
        """Return a column of series that take turns, each at times of its own."""
        is_even = whole.sizes[whole.is_usual].sum() > 0.7 * whole.sizes.sum()
        order = np.argsort(times.instants, kind="stable")
        for name in names:
            if not is_named_id(name) and (is_even or self.table.kind(name) != "word"):
                continue  # weekdays take turns too
            codes = self.table.distinct(name)[0]
            steps = _Steps(times, codes)
            is_label = is_named_id(name) or np.median(steps.sizes) < WEEK
            is_long = len(steps.sizes) > 0.8 * len(codes)
            takes_turns = is_long and (np.diff(codes[order]) != 0).mean() > 0.2
            is_series = steps.steadiness > 0.7 or (not is_even and self._levels_jump(codes))
            if is_label and takes_turns and is_series and steps.repeats <= len(codes) / 50:
                return (name,)
        return ()


def may_be_id(table: Table, name: str) -> bool:
    """Tell whether a column holds words or whole numbers that repeat, and names no time."""
    kind = table.kind(name)
    if kind in ("date", "clock") or dates.units_named(name):
        return False
    if kind == "number" and not is_named_id(name) and (table.numbers(name)[:200] % 1 > 0).any():
        return False
    return 2 <= len(table.distinct(name)[1]) <= len(table) / 2


def _moments(times: Times) -> int:
    return len(distinct(times.instants[~times.is_lost]))


def _are_years(values: Array) -> bool:
    known = values[~np.isnan(values)]
    return bool(len(known)) and 1600 <= known.min() <= known.max() < 2200 and not (known % 1).any()


def _are_stamps(words: Sequence[str], rows: int) -> bool:
    """Tell whether text may be times in a spelling of its own, which `time_format` can give."""
    return len(words) > rows / 2 and all(len(re.findall("[0-9]+", w)) > 1 for w in words[:20])
