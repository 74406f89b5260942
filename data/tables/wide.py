"""Wide tables, which have a column for each time, as long ones with a row for each value."""

import re
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from trainnet.common.errors import Span, note
from trainnet.data.raw_data import require_fit
from trainnet.data.tables import packing, stamps
from trainnet.data.tables.table import Table

VALUE = "value"  # the values' name, unless the target gives one
_FEWEST_TIMES = 6
_YEAR = re.compile(r"[XY]?((?:1[6-9]|2[01])\d\d(?:0[1-9]|1[0-2])?)(?: \[YR\d+\])?")
_COUNT = re.compile(r"(?:d|day|w|week|m|month|t|period|h|he|hour)[ _]?(\d{1,5})", re.I)


def _time_in(title: str) -> str | None:
    if match := _YEAR.fullmatch(title) or _COUNT.fullmatch(title):
        return match[1]
    is_time = stamps.is_date(title) or stamps.is_clock(title) or stamps.month(title)
    return title if is_time else None


def times_in(titles: Sequence[str]) -> dict[str, str]:
    """Map the titles that are times to those times. Unless most titles are, return none."""
    times = {title: time for title in titles if (time := _time_in(title))}
    return times if len(times) >= max(_FEWEST_TIMES, len(titles) / 2) else {}


def are_surely_times(titles: Sequence[str]) -> bool:
    """Tell whether a table ends in dates or in successive years. Titles such as `t1`, or the
    wavelength `1700`, may as well name a sample's features."""
    times = times_in(titles)
    years = sorted(int(time) for time in times.values() if time.isdigit() and int(time) > 1599)
    are_years = len(years) == len(times) > 0 and np.median(np.diff(years)) <= 5
    return titles[-1] in times and bool(are_years or all(map(stamps.is_date, times)))


def lengthened(table: Table, target: str, time: Sequence[str] | None, memory: int) -> Table:
    """Return a wide table as a long one, whose values are called `target`. The titles become the
    first column of `time` that the table lacks. Any other table is returned as it is."""
    times = times_in(table.names) if table.has_header and not table.match(target) else {}
    if not times:
        return table
    titles = list(times)
    labels = [name for name in table.names if name not in times]
    needed = len(table) * len(titles) * (len(labels) + 8) * 8
    require_fit(table.origin, needed, memory, packing.MEMORY_ADVICE)
    name = next(name for name in (*(time or ()), "time", "time_") if not table.match(name))
    rows, places = np.divmod(np.arange(len(table) * len(titles)), len(titles))
    kept = table.frame[labels]
    if table.groups(labels).max() + 1 < len(table):  # only their place tells the rows apart
        kept = kept.assign(row=np.arange(1, len(table) + 1))
    frame = kept.iloc[rows].reset_index(drop=True)
    frame[name] = np.array(list(times.values()), object)[places]
    frame[target] = table.frame[titles].to_numpy().ravel()
    if list(times.values())[-1] == "31":  # a short month leaves its last days blank
        frame = frame[(places < len(titles) - 3) | frame[target].notna()]

    def locate(record: int, column: str) -> Span | str:
        row, place = divmod(record, len(titles))
        return table.locate(
            int(table.frame.index[row]), column if column in labels else titles[place]
        )

    message = f"{table.origin} has a column for each time, from `{titles[0]}` to `{titles[-1]}`"
    table.notes.append(note(f"{message}; they are read as `{name}` and `{target}`"))
    overlong = None if table.overlong is None else table.overlong[rows[frame.index]]
    return replace(table, frame=frame, locate=locate, overlong=overlong, was_wide=True)
