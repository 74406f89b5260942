"""The forms in which numbers stand for times, or for parts of them.

A form turns numbers into microseconds since 1970, as float64, with NaN for a number out of range.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from trainnet.data.raw_data import Array
from trainnet.data.times import DAY, HOUR, SECOND, WEEK, month_starts, months_of

_MINUTE = 60 * SECOND
_SUNDAY = 3  # the first in 1970, in days
_MONDAY = 4
_SPREADSHEET_EPOCH = 25569  # days before 1970


def _within(counts: Array, low: Array | float, high: Array | float) -> Array:
    """Keep the whole numbers from `low` to `high`, and make the others NaN."""
    whole = np.rint(counts)
    return np.where(
        (np.abs(counts - whole) < 1e-6) & (low <= whole) & (whole <= high), whole, np.nan
    )


def _months_after(starts: Array, months: Array | int) -> Array:
    is_lost = np.isnan(starts + months)
    later = months_of(np.nan_to_num(starts).astype(np.int64)) + np.nan_to_num(months).astype(
        np.int64
    )
    return np.where(is_lost, np.nan, month_starts(later))


def years(counts: Array) -> Array:
    return _months_after(np.zeros(len(counts)), (_within(counts, 1000, 2999) - 1970) * 12)


def _month(starts: Array, counts: Array, size: int = 1) -> Array:
    return _months_after(starts, (_within(counts, 1, 12 // size) - 1) * size)


def _day(starts: Array, counts: Array, months: int = 1) -> Array:
    days = (_months_after(starts, months) - starts) / DAY
    return np.asarray(starts + (_within(counts, 1, days) - 1) * DAY)


def _week(starts: Array, counts: Array, weekday: int, anchor: int) -> Array:
    """Week 1 begins on `weekday` and holds January `anchor`. Before the 7th there is a week 0."""

    def first_week(year: Array) -> Array:
        day = year + (anchor - 1) * DAY
        return np.asarray(day - (day - weekday * DAY) % WEEK)

    next_year = _months_after(starts, 12)
    end = next_year if anchor == 7 else first_week(next_year)
    weeks = first_week(starts) + (_within(counts, 0 if anchor == 7 else 1, 53) - 1) * WEEK
    return np.where(weeks < end, weeks, np.nan)


def _slot(starts: Array, counts: Array, size: int, most: float) -> Array:
    return np.where((counts >= 0) & (counts <= most), starts + counts * size, np.nan)


def _clock(starts: Array, digits: Array, has_seconds: bool = False) -> Array:
    """Read 1330, or with seconds 133000, as half past one."""
    minutes, seconds = np.divmod(digits, 100) if has_seconds else (digits, np.zeros(1))
    hours = starts + _within(minutes // 100, 0, 24) * HOUR
    rest = _within(minutes % 100, 0, 59) * _MINUTE + _within(seconds, 0, 60) * SECOND
    return np.asarray(hours + rest)


@dataclass(frozen=True)
class Part:
    """A form of a column that refines a time, as the month refines the year."""

    refines: str
    unit: str  # what the time is then exact to
    read: Callable[[Array, Array], Array]  # from the times so far and the column's numbers


# The day on which the clocks go back has 25 hours.
PARTS = {
    "month": Part("year", "month", _month),
    "quarter": Part("year", "quarter", partial(_month, size=3)),
    "ISO week": Part("year", "week", partial(_week, weekday=_MONDAY, anchor=4)),
    "health week": Part("year", "week", partial(_week, weekday=_SUNDAY, anchor=4)),
    "%U": Part("year", "week", partial(_week, weekday=_SUNDAY, anchor=7)),
    "%W": Part("year", "week", partial(_week, weekday=_MONDAY, anchor=7)),
    "day of year": Part("year", "day", partial(_day, months=12)),
    "day": Part("month", "day", _day),
    "hour": Part("day", "hour", partial(_slot, size=HOUR, most=25)),
    "hhmm": Part("day", "minute", _clock),
    "hhmmss": Part("day", "second", partial(_clock, has_seconds=True)),
    **{
        f"{n} a day": Part("day", "slot", partial(_slot, size=DAY // n, most=n * 25 / 24))
        for n in (48, 96, 144, 288, 1440, 86400)
    },
    "minute": Part("hour", "minute", partial(_slot, size=_MINUTE, most=60)),
    "second": Part("minute", "second", partial(_slot, size=SECOND, most=61)),
}


def _packed(digits: Array, parts: tuple[str, ...]) -> Array:
    """Read a year that is followed by two digits for each of `parts`."""
    year = digits // 100 ** len(parts)
    ticks = years(_within(year, 1600, 2199))
    for place, part in enumerate(parts, 1):
        ticks = PARTS[part].read(ticks, digits // 100 ** (len(parts) - place) % 100)
    return np.where(digits % 1 == 0, ticks, np.nan)


def _shuffled(digits: Array, order: str) -> Array:
    """Read digits in an `order` such as `ddmmyy`. Two-digit years lie from 1950 to 2049."""
    parts = {}
    for letter in "ymd":
        below = len(order) - 1 - order.rindex(letter)
        parts[letter] = digits // 10**below % 10 ** order.count(letter)
    year = parts["y"] if "yyyy" in order else (parts["y"] + 50) % 100 + 1950
    ticks = _packed(year * 10_000 + parts["m"] * 100 + parts["d"], ("month", "day"))
    return np.where(_within(digits, 10_000, 10 ** len(order)) > 0, ticks, np.nan)


def _unix(counts: Array, unit: float) -> Array:
    ticks = counts * unit
    return np.where((ticks > 1e14) & (ticks < 4.2e15), ticks, np.nan)  # from 1973 to 2103


def _spreadsheet(days: Array) -> Array:
    ticks = np.rint((days - _SPREADSHEET_EPOCH) * 86400) * SECOND
    return np.where((days > 20_000) & (days < 80_000), ticks, np.nan)


_DIGITS = ("month", "day", "hour", "minute", "second")
# The forms of a column that holds the whole time. Of two that do equally well, the first is taken.
WHOLE: dict[str, Callable[[Array], Array]] = {
    **{f"digits to {_DIGITS[n]}": partial(_packed, parts=_DIGITS[: n + 1]) for n in range(5)},
    "yyyyww": partial(_packed, parts=("ISO week",)),
    "yyyyww of health weeks": partial(_packed, parts=("health week",)),
    "yyyyww of %W": partial(_packed, parts=("%W",)),
    "yyyyww of %U": partial(_packed, parts=("%U",)),
    "yyyyqq": partial(_packed, parts=("quarter",)),
    "yyyy.mm": lambda v: _month(years(_within(v // 1, 1600, 2199)), v % 1 * 100),
    "yyyy.q": lambda v: _month(years(_within(v // 1, 1600, 2199)), v % 1 * 10, size=3),
    "mm.yyyy": lambda v: _month(years(_within(v % 1 * 10_000, 1600, 2199)), v // 1),
    "Unix seconds": partial(_unix, unit=SECOND),
    "Unix milliseconds": partial(_unix, unit=1000),
    "Unix microseconds": partial(_unix, unit=1),
    "Unix nanoseconds": partial(_unix, unit=1e-3),
    "spreadsheet days": _spreadsheet,
    "yyyyq": lambda v: _month(years(_within(v // 10, 1600, 2199)), v % 10, size=3),
    "yyyyddd": lambda v: _day(years(_within(v // 1000, 1600, 2199)), v % 1000, months=12),
    **{
        order: partial(_shuffled, order=order)
        for order in ("ddmmyyyy", "mmddyyyy", "yymmdd", "ddmmyy", "mmddyy")
    },
}
OF_WEEKS = ("yyyyww", "yyyyww of health weeks", "yyyyww of %W", "yyyyww of %U")
OF_QUARTERS = ("yyyyqq", "yyyy.q")
OF_MONTHS = ("digits to month", "yyyy.mm", "mm.yyyy")
# A counter may fit these by chance, so the column's name must speak for them too.
WEAK = ("spreadsheet days", "yyyyq", "yyyyddd", "yymmdd", "ddmmyy", "mmddyy")


def breaks(starts: Array, ticks: Array) -> float:
    """Count how often a part fails to run on from one of `starts` into the next, as December does
    into January. A number out of range counts half."""
    pairs = np.unique(starts + 1j * ticks, equal_nan=False)  # sorted by start, then by tick
    known = pairs[~np.isnan(pairs)]
    steps = np.diff(known.imag)
    is_turn = np.diff(known.real) > 0
    usual = np.median(steps[~is_turn]) if not is_turn.all() else 0
    return float((len(pairs) - len(known)) / 2 + (np.abs(steps[is_turn] - usual) > usual / 2).sum())
