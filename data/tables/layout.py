"""Where the table lies in a file: its separator, its header, and the lines above and below it."""

import csv
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from trainnet.data.tables import cells, stamps
from trainnet.netcfg.fields import folded

Row = list[str]

SPACES = " "  # as a separator, any run of spaces and tabs
_SEPARATORS = "\t;|,"  # the rarer in plain text, the earlier
_TITLE_ROWS = 100


@dataclass(frozen=True)
class Expected:
    """This is what is known of a table before it is read."""

    names: Sequence[str] = ()
    ids: Sequence[str] = ()
    # It is for a trained model, whose format keys were meant for another file, and are only hints.
    is_later: bool = False
    decimal: cells.Decimal | None = None  # as training's file had it


def rows_of(lines: Sequence[str], separator: str) -> list[Row]:
    if separator == SPACES:
        lines = [line.replace("\t", " ").strip().removeprefix("# ") for line in lines]
    rows = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    return [[cell.strip() for cell in row] for row in rows]


def _usual_width(rows: list[Row]) -> tuple[int, float]:
    """Return the most common number of cells below any titles, and the fraction of rows that have
    it."""
    widths = [len(row) for row in rows if any(row)]
    body = widths[len(widths) // 2 :] if len(widths) > 40 else widths
    counts = Counter(body)
    width = max(counts, key=lambda width: (counts[width], width), default=0)
    return width, counts[width] / max(len(body), 1)


def find_separator(lines: Sequence[str]) -> str:
    usual = {mark: _usual_width(rows_of(lines, mark)) for mark in _SEPARATORS}
    fractions = {mark: fraction for mark, (width, fraction) in usual.items() if width > 1}
    first, *rest = [line.strip() for line in lines if line.strip()] or [""]
    is_comma_decimal = all(cells.number(line, ",") is not None for line in rest)
    if list(fractions) == [","] and "," not in first and is_comma_decimal:
        return ";"  # one column of numbers with decimal commas
    for mark, fraction in fractions.items():
        # Text may hold a `;` in every row, but then the header has none.
        is_in_text = mark not in first and len(rows_of([first], ",")[0]) == usual[","][0] > 1
        if fraction >= max(fractions.values()) - 0.2 and not (
            is_in_text and fractions.get(",", 0) >= fraction
        ):
            return mark
    width, fraction = _usual_width(rows_of(lines, SPACES))
    last = rest[len(rest) // 2] if rest else first
    return SPACES if width > 1 and fraction > 0.5 and not _is_value(last) else ","


def _is_value(cell: str) -> bool:
    is_one_number = cells.is_number(cell) and " " not in cell
    return is_one_number or stamps.is_date(cell) or stamps.is_clock(cell)


def is_word(cell: str) -> bool:
    return not (cells.is_blank(cell) or cells.is_number(cell) or _is_value(cell))


@dataclass(frozen=True)
class Layout:
    header: int | None  # row numbers, from 0
    start: int
    value_columns: frozenset[int]  # the columns that hold numbers or dates


def find_layout(rows: list[Row], has_header: bool | None, wanted: Sequence[str]) -> Layout:
    """Find the header and the first row of data. `rows` are the first of the file, all equally
    long, and `wanted` are names to expect in the header."""
    filled = [number for number, row in enumerate(rows) if any(row)]
    body = [rows[number] for number in filled[len(filled) // 2 :]][:20]
    columns = [[cell for cell in column if cell] for column in zip(*body, strict=True)]
    used = [place for place, column in enumerate(columns) if len(column) > len(body) / 4]
    value_columns = frozenset(
        place
        for place, column in enumerate(columns)
        if sum(not cells.is_blank(cell) and not is_word(cell) for cell in column)
        > sum(map(is_word, column))
    )

    def is_full(number: int) -> bool:
        row = rows[number]
        least = min(len(used), max(2, 0.6 * len(used)))
        is_index_blank = len(used) == 2 and not row[used[0]]  # as pandas saves a Series
        return sum(bool(row[place]) for place in used) + is_index_blank >= least

    def words_in(number: int) -> int:
        return sum(is_word(rows[number][place]) for place in value_columns)

    def is_data(number: int) -> bool:
        return is_full(number) and not words_in(number)

    top = filled[:_TITLE_ROWS]
    first_full = next(filter(is_full, top), filled[0])
    data = next((n for at, n in enumerate(top) if all(map(is_data, filled[at : at + 3]))), None)
    names = {folded(name) for name in wanted if not name.isdigit()}
    header = next(
        (n for n in top if is_full(n) and names & {folded(cell) for cell in rows[n]}), None
    )
    if header is None:
        above = [n for n in top if n < (data or top[-1] + 1) and is_full(n) and words_in(n)]
        # Rows of data may hold a stray word, and a row of units may follow the names.
        most = max(map(words_in, above), default=0)
        named = [n for n in above if words_in(n) >= 0.75 * most] if data != first_full else []
        header = next((n for n in reversed(named) if not _are_units(rows[n], value_columns)), None)
        header = named[0] if header is None and named else header
    if header is None and (has_header or not value_columns or _counts_up(rows[first_full])):
        header = first_full
    if has_header is False or header is None:
        return Layout(None, first_full, value_columns)
    below = [number for number in filled if number > header]
    has_units = len(below) > 1 and _are_units(rows[below[0]], value_columns)
    return Layout(header, below[0] + 1 if has_units else header + 1, value_columns)


def _are_units(row: Row, value_columns: frozenset[int]) -> bool:
    """Tell whether a row holds units, such as `°C` or `[m/s]`, and no value."""
    written = [row[place] for place in value_columns if row[place]]
    is_marked = any(re.search(r"^[\[(]|[°%µ€$/]|^-{2,}$", cell) for cell in written)
    is_short = all(len(cell) <= 10 and (is_word(cell) or "-" in cell) for cell in written)
    return len(row) > 1 and is_marked and is_short and not any(map(_is_value, row))


def _counts_up(row: Row) -> bool:
    """Tell whether a row holds consecutive numbers, as do years or the names that pandas gives to
    unnamed columns."""
    numbers = [int(cell) for cell in row if re.fullmatch(r"[0-9]{1,5}", cell)]
    is_most = len(numbers) > max(2, len(row) / 2) and (numbers[0] == 0 or len(numbers) > 5)
    return is_most and numbers == list(range(numbers[0], numbers[0] + len(numbers)))


def has_row_names(header: Row, body: list[Row]) -> bool:
    """Tell whether the first column has no name, as R writes it, so that each row is one cell
    longer than the header."""
    if any(len(row) != len(header) + 1 or not row[-1] for row in body):
        return False
    firsts = [row[0] for row in body]
    is_named_date = re.search("date|time|day|month", header[0], re.I) and stamps.is_date(firsts[0])
    return len(set(firsts)) == len(firsts) and not is_named_date and "." not in firsts[0]
