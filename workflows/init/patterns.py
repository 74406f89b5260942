"""What the history of a series shows: its seasons, drift and spikes, and the calendar that it
follows. The last rows of each series are not looked at, as they are to test on."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from trainnet.data.raw_data import Array, RawData
from trainnet.data.series.calendar import holidays_of, on_circle
from trainnet.data.times import DAY, HOUR, WEEK, Times

History = tuple[Array, Times | None]

_MAX_SERIES = 60  # that are looked at
_MAX_TARGETS = 10  # that are searched for a season
_MAX_ROWS = 50_000  # that are looked at
_MAX_DAYS = 3650  # that are looked at
_FEWEST_HOLIDAYS = 6
_SURE_HOLIDAYS = 6  # a z score that chance does not reach in any of 250 countries
_SPIKY = 0.17
_BEFORE_TEST = 0.85  # the fraction of a series that lies before the usual test split
_ENOUGH_SERIES = 5  # chance does not give so many of them a faint peak at the same lag
_LONGEST_SEASON = 400
_CYCLES = {  # name -> the step that is too long for it, its unit, and the history that it needs
    "hour": (DAY, HOUR, 7 * DAY),
    "weekday": (WEEK, DAY, 6 * WEEK),
    "month": (28 * DAY, 30 * DAY, 700 * DAY),
}


@dataclass(frozen=True)
class Patterns:
    seasons: tuple[int, ...] = ()  # the main one, and any longer one
    drifts: bool = False
    calendar: tuple[str, ...] = ()
    holidays: str | None = None  # a country
    has_spikes: bool = False  # so that the median of what may come is far from the mean


def _histories(raw_data: RawData, target: int, unseen: int) -> Iterator[History]:
    """Yield one standardized target of some of the longer series, with its times."""
    assert raw_data.timeline
    edges = raw_data.timeline.edges
    times = raw_data.timeline.times
    longest_first = np.argsort(-np.diff(edges), kind="stable")
    for series in longest_first[:: max(len(longest_first) // (2 * _MAX_SERIES), 1)][:_MAX_SERIES]:
        start, stop = edges[series : series + 2]
        stop = max(min(start + int((stop - start) * _BEFORE_TEST), stop - unseen), start)
        rows = np.s_[max(start, stop - _MAX_ROWS) : stop]
        values = raw_data.targets[rows, target].astype(np.float64)
        if len(values) > 8 and np.ptp(values):
            yield (values - values.mean()) / values.std(), None if times is None else times[rows]


def _autocorrelation(values: Array) -> Array:
    """Return the autocorrelation at each lag, or 0 beyond half of the length."""
    spectrum = np.fft.rfft(values - values.mean(), 2 * len(values))
    products = np.fft.irfft(spectrum * spectrum.conj())[: len(values) // 2 + 1]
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


def _detrended(values: Array) -> Array:
    steps = np.arange(len(values)) - (len(values) - 1) / 2
    level: Array = values - steps * (steps @ values / (steps @ steps))
    return level


def _seasons(histories: list[History]) -> tuple[int, ...]:
    """Return the lags at which the values or their changes repeat: one, and any longer one."""
    of_each = np.array([_autocorrelation(np.diff(values)) for values, _ in histories])
    of_changes = of_each.mean(0)
    of_levels = np.mean([_autocorrelation(_detrended(values)) for values, _ in histories], 0)
    rows = sum(len(values) for values, _ in histories)
    chance = max(3.5 / rows**0.5, 0.06)  # noise alone seldom correlates more

    def level_returns(lag: int) -> bool:
        return bool(of_levels[lag] - of_levels[lag // 2] > max(0.3, chance))

    def stands_out(lag: int) -> bool:
        beside = of_changes[[lag - 1, lag + 1]].max()
        return bool(of_changes[lag] > max(beside + max(0.15, 1.5 * chance), chance))

    lags = _calendar_seasons(histories[0][1])
    if not lags:  # take the first peak that is about as high as the highest
        heights = of_levels
        peaks = [
            lag
            for lag in range(2, _LONGEST_SEASON)
            if of_levels[lag - 1] < of_levels[lag] >= of_levels[lag + 1] and level_returns(lag)
        ]
        if not peaks:
            heights = of_changes
            peaks = [lag for lag in range(3, _LONGEST_SEASON) if stands_out(lag)]
        lags = [lag for lag in peaks if heights[lag] > 0.8 * heights[peaks].max()][:1]
        if lags and heights is of_levels:
            lags = [_sharpened(of_levels, lags[0])]
    for lag in (lag for lag in lags if 1 < lag <= _LONGEST_SEASON):
        if of_changes[lag] > chance or level_returns(lag):
            return (lag, *_longer_season(of_each, lag, 3.5 / rows**0.5))
    return ()


def _sharpened(correlations: Array, lag: int) -> int:
    """Return the lag near this one whose multiples correlate most. One peak alone is blunt."""
    near = np.arange(lag - lag // 12, lag + lag // 12 + 1)
    count = np.clip(np.flatnonzero(correlations)[-1] // near[-1], 1, 8)
    return int(near[correlations[near[:, None] * np.arange(1, count + 1)].sum(1).argmax()])


def _longer_season(correlations: Array, season: int, chance: float) -> tuple[int, ...]:
    """Return the one multiple of a season at which far more series peak than at any other."""
    lags = np.arange(3 * season, min(13 * season, _LONGEST_SEASON), season)
    beside = np.maximum(correlations[:, lags - season], correlations[:, lags + season])
    heights = correlations[:, lags] - np.maximum(beside, 0)
    fractions = (heights > chance).mean(0)
    if len(lags) < 2 or fractions.max() < max(0.1, 3 * np.sort(fractions)[-2]):
        return ()
    peaks = heights[:, fractions.argmax()]
    peaks = peaks[peaks > chance]
    # `chance` holds for the mean of all series. That of a few of them strays further.
    if len(peaks) < _ENOUGH_SERIES and peaks.mean() <= chance * (len(heights) / len(peaks)) ** 0.5:
        return ()
    return (int(lags[fractions.argmax()]),)


def _surprises(values: Array, season: int) -> Array:
    """Return how far each value is from the median of its like in the seasons around it."""
    around = np.arange(len(values))[:, None] + season * np.array([-3, -2, -1, 1, 2, 3])
    is_inside = (around >= 0) & (around < len(values))
    nearby = np.where(is_inside, values.take(around, mode="clip"), values[:, None])
    surprises: Array = values - np.median(nearby, 1)
    return surprises


def _spikes(values: Array, season: int) -> float:
    """Return how far the mean lies from the median, in deviations of what is not foreseen."""
    surprises = _surprises(values, season)
    return float(abs(surprises.mean()) / max(surprises.std(), 1e-9))


def _holidays(histories: list[History]) -> str | None:
    """Return the country on whose public holidays the daily values stand out most, if any do."""
    import holidays

    by_day: dict[int, list[float]] = defaultdict(list)
    for values, times in histories:
        if times is None or not times.are_dates or not 0 < times.rhythm[1] <= DAY:
            return None
        days, firsts = np.unique(times.wall // DAY, return_index=True)
        means = np.add.reduceat(values, firsts) / np.diff(firsts, append=len(values))
        surprises = _surprises(means, len(times.weekdays) or 7)
        for day, surprise in zip(days.tolist(), surprises.tolist(), strict=True):
            by_day[day].append(surprise)
    days = np.array(sorted(by_day))[-_MAX_DAYS:]
    if len(days) < 300:
        return None
    surprises = np.array([np.mean(by_day[day]) for day in days.tolist()])
    # One freak day is a holiday in some country, and must not decide alone.
    surprises = surprises.clip(*np.quantile(surprises, [0.01, 0.99]))
    years = [day.year for day in days[[0, -1]].astype("datetime64[D]").tolist()]

    def evidence(country: str) -> float:
        """Return the z score of the mean surprise on that country's holidays."""
        own = surprises[np.isin(days, holidays_of(country, *years))]
        if len(own) < _FEWEST_HOLIDAYS:
            return 0
        return float(abs(own.mean() - surprises.mean()) * len(own) ** 0.5 / (surprises.std() or 1))

    # Of countries with the same holidays, such as a country and its territories, the larger wins.
    parts = holidays.list_supported_countries(include_aliases=False)
    best = max(parts, key=lambda country: (round(evidence(country), 6), len(parts[country])))
    return best if evidence(best) > _SURE_HOLIDAYS else None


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


def _calendar(histories: list[History]) -> tuple[str, ...]:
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
                angles = on_circle(times[firsts[1:]], name, times.rhythm) @ [1, np.pi]
                scores.append(_f_statistic(np.diff(means), angles))
        if scores and np.median(scores) > 3:
            found.append(name)
    return tuple(found)


def patterns_of(raw_data: RawData, unseen: int) -> Patterns:
    """Find the patterns, without looking at each series' last `unseen` rows.

    They are those of the first target that varies. If it has no season, a later one may give it.
    """
    if raw_data.targets.dtype.kind != "f":
        return Patterns()
    targets = range(min(raw_data.targets.shape[1], _MAX_TARGETS))
    by_target = filter(None, (list(_histories(raw_data, at, unseen)) for at in targets))
    histories = next(by_target, None)
    if not histories:
        return Patterns()
    drift = np.median([_drift(values) for values, _ in histories])
    persistence = np.median([_autocorrelation(values)[1] for values, _ in histories])
    drifts = bool(drift > 0.25 or persistence > 0.99)
    seasons = _seasons(histories)
    spikes = np.median([_spikes(values, seasons[0] if seasons else 1) for values, _ in histories])
    seasonal = histories
    while not seasons and (later := next(by_target, None)):
        if seasons := _seasons(later):
            seasonal = later
    return Patterns(
        seasons=seasons,
        drifts=drifts,
        calendar=_calendar(seasonal),
        holidays=_holidays(histories),
        has_spikes=bool(spikes > _SPIKY),
    )
