"""What the history of a series shows: its season, its drift, and the calendar cycles that it
follows. Only rows before the test split are looked at."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from trainnet.data.raw_data import Array, RawData
from trainnet.data.times import DAY, HOUR, WEEK, Times

_SERIES, _ROWS = 30, 50_000  # that are looked at
_SEEN = 0.85
_LONGEST_SEASON = 400


@dataclass(frozen=True)
class Patterns:
    season: int | None
    drifts: bool
    calendar: tuple[str, ...]


def _histories(raw_data: RawData) -> Iterator[tuple[Array, Times | None]]:
    """The first target of the longest few series."""
    assert raw_data.timeline
    edges, times = raw_data.timeline.edges, raw_data.timeline.times
    for chunk in np.argsort(-np.diff(edges), kind="stable")[:_SERIES]:
        start, stop = edges[chunk : chunk + 2]
        stop = start + int((stop - start) * _SEEN)
        rows = np.s_[max(start, stop - _ROWS) : stop]
        values = raw_data.targets[rows, 0].astype(np.float64)
        if len(values) > 8 and np.ptp(values):
            yield (values - values.mean()) / values.std(), None if times is None else times[rows]


def _correlations(values: Array) -> Array:
    """With itself, at each lag."""
    spectrum = np.fft.rfft(values - values.mean(), 2 * len(values))
    products = np.fft.irfft(spectrum * spectrum.conj())[: len(values) // 3 + 1]
    padded: Array = np.zeros(2 * _LONGEST_SEASON)
    padded[: len(products)] = (products / max(products[0], 1e-30))[: len(padded)]
    return padded


def _seasons(times: Times | None) -> list[int]:
    """The steps in a day, a week or a year, as the rows really come."""
    if times is None or not times.are_dates:
        return []
    months, step = times.rhythm
    if months or step >= WEEK:
        return [12 // months if months else round(365.25 * DAY / step)]
    periods = [unit for unit in (DAY, WEEK) if step < unit]
    counts = (np.unique(times.wall // unit, return_counts=True)[1] for unit in periods)
    return [int(np.median(count)) for count in counts]


def _season(histories: list[tuple[Array, Times | None]]) -> int | None:
    """A lag at which the steps between values repeat."""
    echo = np.mean([_correlations(np.diff(values)) for values, _ in histories], 0)
    level = np.mean([_correlations(values) for values, _ in histories], 0)
    rows, times = sum(len(values) for values, _ in histories), histories[0][1]
    chance = max(3.5 / rows**0.5, 0.06)

    def stands_out(lag: int) -> bool:
        return bool(echo[lag] > chance or level[lag] - level[lag // 2] > max(0.3, chance))

    seasons = [lag for lag in _seasons(times) if 1 < lag <= _LONGEST_SEASON]
    if not seasons:  # the first lag at which either rises again to about its highest
        peaks = [
            lag
            for lag in range(2, _LONGEST_SEASON)
            if level[lag - 1] < level[lag] >= level[lag + 1]
        ]
        peaks = [lag for lag in peaks if level[lag] - level[lag // 2] > max(0.3, chance)]
        peaks = peaks or [
            lag
            for lag in range(5, _LONGEST_SEASON)
            if echo[lag] > max(0.4, chance) > echo[lag // 2]
        ]
        seasons = [lag for lag in peaks if level[lag] > 0.8 * level[peaks].max()][:1]
    return next(filter(stands_out, seasons), None)


def _drift(values: Array) -> float:
    """The share of the variance that lies between the quarters of the history."""
    return float(np.var([part.mean() for part in np.array_split(values, 4)]))


def _follows(values: Array, places: Array) -> float:
    """The F statistic of the values' means at each place of a cycle."""
    groups = np.unique(places, return_inverse=True)[1]
    sizes = np.bincount(groups)
    between = float((np.bincount(groups, values - values.mean()) ** 2 / sizes).sum())
    within = max(float(values.var()) * len(values) - between, 1e-9)
    return between / max(len(sizes) - 1, 1) / (within / max(len(values) - len(sizes), 1))


def _calendar(histories: list[tuple[Array, Times | None]]) -> tuple[str, ...]:
    found = []
    # Cycle -> the step that is too long for it, its part, and the history that it needs.
    cycles = {"hour": (DAY, HOUR, 7 * DAY), "weekday": (WEEK, DAY, 6 * WEEK)}
    for name, (limit, part, needed) in (
        cycles | {"month": (28 * DAY, 30 * DAY, 700 * DAY)}
    ).items():
        scores = []
        for values, times in histories:
            if times is None or not times.are_dates or times.rhythm[0]:
                return ()
            if times.rhythm[1] < limit and np.ptp(times.instants) >= needed:
                # Changes from one part to the next, since neighbouring levels are not independent.
                _, firsts = np.unique(times.wall // part, return_index=True)
                means = np.add.reduceat(values, firsts) / np.diff(firsts, append=len(values))
                angles = times[firsts[1:]].cyclic(name) @ [1, np.pi]
                scores.append(_follows(np.diff(means), angles))
        found += [name] if scores and np.median(scores) > 3 else []
    return tuple(found)


def patterns_of(raw_data: RawData) -> Patterns:
    histories = list(_histories(raw_data)) if raw_data.targets.dtype.kind == "f" else []
    if not histories:
        return Patterns(None, False, ())
    drift = np.median([_drift(values) for values, _ in histories])
    memory = np.median([_correlations(values)[1] for values, _ in histories])
    return Patterns(_season(histories), bool(drift > 0.25 or memory > 0.99), _calendar(histories))
