"""`init` on a series: its window, and what else the network gets to see."""

import re
from dataclasses import replace
from math import ceil
from typing import Any

import numpy as np

from trainnet.common.wording import counted, listing
from trainnet.data import labels, splits
from trainnet.data.raw_data import RawData
from trainnet.data.tables.reading import Reading, rows_of
from trainnet.data.tables.rows import Rows
from trainnet.data.tables.series import Series, is_future, read_series
from trainnet.data.tables.steps import Steps
from trainnet.data.tables.table import Table
from trainnet.data.times import DAY, duration
from trainnet.netcfg.sections.data import ResampleSpec, SeriesSpec
from trainnet.workflows.init import forecasts, networks, summary
from trainnet.workflows.init.config_text import ConfigText, written
from trainnet.workflows.init.patterns import patterns_of

_USUAL_WINDOW = 24
_LONGEST_RECURRENCE = 96
_OF_GAPS = re.compile("with gaps|skips times")
_PLANNED = re.compile(r"promo|holiday|price|discount|event|campaign|open|planned", re.I)


def gap_fraction(table: Table, reading: Reading) -> float | None:
    """Return the fraction of the rows that have a gap, or None if none has."""
    rows = rows_of(table, reading)
    if isinstance(reading.spec, SeriesSpec):
        rows = rows[~is_future(rows, reading.spec)]
    return float((rows.lacks() | rows.is_lost).mean()) or None


def _known_columns(rows: Rows, reading: Reading, spec: SeriesSpec) -> tuple[str, ...]:
    """Return the columns that go on, in every series, after the targets have ended."""
    others = set(reading.seen) - {*spec.target, *spec.static}
    future = rows[is_future(rows, spec.model_copy(update={"known": tuple(others)}))]
    count = rows.series[-1] + 1
    most = max(len(rows) / 3, count * (spec.lead + spec.horizon - 1))
    if len(np.unique(future.series)) < 0.9 * count or len(future) > most:
        return ()
    filled = [name for name in reading.seen if name in others and not future.lacks([name]).any()]
    # If every reading goes on, the target's own sensor has more likely failed.
    is_planned = len(filled) < len(others) or len(others) <= 3 or any(map(_PLANNED.search, filled))
    return tuple(filled) if is_planned else ()


def _are_events(rows: Rows, periods: Rows, spec: SeriesSpec, given: dict[str, Any]) -> bool:
    """Say whether the periods sum rows that come at random, such as sales.

    A period without events counts as 0, whereas a steady sensor's empty day is a gap.
    """
    if not spec.resample or spec.resample.how != "sum" or "empty" in given["resample"]:
        return False
    is_empty = periods.lacks(spec.target)
    outages = int(np.count_nonzero(is_empty[1:] & ~is_empty[:-1]))
    assert rows.times is not None
    return outages > (len(periods) / 50 if Steps(rows.times, rows.series).are_steady else 0)


def _period_of_unlisted_zeros(rows: Rows, spec: SeriesSpec) -> str | None:
    """Return the step of a table that lists only the periods in which something was counted.

    Such counts go down to 1 but never to 0, and their rows skip many periods.
    """
    times = rows.times
    if spec.resample or times is None or not times.are_dates or rows.lacks(spec.target).any():
        return None
    counts = [rows.values[name] for name in spec.target if name not in rows.words]
    if not counts or not all(values.min() == 1 and labels.are_whole(values) for values in counts):
        return None
    is_inside = ~rows.begins_series[1:]
    for every in ("1mo", "1w", "1d", "1h"):  # the longest that no two rows share
        steps = np.diff(times.periods(every)[0])[is_inside]
        if len(steps) and steps.min() > 0:
            is_irregular = (steps > 1).mean() > 0.05 and np.gcd.reduce(steps) == 1
            is_closed = 0 < len(times.weekdays) < 7 and steps.max() <= 9 - len(times.weekdays)
            return every if is_irregular and not is_closed else None
    return None


def _read(
    page: ConfigText, table: Table, spec: SeriesSpec, given: dict[str, Any], memory: int
) -> tuple[Series, SeriesSpec]:
    """Read the series, after choosing the keys that decide how."""
    reading = Reading(spec, memory)
    rows = rows_of(table, reading)
    if "static" not in given and (static := _static_columns(rows, spec)):
        spec = spec.model_copy(update={"static": static})
        reading = replace(reading, spec=spec)
        page.choose("static", static, "they have one value in each series")
    planned = [
        name
        for name in reading.seen
        if _PLANNED.search(name) and name not in (*spec.target, *spec.known, *spec.static)
    ]
    if "known" not in given and (known := _known_columns(rows, reading, spec)):
        spec = spec.model_copy(update={"known": known})
        reading = replace(reading, spec=spec)
        page.choose("known", known, "they go on after the target ends, so they are known ahead")
    elif planned:
        page.ideas.append(f"known: {written(planned)}  # if you know them in advance")
    series = read_series(table, reading)
    resample = None
    if every := _period_of_unlisted_zeros(series.unmended, spec):
        resample = ResampleSpec(every=every, how="sum", empty="zero")
        reason = "the counts are never 0 and skip many periods, so a period without rows is 0"
    elif spec.resample and _are_events(rows, series.unmended, spec, given):
        resample = spec.resample.model_copy(update={"empty": "zero"})
        reason = "a period without rows counts as 0"
    if resample:
        spec = spec.model_copy(update={"resample": resample})
        reading = replace(reading, spec=spec)
        table.notes[:] = [item for item in table.notes if not _OF_GAPS.search(item.message)]
        series = read_series(table, reading)
        page.choose("resample", resample.model_dump(), reason)
    if gap_fraction(table, reading) or series.unmended.with_gaps:
        page.choose("missing", "fill", "gaps take the last value, and are not scored")
    return series, spec


def _static_columns(rows: Rows, spec: SeriesSpec) -> tuple[str, ...]:
    """Return the features that have one value in each of many series."""

    def is_static(name: str) -> bool:
        is_given = ~rows.lacks([name])
        is_inside = np.diff(rows.series[is_given]) == 0
        return not np.diff(rows.values[name][is_given])[is_inside].any()

    others = [name for name in spec.features or () if name not in (*spec.target, *spec.known)]
    return tuple(filter(is_static, others)) if spec.id else ()


def _rows_from_test_on(raw_data: RawData, spec: SeriesSpec) -> int:
    """Return how many of a series' last rows follow the training and validation splits."""
    if not splits.is_by_time(raw_data):
        return 0
    rows = splits.moment_count(raw_data, splits.moments_of(raw_data, spec.split))
    split = splits.with_defaults(spec, rows, has_test_set=False).split
    train, validation, _ = splits.counts_of(raw_data.origin, rows, split)
    return rows - train - validation


def _choose_minimum(page: ConfigText, raw_data: RawData) -> None:
    minimums = [0 if lowest >= 0 else None for lowest in raw_data.targets.min(0)]
    if None not in minimums:
        page.choose("minimum", 0, "the history is never negative, so no forecast is")
    elif 0 in minimums:
        page.choose("minimum", minimums, "a target that was never negative stays so")


def start_series(
    page: ConfigText, table: Table, spec: SeriesSpec, given: dict[str, Any], memory: int
) -> None:
    """Choose the keys and the network for a forecast. The user's `given` keys stay."""
    series, spec = _read(page, table, spec.model_copy(update={"pad": False}), given, memory)
    page.read = summary.of_series(series, spec)
    raw_data = series.raw_data
    times = series.unmended.times
    assert raw_data.columns
    rhythm = raw_data.columns.rhythm if times is not None and times.are_dates else (0, 0)

    def length(steps: int) -> str:
        return duration(steps, rhythm) if any(rhythm) else counted(steps, "step")

    page.title = f"Forecasts {listing(spec.target)} {length(spec.horizon)} ahead."
    page.choose("horizon", spec.horizon, f"it predicts {length(spec.horizon)}")
    unseen = _rows_from_test_on(raw_data, spec) if "split" in given else 0
    patterns = patterns_of(raw_data, unseen)
    season = spec.season or next(iter(patterns.seasons), None)
    if season:
        lengths = map(length, [season, *(long for long in patterns.seasons[1:] if long > season)])
        page.choose("season", season, f"it repeats after {' and after '.join(lengths)}")
    holidays = spec.holidays if "holidays" in given else patterns.holidays
    if holidays and holidays == patterns.holidays:
        page.choose("holidays", holidays, "the values stand out on this country's public holidays")
    elif 0 < rhythm[1] <= DAY and not holidays:
        page.ideas.append("holidays: US  # if a country's public holidays matter")
    if raw_data.targets.dtype.kind == "f":
        _choose_minimum(page, raw_data)
    spec = spec.model_copy(update={"season": season, "holidays": holidays})
    problem = forecasts.Problem(raw_data, spec, patterns, given, length)
    if forecasts.suits(problem, page.loss_type):
        forecasts.choose_recipe(page, problem)
    else:
        _choose_plain_recipe(page, problem)
    forecasts.calibrate_any_band(page)


def _choose_plain_recipe(page: ConfigText, problem: forecasts.Problem) -> None:
    """Choose one network on the window's own steps, as suits one step ahead or a class."""
    raw_data = problem.raw_data
    spec = problem.spec
    rows = _usual_length(raw_data)
    window = problem.given.get("window") or _window(rows, spec.season, spec.horizon)
    page.choose("window", window, f"the network sees {problem.duration(window)}")
    if problem.patterns.drifts and not spec.scales_windows:
        page.choose("relative", True, "its level drifts, so changes are predicted")
    if problem.patterns.calendar:
        page.choose("calendar", problem.patterns.calendar, "it follows these cycles")
    if round(0.15 * rows) < 2 * spec.horizon and 5 * spec.horizon + window <= rows:
        part = min(2 * spec.horizon, (rows - window) // 4)
        page.data["split"] = {"validation": part, "test": part}, "rows; each must hold a horizon"
    windows = max(raw_data.rows * 7 // 10 - len(problem.lengths) * (window + spec.horizon - 1), 1)
    networks.for_series(page, windows, spec.horizon, len({*(spec.features or ()), *spec.known}))
    reason = "stops early; then trains again on every row, as long as was best"
    page.extend("train", {"refit": True}, reason)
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
