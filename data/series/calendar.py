"""The inputs that follow from a row's time: its place in a cycle, and its public holidays."""

import warnings
from functools import lru_cache

import numpy as np

from trainnet.common.errors import DataError, Diagnostic, warning
from trainnet.common.wording import comma_list
from trainnet.data.raw_data import Array
from trainnet.data.times import CYCLES, DAY, Times

_YEAR = round(365.2425 * DAY)


def on_circle(times: Times, cycle: str, rhythm: tuple[int, int]) -> Array:
    """Return the sine and cosine of each time's phase, as [rows, 2].

    `cycle` is a name, or a number of the steps that `rhythm` gives.
    """
    if cycle in CYCLES:
        return times.cyclic(cycle)
    months, ticks = rhythm
    if cycle == "yearday":
        places = times.wall
        length = _YEAR
    elif months:
        places = _in_unit(times.wall, "M")
        length = int(cycle) * months
    else:
        places = times.wall
        length = min(int(cycle) * max(ticks, 1), 2**62)
    angle = 2 * np.pi * (places % length / length)
    return np.stack([np.sin(angle), np.cos(angle)], axis=1).round(7)


def holiday_counts(times: Times, region: str, rhythm: tuple[int, int]) -> Array:
    """Count the public holidays from each time up to the next. Within a day, that is 0 or 1."""
    months, ticks = rhythm
    first = times.wall // DAY
    after = first + max(round(ticks / DAY), 1)
    if months:
        month = _in_unit(times.wall, "M")
        first, after = (
            start.view("datetime64[M]").astype("datetime64[D]").view(np.int64)
            for start in (month, month + months)
        )
    years = _in_unit(np.array([first.min(), after.max()]) * DAY, "Y") + 1970
    days = holidays_of(region, *years.clip(1, 9999).tolist())
    counts: Array = np.searchsorted(days, after) - np.searchsorted(days, first)
    return counts


def without_holidays(times: Times, region: str) -> list[Diagnostic]:
    """Return a warning if no holidays are known for some of these times' years."""
    years = np.unique(_in_unit(times.wall, "Y")) + 1970
    days = holidays_of(region, *years[[0, -1]].clip(1, 9999).tolist())
    lacking = np.setdiff1d(years, _in_unit(days * DAY, "Y") + 1970)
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


def _in_unit(ticks: Array, unit: str) -> Array:
    """Return the whole months (`M`) or years (`Y`) since 1970."""
    return ticks.view("datetime64[us]").astype(f"datetime64[{unit}]").view(np.int64)
