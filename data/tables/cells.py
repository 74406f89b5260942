"""What a cell's text stands for: nothing, a number or a word."""

import re
from collections.abc import Iterable, Sequence
from functools import lru_cache
from typing import Literal
from unicodedata import normalize

Decimal = Literal[".", ","]

# In any letter case. The second kind may be a word in a column of words, such as `None`.
MISSING = frozenset(["", "na", "n/a", "nan", "-nan", "?", "null", "#n/a", "<na>", "nat", "\\n"])
NOT_A_NUMBER = MISSING | {
    *("none", "nil", "missing", "n.a.", "-", "--", "\u2013", "\u2014", ".", ".."),
    *("inf", "+inf", "-inf", "infinity", "-infinity"),
    *("#div/0!", "#value!", "#ref!", "#num!", "#name?", "#null!"),
}

_LOOKALIKES = str.maketrans("\u2212\u2013\u2019", "--'")
_SIGN = re.compile(
    r" ?(R?\$|[€£¥₹₽₩₺%]|EUR|USD|GBP|CHF|JPY|CNY|INR|CAD|AUD|SEK|NOK|DKK|PLN|kr\b\.?|zł|Kč) ?"
)
_NEGATIVE = re.compile(r"\((.+)\)|(.+)-")  # as accountants write it
_FLAG = re.compile(r"(?<=\d) ?[*#†]+$")  # refers to a footnote
_SIZE = re.compile(r"(?<=\d)(?: (?![KB]))?(k|K|M|B|bn)$")  # `290 K` and `512 B` have units
_SIZES = {"k": 1e3, "K": 1e3, "M": 1e6, "B": 1e9, "bn": 1e9}
_BOUND = re.compile(r"^([<>]=?|[≤≥]) ?")
_UNIT = re.compile(r"(?<=\d)\s?((?:[^\W\d_]|°)[\w°/^%]{0,11})$")
_NUMBERS = {
    decimal: re.compile(
        rf"[-+]?(?:(?:\d+|[1-9]\d{{0,2}}(?P<mark>[{other} '])(?:\d{{2,3}}(?P=mark))*\d{{3}})"
        rf"(?:[{decimal}]\d*)?|[{decimal}]\d+)(?:[eE][-+]?\d+)?",
        re.ASCII,
    )
    for decimal, other in (".,", ",.")
}
_PLAIN = {decimal: re.compile(rf"-?[0-9]+(?:[{decimal}][0-9]+)?") for decimal in ".,"}
_LONGEST_NUMBER = 400  # characters


def number(cell: str, decimal: Decimal) -> float | None:
    """Parse a cell as a number, or return None. Thousands separators, currency signs and `%` are
    ignored. `1.5K` is 1,500, `<1` is half of 1, and any other bound stands for itself."""
    if len(cell) > _LONGEST_NUMBER:
        return None
    if _PLAIN[decimal].fullmatch(cell):
        return float(cell.replace(",", "."))
    return _spelled_number(cell, decimal)


@lru_cache(1 << 13)  # several steps of reading look at the same sample of cells
def _spelled_number(cell: str, decimal: Decimal) -> float | None:
    text = cell if cell.isascii() else normalize("NFKC", cell).translate(_LOOKALIKES)
    text, signs = _SIGN.subn("", text.strip())
    if signs and text == "-":  # an accountant's zero
        return 0.0
    text = _FLAG.sub("", text)
    factor = 0.5 if text.startswith(("<", "≤")) and "-" not in text[:4] else 1.0
    text = _BOUND.sub("", text)
    if size := _SIZE.search(text):
        text = text[: size.start()]
        factor *= _SIZES[size[1]]
    if negative := _NEGATIVE.fullmatch(text):
        text = f"-{negative[1] or negative[2]}"
    if not (match := _NUMBERS[decimal].fullmatch(text)):
        return None
    value = float(text.replace(match["mark"] or " ", "").replace(",", "."))
    return value if factor == 1 else float(f"{value * factor:.15g}")


def shorthand(cell: str) -> str | None:
    """Return the mark in a number such as `1.5K` or `<1`, which could be a label too."""
    found = _BOUND.match(cell) or _SIZE.search(cell)
    return found[1] if found else None


def unit(cell: str) -> str | None:
    """Return the unit of an amount such as `12 kg` or `3.5m/s`, which is no number as it stands."""
    found = _UNIT.search(cell[:_LONGEST_NUMBER])
    return found[1] if found and is_number(cell[: found.start()]) and not is_number(cell) else None


def size(cell: str) -> str | None:
    """Return the `k` of a number such as `500k`."""
    found = _SIZE.search(cell[:_LONGEST_NUMBER])
    return found[1] if found and is_number(cell) else None


def without_unit(cell: str, unit: str) -> str:
    """Return a cell's amount in `unit`. `500k` among `5m` is in another, and gives no number."""
    if cell.endswith(unit):
        return cell.removesuffix(unit).strip()
    return f"{cell} in another unit" if size(cell) else cell


def of_unlike_signs(cells: Iterable[str]) -> list[str]:
    """Return a number for each currency among these, or a percentage and a plain number. A bare
    amount among prices, or a bare 0, has no other scale."""
    examples = {}
    for cell in filter(re.compile("[1-9]").search, cells):
        if is_number(cell):
            sign = _SIGN.search(cell)
            examples[sign[1] if sign else ""] = cell
    return [cell for sign, cell in examples.items() if sign or "%" in examples]


def is_number(cell: str) -> bool:
    return number(cell, ".") is not None or number(cell, ",") is not None


def are_codes(cells: Sequence[str]) -> bool:
    """Tell whether a few numbers repeat, of which some differ only in spelling, as 1.1 and 1.10."""
    spellings = {cell.removesuffix(".0") for cell in cells}
    if len(spellings) > len(cells) / 3:
        return False
    return len({number(cell, ".") or cell for cell in spellings}) < len(spellings)


def is_blank(cell: str) -> bool:
    """Tell whether a cell counts as a gap in a column of numbers."""
    return cell.strip().lower() in NOT_A_NUMBER


def decimal_shown(cells: Iterable[str]) -> Decimal | None:
    """Return the decimal mark that most of these cells need in order to be numbers. `1,234` needs
    neither."""
    lead = sum((number(cell, ".") is not None) - (number(cell, ",") is not None) for cell in cells)
    if lead == 0:
        return None
    return "." if lead > 0 else ","


def thousands_example(cells: Iterable[str]) -> str | None:
    """Return a cell whose mark must separate thousands: one such as 1.013 beside 962, where every
    mark has three digits after it and no number without one has four."""
    numbers = [cell for cell in cells if is_number(cell)]
    bare = sorted(abs(int(cell)) for cell in numbers if re.fullmatch("-?[0-9]+", cell))
    marked = [cell for cell in numbers if "." in cell or "," in cell]
    if not marked or not bare or bare[-1] >= 1000 or decimal_shown(marked):
        return None
    return marked[0] if bare[len(bare) // 2] >= 100 or min(len(bare), len(marked)) > 9 else None
