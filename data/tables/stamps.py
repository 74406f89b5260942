"""Parses one date or time of day, in any usual spelling. The lenient parser of pandas cannot stand
in: it misreads `Jan-24` and two-digit years, and swaps day and month to make a date fit."""

import re
from datetime import date
from typing import Literal

Order = Literal["dmy", "mdy", "ymd"]

_EPOCH = date(1970, 1, 1).toordinal()
_YEARS_AHEAD = 20  # a two-digit year lies at most this far in the future
_LONGEST = 64  # characters
_MONTHS = "january february march april may june july august september october november december"
_WEEKDAY = re.compile(r"\b(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*\b\.?,?")
_FILLER = re.compile(r"(?<=\d)(?:st|nd|rd|th)\b|\b(?:of|at)\b")
_PERIOD = re.compile(r"(\d{4})[-/ ]?([qwmh])(\d\d?)|([qwmh])(\d\d?)[-/ ](\d{4})")
_DATE = re.compile(r"(\d+|[a-z]+)[-/., 年]*(\d+|[a-z]+)?[-/., 月]*(\d+|[a-z]+)?[., 日]*", re.ASCII)
# Where the time of day starts: after a date, or at the start of a cell that has no date.
CLOCK = re.compile(
    r"(?:^|(?<=[\sT_]))\d\d?(?::\d\d|h\d\d|\s?[AaPp]\.?[Mm]\b)"
    r"|(?<=\d\s)\d\d?\.\d\d(?:\.\d\d)?$|(?<=\dT)\d{4}|(?<=\d{4}-\d\d-\d\d[ T])\d\d$"
)
_CLOCK_PARTS = re.compile(
    r"(\d\d?)(?:[:.h]?(\d\d)(?:[:.]?(\d\d)(?:[.,](\d+))?)?)?\s*(?:([ap])\.?m\.?)?\s*"
    r"(z|utc|gmt)?\s*(?:([-+])(\d\d?):?(\d\d)?)?"
    r"\s*(?:\(?(?:utc|[a-z]{1,4}[tz])\)?)?",  # a zone's name alone leaves the time local
    re.ASCII,
)


def split(stamp: str) -> tuple[str, str]:
    """Split a time stamp into its date and its time of day."""
    clock = CLOCK.search(stamp[:_LONGEST])
    if not clock:
        return stamp, ""
    day = stamp[: clock.start()].rstrip("T_ ,")
    rest = stamp[clock.start() :]
    if rest[-5:-4] == " " and rest[-4:].isdigit():  # as in `Wed Jan 1 00:00:00 2020`
        return day + rest[-5:], rest[:-5]
    return day, rest


def microseconds(clock: str) -> tuple[int, int | None] | None:
    """Return the microseconds since midnight and the zone's offset, if it has one. Text that is no
    time of day gives None."""
    if not clock:
        return 0, None
    if not (match := _CLOCK_PARTS.fullmatch(clock.strip().lower()[:_LONGEST])):
        return None
    hour, minute, second = (int(part or 0) for part in match.groups()[:3])
    if hour > (12 if match[5] else 24) or minute > 59 or second > 60:
        return None
    hour = hour % 12 + 12 * (match[5] == "p") if match[5] else hour
    fraction = int((match[4] or "").ljust(6, "0")[:6])
    offset = 0 if match[6] else None
    if match[7]:
        offset = int(f"{match[7]}1") * (int(match[8]) * 60 + int(match[9] or 0)) * 60 * 10**6
    return ((hour * 60 + minute) * 60 + second) * 10**6 + fraction, offset


def day_number(text: str, order: Order) -> int | None:
    """Return the days since 1970, or None if the text is no date. `order` decides only what the
    text leaves open."""
    text = _FILLER.sub("", _WEEKDAY.sub("", text[:_LONGEST].lower())).strip()
    try:
        if period := _PERIOD.fullmatch(text):
            year, unit, count = period.group(1, 2, 3) if period[1] else period.group(6, 4, 5)
            return _period_start(int(year), unit, int(count)).toordinal() - _EPOCH
        match = _DATE.fullmatch(text)
        parts = [part for part in match.groups() if part] if match else []
        return _date(parts, order, text).toordinal() - _EPOCH
    except (ValueError, OverflowError):
        return None


def _period_start(year: int, unit: str, count: int) -> date:
    if unit == "w":
        return date.fromisocalendar(year, count, 1)
    return date(year, (count - 1) * {"m": 1, "q": 3, "h": 6}[unit] + 1, 1)


def _date(parts: list[str], order: Order, text: str) -> date:
    if len(parts) == 1 and len(parts[0]) == 8:
        parts = [parts[0][:4], parts[0][4:6], parts[0][6:]]
    if named := [part for part in parts if part.isalpha()]:
        numbers = [part for part in parts if part.isdigit()]
        if len(named) > 1 or not numbers:
            raise ValueError(text)
        is_year_first = len(numbers[0]) == 4 or order == "ymd"
        year, *rest = numbers if is_year_first else numbers[::-1]
        return date(_year(year), _month(named[0]), int(rest[0]) if rest else 1)
    if len(parts) == 2 and re.fullmatch(r"\d{4}[-/年]\d\d?月?|\d\d?[-/]\d{4}", text):
        year, month = parts if len(parts[0]) == 4 else parts[::-1]
        return date(int(year), int(month), 1)
    first, second, third = parts
    if len(first) == 4 or (order == "ymd" and len(third) < 3):
        return date(_year(first), int(second), int(third))
    day, month = (second, first) if order == "mdy" else (first, second)
    return date(_year(third), int(month), int(day))


def _year(text: str) -> int:
    if len(text) not in (2, 4):
        raise ValueError(text)
    latest = date.today().year + _YEARS_AHEAD
    return int(text) if len(text) == 4 else latest - (latest - int(text)) % 100


def _month(word: str) -> int:
    matches = [len(word) > 2 and name.startswith(word) for name in _MONTHS.split()]
    return matches.index(True) + 1


def is_date(stamp: str) -> bool:
    day, clock = split(stamp.strip())
    is_day = any(day_number(day, order) is not None for order in ("dmy", "mdy", "ymd"))
    return is_day and microseconds(clock) is not None


def is_clock(stamp: str) -> bool:
    """Tell whether the text is a time of day with no date."""
    is_spelled = re.match(r"\d\d?(:\d\d|\.\d\d\.\d\d$|\s?[AaPp][Mm]$)", stamp.strip())
    return bool(is_spelled) and microseconds(stamp) is not None
