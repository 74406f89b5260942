"""Finds a table's keys: the columns of its time, and those that name its series.

A column's name or range only makes it a guess. The proof is in the values: a time, with the id,
must order the rows and tell them apart.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice

import numpy as np

from trainnet.common.errors import note
from trainnet.data.raw_data import Array, distinct
from trainnet.data.tables import dates, time_forms
from trainnet.data.tables.ids import Names, find_id, is_named_id
from trainnet.data.tables.steps import Steps, levels_jump
from trainnet.data.tables.table import Table
from trainnet.data.times import DAY, Times
from trainnet.netcfg.fields import folded

_TIME = re.compile(
    r"(time|datum|epoch|unix|period|ds|ts|t|step|timestep|frame|year|week|day|month|elapsed|millis)"
    r"(ms|s|sec|utc)?|.*(date|datetime|stamp|edat|yyyymm|yearmonth)"
)
_MOST_COLUMNS = 50  # that are tried as keys, beside those that are named like times


@dataclass(frozen=True, eq=False)
class Keys:
    time: Names = ()
    id: Names = ()
    times: Times | None = None
    is_proved: bool = False  # else the times are dates that do not tell the rows apart
    is_series: bool = False  # they are proved, and steady or in the file's order


def is_named_time(name: str) -> bool:
    return bool(_TIME.fullmatch(folded(re.sub(r"[\[(].*", "", name))))


def find_keys(
    table: Table,
    targets: Names,
    time: Names | None = None,
    id: Names | None = None,
    format: str | None = None,
    taken: Sequence[str] = (),
    needs_dates: bool = False,
) -> Keys:
    """Return the keys, of which `time` and `id` are looked for where they are None. `taken` are
    columns that have another use. If no time is proved, the finest dates stand in."""
    free = _free_columns(table, [*targets, *taken, *(id or ())])
    guesses = _Search(table, free, targets, table.groups(id or ()), format).guesses(time)
    found: dict[Keys, int] = {}  # with the repeats that each leaves unexplained
    for names, times, likeness in guesses:
        if likeness != "date" and found and (needs_dates or min(found.values()) == 0):
            break
        others = [name for name in free if name not in names]
        ids = find_id(table, others, targets, times) if id is None else id
        steps = Steps(times, table.groups(ids) if ids else None)
        keys = _judged(Keys(names, ids, times), steps, likeness)
        if keys.is_proved and steps.are_steady:
            return keys
        if keys.is_proved or likeness == "date" or (likeness == "number" and _is_grid(times)):
            found[keys] = 0 if keys.is_proved else steps.repeats + int(times.is_lost.sum())
    return min(found, key=found.__getitem__, default=Keys(id=id or ()))


def _free_columns(table: Table, taken: Sequence[str]) -> list[str]:
    free = [name for name in table.names if name not in taken]
    return [*free[:_MOST_COLUMNS], *filter(is_named_time, free[_MOST_COLUMNS:])]


def _judged(keys: Keys, steps: Steps, likeness: str) -> Keys:
    """Put a guess to the proof. The less it looks like a time, the more its steps must show."""
    assert keys.times is not None
    are_apart = steps.repeats <= len(keys.times) / 4 and keys.times.is_lost.mean() < 0.5
    is_ordered = steps.are_steady or (likeness != "number" and steps.are_one_way)
    is_proved = are_apart and (is_ordered or likeness == "date")
    return replace(keys, is_proved=is_proved, is_series=is_proved and is_ordered)


@dataclass(frozen=True)
class _Search:
    table: Table
    free: list[str]  # the columns that may be keys
    targets: Names
    series: Array  # each row's, as far as the id is known
    format: str | None

    def guesses(self, given: Names | None) -> Iterator[tuple[Names, Times, str]]:
        """Yield the columns that may be the time, the likeliest first, each with its times and
        what it looks like: a `date`, a `counter` by its name, or any `number`."""
        if given is not None:
            if given:
                yield given, self._read(given), "date"
            return
        for name in filter(self._is_dated, self.free):
            yield *self._completed(name), "date"
        numbers = [name for name in self.free if self.table.kind(name) == "number"]
        years = [name for name in numbers if _are_years(self.table.numbers(name))]
        fiscal = [name for name in self.free if dates.fiscal_years(self.table, name) is not None]
        for names, times in map(self._completed, [] if self.format else years + fiscal):
            if len(names) > 1:
                is_named = dates.units_named(names[0]) or names[0] in fiscal
                yield names, times, "date" if is_named else "number"
        for name in filter(self._is_counter, self.free):
            yield (name,), self._read((name,)), "counter"
        for name in filter(partial(dates.whole_form, self.table), numbers):
            yield *self._completed(name), "number"
        for name in years + fiscal:
            yield (name,), self._read((name,)), "number"

    def _read(self, names: Names) -> Times:
        return dates.read_times(self.table, names, self.format)

    def _is_dated(self, name: str) -> bool:
        """Tell whether most rows have a date in a column. Numbers and odd text need a name too."""
        table = self.table
        kind = table.kind(name)
        if kind == "date" or not is_named_time(name):
            return kind == "date" and table.frame[name].count() > len(table) / 2
        if kind == "number":
            return bool(dates.whole_form(table, name))
        return kind == "word" and _are_stamps(table.words(name).names, len(table))

    def _is_counter(self, name: str) -> bool:
        kind = self.table.kind(name)
        return kind == "clock" or (kind == "number" and is_named_time(name))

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
        chains = list(self._chains((name,), times, unit))
        if len(chains) == 1:
            return chains[0]
        return max(chains, key=lambda chain: (_moments(chain[1]), len(chain[0])))

    def _candidates(self, names: Names, times: Times, unit: str) -> list[str]:
        """Return the columns that may refine times. One without a name must be needed."""
        if unit not in ("year", "month", "day", "hour", "minute"):
            return []
        if unit == "day" and len(distinct(times[:10_000].wall % DAY)) > 3:
            return []  # it has times of day already
        free = [name for name in self.free if name not in names]
        unnamed = list(filter(self._may_be_part, free))
        is_needed = bool(unnamed) and Steps(times, self.series).repeats > 0
        return [n for n in free if dates.units_named(n) or (is_needed and n in unnamed)]

    def _chains(self, names: Names, times: Times, unit: str) -> Iterator[tuple[Names, Times]]:
        yield names, times
        for name in self._candidates(names, times, unit):
            units = dates.units_named(name)
            finer, finer_unit = dates.refined(self.table, times, unit, name)
            if finer.is_lost.mean() > 0.5:
                continue
            is_finer = _moments(finer) > _moments(times)
            if units:
                is_part = ("hour" if unit == "day" else finer_unit) in units
                if unit not in ("year", "month"):  # beside a day, it may be the hour of its peak
                    is_part &= is_finer or len(self.table.distinct(name)[1]) == 1
                if finer.forms[-1:] == ("day of year",):  # and no day of a month that was not found
                    is_part &= np.nanmax(dates.counts_in(self.table, name)) > 31
            else:
                is_part = is_finer and self._is_part(name, times, finer)
            if is_part:
                yield from self._chains((*names, name), finer, finer_unit)

    def _may_be_part(self, name: str) -> bool:
        kind = self.table.kind(name)
        if kind in ("clock", "date"):
            return kind == "clock"
        counts = dates.counts_in(self.table, name)[:200]
        return not is_named_id(name) and (counts % 1 == 0).sum() > 0.9 * len(counts)

    def _is_part(self, name: str, times: Times, finer: Times) -> bool:
        """Tell whether a column that is in range is a part of the time, and no id or amount."""
        if self.table.kind(name) == "clock":
            return True
        values = self.table.distinct(name)[1]
        if re.search("time|hour|hhmm|period|interval|slot", name, re.I):
            return len(values) <= len(times) / 2  # a duration would not repeat so
        breaks = time_forms.breaks(times.floats, finer.floats)
        if len(values) < 4 or breaks >= (_moments(times) - 1) / 5:
            return False
        # It fills each day or year, as 24 hours do. So would 24 shops, but their levels jump.
        is_part = not levels_jump(self.table, self.targets, dates.counts_in(self.table, name))
        message = f"took `{name}` for {'a' if is_part else 'no'} part of the time"
        advice = f"if that is wrong, name it in `data.{'id' if is_part else 'time'}`"
        self.table.notes.append(note(message, advice))
        return is_part


def _moments(times: Times) -> int:
    return len(distinct(times.known))


def _is_grid(times: Times) -> bool:
    """Tell whether many different times lie evenly, however often each of them comes."""
    ticks = distinct(times.known)
    return times.are_dates and len(ticks) > 12 and Steps(Times(ticks)).are_steady


def _are_years(values: Array) -> bool:
    known = values[~np.isnan(values)]
    return bool(len(known)) and 1600 <= known.min() <= known.max() < 2200 and not (known % 1).any()


def _are_stamps(words: Sequence[str], rows: int) -> bool:
    """Tell whether text may be times in a spelling of its own, which `time_format` can give."""
    return len(words) > rows / 2 and all(len(re.findall("[0-9]+", w)) > 1 for w in words[:20])
