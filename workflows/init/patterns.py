"""What the history of a series shows: its season, its drift, and the calendar cycles that it
follows. Only rows before the test split are looked at."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from trainnet.data.raw_data import Array, RawData
from trainnet.data.times import DAY, HOUR, WEEK, Times

_MAX_SERIES, _MAX_ROWS = 30, 50_000  # that are looked at
_BEFORE_TEST = 0.85  # the fraction of a series that lies before its test split
_LONGEST_SEASON = 400
_CYCLES = {  # name -> the step that is too long for it, its unit, and the history that it needs
    "hour": (DAY, HOUR, 7 * DAY),
    "weekday": (WEEK, DAY, 6 * WEEK),
    "month": (28 * DAY, 30 * DAY, 700 * DAY),
}


@dataclass(frozen=True)
class Patterns:
    season: int | None
    drifts: bool
    calendar: tuple[str, ...]


def _histories(raw_data: RawData) -> Iterator[tuple[Array, Times | None]]:
    """Yield the standardized first target of the longest few series, with its times."""
    assert raw_data.timeline
    edges = raw_data.timeline.edges
    times = raw_data.timeline.times
    for series in np.argsort(-np.diff(edges), kind="stable")[:_MAX_SERIES]:
        start, stop = edges[series : series + 2]
        stop = start + int((stop - start) * _BEFORE_TEST)
        rows = np.s_[max(start, stop - _MAX_ROWS) : stop]
        values = raw_data.targets[rows, 0].astype(np.float64)
        if len(values) > 8 and np.ptp(values):
            yield (values - values.mean()) / values.std(), None if times is None else times[rows]


def _autocorrelation(values: Array) -> Array:
    """Return the autocorrelation at each lag, or 0 beyond a third of the length."""
    spectrum = np.fft.rfft(values - values.mean(), 2 * len(values))
    products = np.fft.irfft(spectrum * spectrum.conj())[: len(values) // 3 + 1]
    padded: Array = np.zeros(2 * _LONGEST_SEASON)
    padded[: len(products)] = (products / max(products[0], 1e-30))[: len(padded)]
    return padded


def _calendar_seasons(times: Times | None) -> list[int]:
    """Return the usual number of rows in a day and a week, or for long steps in a year."""
    if times is None or not times.are_dates:
        return []
    months, step = times.rhythm
    if months or step >= WEEK:
        return [12 // months if months else round(365.25 * DAY / step)]
    periods = [unit for unit in (DAY, WEEK) if step < unit]
    counts = (np.unique(times.wall // unit, return_counts=True)[1] for unit in periods)
    return [int(np.median(count)) for count in counts]


def _season(histories: list[tuple[Array, Times | None]]) -> int | None:
    """Return a lag at which the values or their changes repeat, or None if there is none."""
    of_changes = np.mean([_autocorrelation(np.diff(values)) for values, _ in histories], 0)
    of_levels = np.mean([_autocorrelation(values) for values, _ in histories], 0)
    rows = sum(len(values) for values, _ in histories)
    times = histories[0][1]
    chance = max(3.5 / rows**0.5, 0.06)  # noise alone seldom correlates more

    def level_returns(lag: int) -> bool:
        return bool(of_levels[lag] - of_levels[lag // 2] > max(0.3, chance))

    seasons = [lag for lag in _calendar_seasons(times) if 1 < lag <= _LONGEST_SEASON]
    if not seasons:  # take the first peak that is about as high as the highest
        peaks = [
            lag
            for lag in range(2, _LONGEST_SEASON)
            if of_levels[lag - 1] < of_levels[lag] >= of_levels[lag + 1] and level_returns(lag)
        ]
        if not peaks:
            peaks = [
                lag
                for lag in range(5, _LONGEST_SEASON)
                if of_changes[lag] > max(0.4, chance) > of_changes[lag // 2]
            ]
        seasons = [lag for lag in peaks if of_levels[lag] > 0.8 * of_levels[peaks].max()][:1]
    for lag in seasons:
        if of_changes[lag] > chance or level_returns(lag):
            return lag
    return None


def _drift(values: Array) -> float:
    """Return the fraction of the variance that lies between the quarters of the history."""
    return float(np.var([part.mean() for part in np.array_split(values, 4)]))


def _f_statistic(values: Array, places: Array) -> float:
    """Return the F statistic of the values, grouped by their place in a cycle."""
    groups = np.unique(places, return_inverse=True)[1]
    sizes = np.bincount(groups)
    between = float((np.bincount(groups, values - values.mean()) ** 2 / sizes).sum())
    within = max(float(values.var()) * len(values) - between, 1e-9)
    return between / max(len(sizes) - 1, 1) / (within / max(len(values) - len(sizes), 1))


def _calendar(histories: list[tuple[Array, Times | None]]) -> tuple[str, ...]:
    """Return the calendar cycles that the values follow."""
    found = []
    for name, (limit, unit, needed) in _CYCLES.items():
        scores = []
        for values, times in histories:
            if times is None or not times.are_dates or times.rhythm[0]:
                return ()
            if times.rhythm[1] < limit and np.ptp(times.instants) >= needed:
                # Changes from one unit to the next, since neighbouring levels are not independent.
                _, firsts = np.unique(times.wall // unit, return_index=True)
                means = np.add.reduceat(values, firsts) / np.diff(firsts, append=len(values))
                angles = times[firsts[1:]].cyclic(name) @ [1, np.pi]
                scores.append(_f_statistic(np.diff(means), angles))
        if scores and np.median(scores) > 3:
            found.append(name)
    return tuple(found)


def patterns_of(raw_data: RawData) -> Patterns:
    histories = list(_histories(raw_data)) if raw_data.targets.dtype.kind == "f" else []
    if not histories:
        return Patterns(None, False, ())
    drift = np.median([_drift(values) for values, _ in histories])
    persistence = np.median([_autocorrelation(values)[1] for values, _ in histories])
    drifts = bool(drift > 0.25 or persistence > 0.99)
    return Patterns(_season(histories), drifts, _calendar(histories))
