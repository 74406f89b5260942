"""The inputs that follow from a row's time: its place in a cycle, and its public holidays."""

import warnings
from functools import lru_cache

import numpy as np

from trainnet.common.errors import DataError, Diagnostic, warning
from trainnet.common.wording import comma_list
from trainnet.data.raw_data import Array
from trainnet.data.times import DAY, HOUR, Times, month_starts, months_of, weekdays_of

_LENGTHS = {"minute": HOUR, "hour": DAY, "yearday": round(365.2425 * DAY)}  # of a whole cycle


def on_circle(times: Times, cycle: str, rhythm: tuple[int, int]) -> Array:
    """Return the sine and cosine of each time's phase, as [rows, 2].

    `cycle` is a name, or a number of the steps that `rhythm` gives.
    """
    wall = times.wall
    months, ticks = rhythm
    if cycle == "weekday":  # looking up a few phases is faster than a sine for each row
        return _sine_and_cosine(np.arange(7), 7).take(weekdays_of(wall), axis=0)
    if cycle == "month":
        return _sine_and_cosine(np.arange(12), 12).take(months_of(wall) % 12, axis=0)
    if cycle in _LENGTHS:
        return _sine_and_cosine(wall, _LENGTHS[cycle])
    if months:
        return _sine_and_cosine(months_of(wall), int(cycle) * months)
    return _sine_and_cosine(wall, min(int(cycle) * max(ticks, 1), 2**62))


def _sine_and_cosine(places: Array, length: int) -> Array:
    angle = 2 * np.pi * (places % length / length)
    return np.stack([np.sin(angle), np.cos(angle)], axis=1).round(7)


def holiday_counts(times: Times, region: str, rhythm: tuple[int, int]) -> Array:
    """Count the public holidays from each time up to the next. Within a day, that is 0 or 1."""
    months, ticks = rhythm
    first = times.wall // DAY
    after = first + max(round(ticks / DAY), 1)
    if months:
        first = month_starts(months_of(times.wall)) // DAY
        after = month_starts(months_of(times.wall) + months) // DAY
    years = _years(np.array([first.min(), after.max()]) * DAY)
    days = holidays_of(region, *years.clip(1, 9999).tolist())
    counts: Array = np.searchsorted(days, after) - np.searchsorted(days, first)
    return counts


def without_holidays(times: Times, region: str) -> list[Diagnostic]:
    """Return a warning if no holidays are known for some of these times' years."""
    years = np.unique(_years(times.wall))
    days = holidays_of(region, *years[[0, -1]].clip(1, 9999).tolist())
    lacking = np.setdiff1d(years, _years(days * DAY))
    message = f"no holidays of `{region}` are known for {comma_list(map(str, lacking), 5)}"
    return [warning("data.holidays", message, "they count as none")] if len(lacking) else []


@lru_cache(4)
def holidays_of(region: str, first_year: int, last_year: int) -> Array:
    """Return the holidays of a country such as `DE`, or a part such as `DE-BY`, as rising days."""
    import holidays

    country, _, part = region.upper().partition("-")
    known = holidays.list_supported_countries()
    parts = {name.upper(): name for name in known.get(country, ())}
    if country not in known or (part and part not in parts):
        advice = "write a country's ISO code, such as `US`, or a part of it, such as `DE-BY`"
        if parts:
            advice = f"the parts of {country} are {comma_list(parts.values(), 60)}"
        raise DataError(f"no holidays are known for `{region}`", help=advice, key="data.holidays")
    with warnings.catch_warnings(action="ignore"):  # `without_holidays` reports the years it lacks
        years = range(first_year, last_year + 1)
        found = holidays.country_holidays(country, parts.get(part), years)
    return np.array(sorted(found), "datetime64[D]").view(np.int64)


def _years(wall: Array) -> Array:
    return np.asarray(1970 + months_of(wall) // 12)
