"""`init` on a series: its window, and what else the network gets to see."""

import re
from dataclasses import replace
from math import ceil
from typing import Any

import numpy as np

from trainnet.common.wording import counted, listing
from trainnet.data.raw_data import RawData
from trainnet.data.tables import encoding
from trainnet.data.tables.encoding import Reading
from trainnet.data.tables.rows import Rows
from trainnet.data.tables.series import is_future, read_series
from trainnet.data.tables.table import Table
from trainnet.data.times import duration
from trainnet.netcfg.sections.data import SeriesSpec
from trainnet.workflows.init import networks, summary
from trainnet.workflows.init.config_text import ConfigText, written
from trainnet.workflows.init.patterns import patterns_of

_USUAL_WINDOW, _LONGEST_RECURRENCE = 24, 96
_PLANNED = re.compile(r"promo|holiday|price|discount|event|campaign|open|planned", re.I)


def gap_fraction(table: Table, reading: Reading) -> float | None:
    """Return the fraction of the rows that have a gap, or None if none has."""
    rows = encoding.rows_of(table, reading)
    if isinstance(reading.spec, SeriesSpec):
        rows = rows[~is_future(rows, reading.spec)]
    return float((rows.lacks(list(rows.values)) | rows.is_lost).mean()) or None


def _known_columns(table: Table, reading: Reading, spec: SeriesSpec) -> tuple[str, ...]:
    """Return the columns that go on, in every series, after the targets have ended."""
    rows = encoding.rows_of(table, reading)
    others = set(reading.seen) - set(spec.target)
    future = rows[is_future(rows, spec.model_copy(update={"known": tuple(others)}))]
    if len(np.unique(future.series)) < 0.9 * (rows.series[-1] + 1) or len(future) > len(rows) / 3:
        return ()
    filled = [name for name in reading.seen if name in others and not future.lacks([name]).any()]
    # If every reading goes on, the target's own sensor has more likely failed.
    is_planned = len(filled) < len(others) or len(others) <= 3 or any(map(_PLANNED.search, filled))
    return tuple(filled) if is_planned else ()


def _are_events(periods: Rows, spec: SeriesSpec, given: dict[str, Any]) -> bool:
    """Say whether the periods sum rows that come at random, such as sales.

    A period without events counts as 0, whereas a steady sensor's empty day is a gap.
    """
    if not spec.resample or spec.resample.how != "sum" or "empty" in given["resample"]:
        return False
    is_empty = periods.lacks(spec.target)
    outages = np.count_nonzero(is_empty[1:] & ~is_empty[:-1])
    return bool(outages > len(periods) / 50)


def start_series(
    page: ConfigText, table: Table, spec: SeriesSpec, given: dict[str, Any], memory: int
) -> None:
    """Choose the keys and the network for a forecast. The user's `given` keys stay."""
    reading = Reading(spec, None, False, True, memory)
    planned = [
        name
        for name in reading.seen
        if _PLANNED.search(name) and name not in (*spec.target, *spec.known)
    ]
    if "known" not in given and (known := _known_columns(table, reading, spec)):
        spec = spec.model_copy(update={"known": known})
        reading = replace(reading, spec=spec)
        page.choose("known", known, "they go on after the target ends, so they are known ahead")
    elif planned:
        page.ideas.append(f"known: {written(planned)}  # if you know them in advance")
    series = read_series(table, reading)
    if _are_events(series.unmended, spec, given):
        assert spec.resample
        resample = spec.resample.model_copy(update={"empty": "zero"})
        spec = spec.model_copy(update={"resample": resample})
        reading = replace(reading, spec=spec)
        table.notes[:] = [item for item in table.notes if "with gaps" not in item.message]
        series = read_series(table, reading)
        page.choose("resample", resample.model_dump(), "a period without rows counts as 0")
    raw_data = series.raw_data
    unmended = series.unmended
    if gap_fraction(table, reading) or unmended.lacks(list(unmended.values)).any():
        page.choose("missing", "fill", "gaps take the last value, and are not scored")
    page.read = summary.of_series(series, spec)
    assert raw_data.columns
    has_dates = unmended.times is not None and unmended.times.are_dates
    rhythm = raw_data.columns.rhythm if has_dates else (0, 0)

    def length(steps: int) -> str:
        return duration(steps, rhythm) if any(rhythm) else counted(steps, "step")

    patterns = patterns_of(raw_data)
    rows = _usual_length(raw_data)
    season = given.get("season") or next(iter(patterns.seasons), None)
    window = given.get("window") or _window(rows, season, spec.horizon)
    page.choose("window", window, f"the network sees {length(window)}")
    page.choose("horizon", spec.horizon, f"it predicts {length(spec.horizon)}")
    if season:
        page.choose("season", season, f"it repeats after {length(season)}")
    if patterns.drifts:
        page.choose("relative", True, "its level drifts, so changes are predicted")
    if patterns.calendar:
        page.choose("calendar", patterns.calendar, "it follows these cycles")
    if round(0.15 * rows) < 2 * spec.horizon and 5 * spec.horizon + window <= rows:
        part = min(2 * spec.horizon, (rows - window) // 4)
        page.data["split"] = {"validation": part, "test": part}, "rows; each must hold a horizon"
    count = len(raw_data.timeline.edges) - 1 if raw_data.timeline else 1
    windows = max(raw_data.rows * 7 // 10 - count * (window + spec.horizon - 1), 1)
    page.title = f"Forecasts {listing(spec.target)} {length(spec.horizon)} ahead."
    networks.for_series(page, windows, spec.horizon, len(reading.seen))
    has_classes = raw_data.targets.dtype.kind != "f"
    page.sections.setdefault("loss", ("cross_entropy" if has_classes else "mse", ""))


def _usual_length(raw_data: RawData) -> int:
    """Return the median number of rows in a series."""
    assert raw_data.timeline
    return int(np.quantile(np.diff(raw_data.timeline.edges), 0.5, method="higher"))


def _window(rows: int, season: int | None, horizon: int) -> int:
    """Return a window of twice the horizon, in whole seasons, as far as the rows allow."""
    wanted = max(_USUAL_WINDOW, 2 * horizon)
    room = max(rows // 5, 1)
    if season and season <= max(room, rows // 3) and (season <= _LONGEST_RECURRENCE or horizon > 1):
        seasons = min(ceil(wanted / season), room // season)
        # A season and a step more show both last season's level and its change.
        return seasons * season if seasons > 1 else season + 1
    return min(wanted, room)
