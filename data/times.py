"""Times of rows: their rhythm, the times that follow them, and the periods that they fall in."""

import re
from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta, tzinfo
from functools import cached_property
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]


SECOND = 10**6
HOUR = 3600 * SECOND
DAY = 86400 * SECOND
WEEK = 7 * DAY
NO_TIME = np.iinfo(np.int64).min

_UNITS = {"s": SECOND, "min": 60 * SECOND, "h": HOUR, "d": DAY, "w": WEEK}
_MONTH_UNITS = {"mo": 1, "q": 3, "y": 12}
_MONDAY = -3 * DAY  # 1970 began on a Thursday
_RECENT = 20_000  # rows that show a rhythm


def months_of(wall: Array) -> Array:
    """Return the whole months since 1970."""
    return wall.view("datetime64[us]").astype("datetime64[M]").view(np.int64)


def month_starts(months: Array) -> Array:
    return months.view("datetime64[M]").astype("datetime64[us]").view(np.int64)


def weekdays_of(wall: Array) -> Array:
    """Return each day of the week, from Monday's 0."""
    return np.asarray((wall - _MONDAY) // DAY % 7)


def _days_of_month(wall: Array) -> Array:
    """Return each day of the month, counted from 0, with -1 for a month's last day."""
    days = (wall - month_starts(months_of(wall))) // DAY
    return np.where(months_of(wall + DAY) > months_of(wall), -1, days)


def _usual_step(steps: Array) -> int:
    """Return the most common step, or the median step if the steps jitter."""
    values, counts = np.unique(steps[steps > 0], return_counts=True)
    if not len(values):
        return 0
    is_steady = counts.max() >= counts.sum() / 3
    return int(values[counts.argmax()] if is_steady else np.median(steps[steps > 0]))


@dataclass(frozen=True)
class Times:
    """Times are int64 ticks: microseconds since 1970, in UTC when there are `offsets`. Plain
    numbers, such as years or elapsed seconds, are kept in millionths."""

    instants: Array
    offsets: Array | None = None
    zone: tzinfo | None = None
    are_dates: bool = True
    forms: tuple[str, ...] = ()  # how the file spelled them, such as `dmy` or `hhmm`
    per_number: int = SECOND  # the ticks in 1, for plain numbers

    @classmethod
    def of_ticks(cls, ticks: Array) -> "Times":
        """Make times from ticks as floats, where NaN is a row without a time."""
        return cls(np.zeros(len(ticks), np.int64)).later_by(ticks)

    @classmethod
    def of_numbers(cls, values: Array) -> "Times":
        per_number = 1 if (np.abs(values) > 4e12).any() else SECOND  # millionths would overflow
        return replace(cls.of_ticks(values * per_number), are_dates=False, per_number=per_number)

    @property
    def is_lost(self) -> Array:
        return np.asarray(self.instants == NO_TIME)

    @property
    def known(self) -> Array:
        """Return the instants of the rows that have a time."""
        return np.asarray(self.instants[~self.is_lost])

    @property
    def floats(self) -> Array:
        """Return the instants as `of_ticks` takes them."""
        return np.where(self.is_lost, np.nan, self.instants)

    def later_by(self, ticks: Array) -> "Times":
        is_lost = ~(np.abs(ticks) < 2**62) | self.is_lost
        moved = self.instants + np.rint(np.where(is_lost, 0, ticks)).astype(np.int64)
        return replace(self, instants=np.where(is_lost, NO_TIME, moved))

    def __getitem__(self, rows: Array | slice) -> "Times":
        offsets = None if self.offsets is None else self.offsets[rows]
        return replace(self, instants=self.instants[rows], offsets=offsets)

    def joined(self, later: "Times") -> "Times":
        offsets = (
            None if self.offsets is None else np.append(self.offsets, later.wall - later.instants)
        )
        return replace(self, instants=np.append(self.instants, later.instants), offsets=offsets)

    def __len__(self) -> int:
        return len(self.instants)

    @property
    def wall(self) -> Array:
        """Return the times as a local clock shows them."""
        return self.instants if self.offsets is None else self.instants + self.offsets

    @cached_property
    def rhythm(self) -> tuple[int, int]:
        """Return the usual step as (months, ticks), of which one is 0. Both are 0 for a single
        row."""
        recent = self[-_RECENT:]
        step = _usual_step(np.diff(recent.wall))
        if self.are_dates and step >= 27 * DAY and (step % WEEK or step > 60 * DAY):
            months = np.diff(months_of(recent.wall))
            if (months == _usual_step(months)).mean() > 0.7:
                return _usual_step(months), 0
        return 0, step

    @property
    def _counts_days(self) -> bool:
        """Days go by the wall clock, which a clock change moves, and hours by elapsed time."""
        return self.are_dates and (self.rhythm[0] > 0 or self.rhythm[1] >= DAY)

    def skips(self, where: Array | bool = True) -> int:
        """Count the places where a usual step or more is left out, other than at the same time of
        most weeks, as nights and weekends are. `where` marks the steps to look at."""
        months, step = self.rhythm
        if months:
            ticks = months_of(self.wall)
        elif self._counts_days:
            ticks = self.wall
        else:
            ticks = self.instants
        is_skip = (np.diff(ticks) > 1.5 * (months or step)) & where
        if self.are_dates and 0 < step < WEEK and is_skip.any():
            phases = np.unique(self.wall[:-1] % WEEK, return_inverse=True)[1]
            skipped = np.bincount(phases, is_skip)
            is_skip &= ((skipped < 2) | (skipped < 0.6 * np.bincount(phases)))[phases]
        return int(is_skip.sum())

    @cached_property
    def weekdays(self) -> tuple[int, ...]:
        """Return the weekdays that the times fall on, or none if there are too few times to
        tell."""
        days = np.unique(self.wall[-_RECENT:] // DAY)
        months, step = self.rhythm
        if (
            not self.are_dates
            or months
            or step >= WEEK
            or np.ptp(days) < (9 if step <= DAY else 21)
        ):
            return ()
        visits = np.bincount(weekdays_of(days * DAY), minlength=7)
        return tuple(np.flatnonzero(visits > visits.max() / 5).tolist())  # others are exceptions

    def following(
        self, count: int, rhythm: tuple[int, int] = (0, 0), weekdays: tuple[int, ...] = ()
    ) -> "Times":
        """Return the next times, on the weekdays, hours and days of the month that these fall on.
        `rhythm` and `weekdays` stand in when these are too few to show their own."""
        months, step = next(filter(any, (self.rhythm, rhythm, (0, DAY))))
        if step == rhythm[1] or (self.are_dates and DAY < max(step, rhythm[1]) < WEEK):
            weekdays = self.weekdays or weekdays
        else:
            weekdays = self.weekdays
        ahead = np.arange(1, count + 1)
        offset = 0 if self.offsets is None else int(self.offsets[-1])
        if not self.are_dates:
            return replace(self, instants=self.instants[-1] + step * ahead)
        wall = self._in_months(months * ahead) if months else self._in_steps(step, count, weekdays)
        if self.offsets is None:
            return replace(self, instants=wall)
        offsets = np.full(count, offset)
        if self.zone and (months or step >= DAY):
            offsets = np.array([self._offset(tick, is_wall=True) for tick in wall.tolist()])
            return replace(self, instants=wall - offsets, offsets=offsets)
        if self.zone:
            offsets = np.array([self._offset(tick, False) for tick in (wall - offset).tolist()])
        return replace(self, instants=wall - offset, offsets=offsets)

    def _offset(self, tick: int, is_wall: bool) -> int:
        moment = datetime(1970, 1, 1) + timedelta(microseconds=tick)
        moment = moment.replace(tzinfo=self.zone if is_wall else UTC).astimezone(self.zone)
        return (moment.utcoffset() or timedelta()) // timedelta(microseconds=1)

    def _in_months(self, ahead: Array) -> Array:
        seen = self.wall[-48:]
        days = seen // DAY
        clock = seen[-1] % DAY
        past = months_of(seen)
        future = months_of(seen)[-1] + ahead

        def edges(months: Array) -> list[Array]:
            """Return each month's last and first day, then its last and first working day."""
            last = month_starts(months + 1) // DAY - 1
            first = month_starts(months) // DAY
            back, forth = (weekdays_of(day * DAY) for day in (last, first))
            return [last, first, last - np.maximum(back - 4, 0), first + (forth > 4) * (7 - forth)]

        for then, later in zip(edges(past), edges(future), strict=True):
            if (then == days).mean() > 0.85:  # a holiday may move one
                wall: Array = later * DAY + clock
                return wall
        day_of_month = np.sort((days - edges(past)[1])[-12:])[len(days[-12:]) * 2 // 3]
        last, first, *_ = edges(future)
        return np.asarray(np.minimum(first + day_of_month, last) * DAY + clock)

    def _in_steps(self, step: int, count: int, weekdays: tuple[int, ...]) -> Array:
        seen = self.wall[-_RECENT:]
        span = np.ptp(seen)
        clocks = seen % DAY
        dates = {int(date) for date in _days_of_month(seen)} if 9 * DAY < step < 20 * DAY else set()
        dates = dates if len(dates) <= 3 and len(seen) > 8 else set()  # such as the 1st and 15th
        weekdays = weekdays if 0 < len(weekdays) < 7 else ()
        step = DAY if dates or (weekdays and step > DAY) else step
        has_hours = step < DAY and span >= 2 * DAY and np.ptp(clocks) < DAY - 2 * step
        found: list[int] = []
        tick = int(self.wall[-1])
        while len(found) < count:
            tick += step
            if has_hours and not clocks.min() <= tick % DAY <= clocks.max():
                tick += (int(clocks.min()) - tick) % DAY
            is_open = not weekdays or (tick - _MONDAY) // DAY % 7 in weekdays
            if is_open and (not dates or _days_of_month(np.array([tick]))[0] in dates):
                found.append(tick)
        return np.array(found, np.int64)

    def periods(self, every: str) -> tuple[Array, "Period"]:
        """Return the number of the period that each time falls in, and the period itself."""
        period = Period.of(every)
        if period.months:
            return months_of(self.wall) // period.months, period
        if period.ticks >= DAY or self.offsets is None:
            return (self.wall - period.origin) // period.ticks, period
        period = replace(period, origin=-int(self.offsets[0]), is_elapsed=True)
        return (self.instants - period.origin) // period.ticks, period

    def starts_of(self, numbers: Array, period: "Period", near: Array) -> "Times":
        """Return when the numbered periods begin. `near` has a row in or before each, which gives
        its UTC offset."""
        ticks = numbers * period.ticks + period.origin
        ticks = month_starts(numbers * period.months) if period.months else ticks
        if self.offsets is None:
            return replace(self, instants=ticks)
        offsets = self.offsets[near]
        instants = ticks if period.is_elapsed else ticks - offsets
        return replace(self, instants=instants, offsets=offsets)

    def written(self) -> list[str]:
        """Return the times as ISO 8601 text, no finer than they need."""
        if not self.are_dates:
            numbers = (self.instants / self.per_number).tolist()
            return [f"{number:.6f}".rstrip("0").rstrip(".") for number in numbers]
        wall = self.wall
        is_daily = self.offsets is None and not (wall % DAY).any()
        unit: Literal["D", "s", "us"] = "s"
        if is_daily:
            unit = "D"
        elif (wall % SECOND).any():
            unit = "us"
        stamps = np.datetime_as_string(wall.view("datetime64[us]"), unit).tolist()
        texts = [stamp.replace("T", " ") for stamp in stamps]
        if self.offsets is None:
            return texts
        minutes = (self.offsets // (60 * SECOND)).tolist()
        zones = {
            m: f"{'-' if m < 0 else '+'}{abs(m) // 60:02}:{abs(m) % 60:02}" for m in set(minutes)
        }
        return [text + zones[offset] for text, offset in zip(texts, minutes, strict=True)]


@dataclass(frozen=True)
class Period:
    """A period lasts a number of months or a number of ticks. Weeks begin on Monday. Periods count
    from 1970, whereas those of pandas count from the first row and so would differ between
    files."""

    months: int
    ticks: int
    origin: int = 0
    is_elapsed: bool = False

    @classmethod
    def of(cls, every: str) -> "Period":
        count, unit = re.findall(r"\d+|\D+", every)
        origin = _MONDAY if unit == "w" else 0
        return cls(int(count) * _MONTH_UNITS.get(unit, 0), int(count) * _UNITS.get(unit, 0), origin)


def duration(steps: int, rhythm: tuple[int, int]) -> str:
    """Return the length of `steps` steps in words, such as `2 years` or `36 hours`."""
    months, ticks = (steps * part for part in rhythm)
    sizes = {"day": DAY, "hour": HOUR, "minute": 60 * SECOND, "second": SECOND}
    if months:
        sizes = {"year": 12, "month": 1}
    elif rhythm[1] % WEEK == 0:
        sizes = {"week": WEEK}
    total = months or ticks
    unit = next((name for name, size in sizes.items() if total % size == 0), "second")
    plural = "" if total == sizes[unit] else "s"
    return f"{total / sizes[unit]:,g} {unit}{plural}"
