"""Parses one date or time of day, in any usual spelling. The lenient parser of pandas cannot stand
in: it misreads `Jan-24` and two-digit years, and swaps day and month to make a date fit."""

import re
from datetime import date
from functools import lru_cache
from itertools import pairwise
from typing import Literal, get_args
from unicodedata import normalize

# A span is a year that lies in two, such as `2019-20`.
Order = Literal["span", "dmy", "mdy", "ymd"]

_EPOCH = date(1970, 1, 1).toordinal()
_YEARS_AHEAD = 20  # a two-digit year lies at most this far in the future
_LONGEST = 64  # characters
# In English, German, French, Spanish, Italian, Portuguese and Dutch, without accents.
_MONTHS = (
    "january januar janner janvier enero gennaio janeiro januari",
    "february februar fevrier febrero febbraio fevereiro februari",
    "march marz mrz mars marzo marco maart mrt",
    "april avril abril aprile",
    "may mai mayo maggio maio mei",
    "june juni juin junio giugno junho",
    "july juli juillet julio luglio julho",
    "august aout agosto augustus",
    "september septembre septiembre settembre setembro",
    "october oktober octobre octubre ottobre outubro",
    "november novembre noviembre novembro",
    "december dezember decembre diciembre dicembre dezembro",
)
_WEEKDAY = re.compile(r"\b(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*\b\.?,?|^[a-z]+\.?, (?=\d\d?\D)")
_FILLER = re.compile(r"(?<=\d)(?:st|nd|rd|th)\b|\b(?:of|at|de)\b")
_PERIODS = (
    re.compile(r"(?P<year>\d{4})[-/ ]*(?P<unit>[qwmh]) ?(?P<count>\d\d?)"),
    re.compile(r"(?P<year>\d{4})[-/ ]+(?P<count>\d) ?(?P<unit>q)"),
    re.compile(r"(?P<unit>[qwmh]) ?(?P<count>\d\d?)[-/, ']+(?P<year>\d{4}|(?<![\d-])\d\d)"),
    re.compile(r"(?P<count>\d)\.? ?(?P<unit>q)[-/, ']*(?P<year>\d{4}|\d\d)"),
)
_UNIT_WORDS = {"q": r"quarter|quartal|qtr\.?|\bt|(?<=\d)[tk]", "w": r"week|wk|\bkw", "m": "mm"}
_NAMED_UNIT = re.compile(
    "|".join(f"(?P<{unit}>{words})(?![a-z])" for unit, words in _UNIT_WORDS.items())
)
_COUNT_IN_YEAR = (
    re.compile(r"(?P<year>(?:19|20)\d\d)[-/_] ?(?P<count>[0-4]?\d|5[0-3])"),
    re.compile(r"(?P<count>[0-4]?\d|5[0-3])[-/](?P<year>(?:19|20)\d\d)"),
)
_FISCAL_YEAR = re.compile(r"fy[ ']?(\d{4}|\d\d)(?:[-/](?:\d{4}|\d\d))?", re.I)
_SPAN = re.compile(r"(?:fy ?)?(\d{4})[-/](?:\d\d)?(\d\d)")
# A range, whose start has a year or a time of day, and whose end has a date if its start is one.
_RANGE = re.compile(
    r"(.*\d:\d\d.*?) (?:-|\u2013|to) .*\d|(.*\d{4}.*?)(?: (?:-|\u2013|to) .*|/)\d{4}"
)
_CLOCK_RANGE = re.compile(r"\d\d?:\d\d[-\u2013]\d\d?:\d\d")
_ELAPSED = re.compile(r"(?:(\d{1,5}):(?=[0-5]\d:))?(\d{1,5}):([0-5]\d)(?:[.,](\d+))?", re.ASCII)
_ROMAN = ("I", "II", "III", "IV", "V", "VI", "VII", "VIII", "IX", "X", "XI", "XII")
_DATE = re.compile(r"(\d+|[a-z]+)[-/.,: ]*(\d+|[a-z]+)?[-/.,: ]*(\d+|[a-z]+)?[., ]*", re.ASCII)
_EASTERN_MARKS = str.maketrans("年月日년월일", "-- -- ")
# Where the time of day starts: after a date, or at the start of a cell that has no date.
_CLOCK = re.compile(
    r"(?:^|(?<=[\sT_])|(?<=\D\d{4}:))\d\d?(?::\d\d|h\d\d|\s?[AaPp]\.?[Mm]\b)"
    r"|(?<=\d\s)\d\d?\.\d\d(?:\.\d\d(?:\.\d+)?)?(?: ?[AP]M)?$|(?<=\dT)\d{4}|(?<=^\d{8}[ _:-])\d{4}"
    r"|(?<=\d{4}-\d\d-\d\d[ T])\d\d$"
)
_CLOCK_PARTS = re.compile(
    r"(\d\d?)(?:[:.h]?(\d\d)(?:[:.]?(\d\d)(?:[.,](\d+))?)?)?\s*(?:([ap])\.?m\.?)?\s*"
    r"(z|utc|gmt)?\s*(?:([-+])(\d\d?):?(\d\d)?)?"
    r"\s*(?:utc|[a-z]{1,4}[tz]|[(\[][a-z /_]+[)\]]?)?",  # a zone's name alone leaves the time local
    re.ASCII,
)


def start_of(stamp: str) -> str:
    """Return the start of a range of times, and any other text as it is."""
    if _CLOCK_RANGE.fullmatch(stamp):
        return re.split("[-\u2013]", stamp)[0]
    span = _RANGE.match(stamp[: 2 * _LONGEST])
    return span[1] or span[2] if span and len(span[1] or span[2]) > 4 else stamp


def split(stamp: str) -> tuple[str, str]:
    """Split a time stamp into its date and its time of day."""
    stamp = start_of(stamp)
    clock = _CLOCK.search(stamp[:_LONGEST])
    if not clock:
        return stamp, ""
    day = stamp[: clock.start()].rstrip("T_ ,:-")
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
    if match[7] and int(match[8]) > 14:
        return None
    if match[7]:
        offset = int(f"{match[7]}1") * (int(match[8]) * 60 + int(match[9] or 0)) * 60 * 10**6
    return ((hour * 60 + minute) * 60 + second) * 10**6 + fraction, offset


def time_of_day(stamp: str) -> int | None:
    """Return the microseconds since midnight of a time of day, with or without a date before it."""
    clock = split(stamp)[1] or stamp
    parsed = microseconds(clock) if clock else None
    return parsed[0] if parsed else None


def elapsed(text: str) -> int | None:
    """Return the microseconds of a stopwatch's reading, such as `26:10:00` or `33:20.0`."""
    if not (match := _ELAPSED.fullmatch(text)) or not (match[1] or match[4]):
        return None
    hours, minutes, seconds = (int(part or 0) for part in match.groups()[:3])
    return ((hours * 60 + minutes) * 60 + seconds) * 10**6 + int((match[4] or "").ljust(6, "0")[:6])


def day_number(text: str, order: Order) -> int | None:
    """Return the days since 1970, or None if the text is no date. `order` decides only what the
    text leaves open."""
    return _day_number(text[:_LONGEST], order)


@lru_cache(1 << 13)  # several steps of reading look at the same sample of cells
def _day_number(text: str, order: Order) -> int | None:
    text = _FILLER.sub("", _WEEKDAY.sub("", _plain(text.translate(_EASTERN_MARKS)))).strip(" -")
    try:
        if order == "span":
            span = _SPAN.fullmatch(text)
            is_span = span and (int(span[1]) + 1) % 100 == int(span[2])
            return date(int(span[1]), 1, 1).toordinal() - _EPOCH if span and is_span else None
        short = _NAMED_UNIT.sub(lambda word: str(word.lastgroup), _without_fiscal_mark(text))
        if period := next(filter(None, (form.fullmatch(short) for form in _PERIODS)), None):
            start = _period_start(_year(period["year"]), period["unit"], int(period["count"]))
            return start.toordinal() - _EPOCH
        match = _DATE.fullmatch(text)
        parts = [part for part in match.groups() if part] if match else []
        return _date(parts, order, text).toordinal() - _EPOCH
    except (ValueError, OverflowError):
        return None


def fiscal_year(text: str) -> int | None:
    """Return the first year that text such as `FY19` or `FY 2019-20` names."""
    match = _FISCAL_YEAR.fullmatch(text)
    return _year(match[1]) if match else None


def _without_fiscal_mark(text: str) -> str:
    return _FISCAL_YEAR.sub(lambda match: f" {_year(match[1])}", text).strip()


def count_in_year(text: str) -> int | None:
    """Return `2019-41` or `41/2019` as 201941. Only the whole column can tell whether it counts
    weeks, months or quarters."""
    match = next(filter(None, (form.fullmatch(text) for form in _COUNT_IN_YEAR)), None)
    return int(match["year"]) * 100 + int(match["count"]) if match else None


def _period_start(year: int, unit: str, count: int) -> date:
    if unit == "w":
        return date.fromisocalendar(year, count, 1)
    return date(year, (count - 1) * {"m": 1, "q": 3, "h": 6}[unit] + 1, 1)


def _date(parts: list[str], order: Order, text: str) -> date:
    if len(parts) == 1 and len(parts[0]) == 8:
        parts = [parts[0][:4], parts[0][4:6], parts[0][6:]]
    if any(map(str.isalpha, parts)):
        return _date_with_name(parts, order)
    if len(parts) == 2 and re.fullmatch(r"\d{4}[-/] ?\d\d?|\d\d?[-/]\d{4}", text):
        year, number = parts if len(parts[0]) == 4 else parts[::-1]
        return date(int(year), int(number), 1)
    first, second, third = parts
    if len(first) == 4 or (order == "ymd" and len(third) < 3):
        return date(_year(first), int(second), int(third))
    day, number = (second, first) if order == "mdy" else (first, second)
    return date(_year(third), int(number), int(day))


def _date_with_name(parts: list[str], order: Order) -> date:
    """Read a date whose month is a name. Any other parts raise a ValueError."""
    (name,) = filter(str.isalpha, parts)
    numbers = list(filter(str.isdigit, parts))
    is_year_first = order == "ymd" or (bool(numbers) and len(numbers[0]) == 4)
    year, *rest = numbers if is_year_first else numbers[::-1]
    return date(_year(year), month(name) or 0, int(rest[0]) if rest else 1)


def _year(text: str) -> int:
    if len(text) not in (2, 4):
        raise ValueError(text)
    latest = date.today().year + _YEARS_AHEAD
    return int(text) if len(text) == 4 else latest - (latest - int(text)) % 100


def _plain(text: str) -> str:
    """Return the start of a text in lower case, without accents."""
    text = text[:_LONGEST].lower()
    return text if text.isascii() else re.sub("[\u0300-\u036f]", "", normalize("NFKD", text))


def month(word: str) -> int | None:
    """Return the number of the month that a name, or three letters or more of it, stands for."""
    start = " " + _plain(word).rstrip(".")
    found = [number for number, names in enumerate(_MONTHS, 1) if start in f" {names}"]
    return found[0] if len(start) > 3 and len(found) == 1 else None


def count(text: str) -> int | None:
    """Return the number in a part of a time, such as `Mar`, `Q3`, `III` or `03-04`."""
    if text in _ROMAN:
        return _ROMAN.index(text) + 1
    numbered = re.fullmatch(r"\D*(\d{1,5})(?: ?- ?\d+)?\D*", text[:_LONGEST], re.ASCII)
    return int(numbered[1]) if numbered else month(text)


def lack_years(days: list[str], have_clocks: bool) -> bool:
    """Tell whether dates such as `01-Jan` hold a day and no year. A month of a year has no time of
    day, and is followed by another month."""
    found = [re.fullmatch(r"([0-3]?\d)\W+(\D+)|(\D+)\W([0-3]?\d)", day) for day in days if day]
    months = [month((match[2] or match[3]).strip()) if match else None for match in found]
    if not months or not all(months):
        return False
    changes = sum(first != second for first, second in pairwise(months))
    return have_clocks or 0 < changes < len(months) / 2


def is_date(stamp: str) -> bool:
    return is_sure_date(stamp) or count_in_year(stamp.strip()) is not None


def is_sure_date(stamp: str) -> bool:
    """Tell whether the text is a date that needs no column to show it, as `2015-19` does."""
    day, clock = split(stamp.strip())
    is_day = any(day_number(day, order) is not None for order in get_args(Order))
    return is_day and microseconds(clock) is not None


def is_clock(stamp: str) -> bool:
    """Tell whether the text is a time of day with no date."""
    is_spelled = re.match(r"\d\d?(:\d\d|\.\d\d\.\d\d$|\s?[AaPp][Mm]$)", stamp.strip())
    return bool(is_spelled) and time_of_day(stamp) is not None
