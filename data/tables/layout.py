"""Where the table lies in a file: its separator, its header, and the lines above and below it."""

import csv
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise, takewhile

from trainnet.data.columns import Columns
from trainnet.data.tables import cells, stamps, wide
from trainnet.netcfg.fields import folded

Row = list[str]

SPACES = " "  # as a separator, any run of spaces and tabs
_SEPARATORS = "\t;|,"  # the rarer in plain text, the earlier
_TITLE_ROWS = 100


@dataclass(frozen=True)
class Expected:
    """This is what is known of a table before it is read."""

    names: Sequence[str] = ()
    labels: Sequence[str] = ()  # the columns in which `1.1` is not `1.10`
    # A trained model's. Its format keys were meant for another file, and are only hints.
    trained: Columns | None = None


def rows_of(lines: Sequence[str], separator: str) -> list[Row]:
    if separator == SPACES:
        lines = [line.replace("\t", " ").strip() for line in lines]
        lines = [re.sub("^[#%] ", "", line) for line in lines]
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


def without_comments(lines: Sequence[str], rows: list[Row]) -> list[Row]:
    """Empty the rows of the `#` or `%` lines at the top, but for one that names the columns."""
    top = next((n for n, line in enumerate(lines) if line.strip()[:1] not in ("#", "%", "")), 0)
    widths = {len(row) for row in rows[top : top + 20] if any(row)}
    last = [number for number in range(top) if any(rows[number])][-2:]  # units may follow
    is_kept = [number in last and len(rows[number]) in widths for number in range(top)]
    return [row if kept else [] for row, kept in zip(rows, is_kept, strict=False)] + rows[top:]


@dataclass(frozen=True)
class Layout:
    titles: Row  # none without a header
    start: int  # the first row of data, from 0
    value_columns: frozenset[int]  # the columns that hold numbers or dates


def find_layout(rows: list[Row], has_header: bool | None, wanted: Sequence[str]) -> Layout:
    """Find the header and the first row of data. `rows` are the first of the file, and `wanted`
    are names to expect in the header."""
    width = max(map(len, rows))
    padded = [row + [""] * (width - len(row)) for row in rows]
    filled = [number for number, row in enumerate(rows) if any(row)]
    body = [padded[number] for number in filled[len(filled) // 2 :]][:20]
    columns = [[cell for cell in column if cell] for column in zip(*body, strict=True)]
    used = [place for place, column in enumerate(columns) if len(column) > len(body) / 4]
    value_columns = frozenset(
        place
        for place, column in enumerate(columns)
        if sum(not cells.is_blank(cell) and not is_word(cell) for cell in column)
        > sum(map(is_word, column))
    )

    def is_full(number: int) -> bool:
        row = padded[number]
        least = min(len(used), max(2, 0.6 * len(used)))
        is_index_blank = len(used) == 2 and not row[used[0]]  # as pandas saves a Series
        return sum(bool(row[place]) for place in used) + is_index_blank >= least

    def words_in(number: int) -> set[str]:
        return {padded[number][p] for p in value_columns if is_word(padded[number][p])}

    def is_data(number: int) -> bool:
        return is_full(number) and not words_in(number)

    def is_heading(number: int) -> bool:
        """Tell whether a row has words where the data has values, and nothing that the data has."""
        written = [(place, cell) for place, cell in enumerate(padded[number]) if cell]
        is_like_data = any(
            _is_value(cell) or (is_word(cell) and cell in columns[place]) for place, cell in written
        )
        is_rule = all(re.fullmatch("[-=]{2,}", cell) for _, cell in written)
        return width > 1 and (is_rule or (bool(words_in(number)) and not is_like_data))

    top = filled[:_TITLE_ROWS]
    first_full = next(filter(is_full, top), filled[0])
    data = next((n for at, n in enumerate(top) if all(map(is_data, filled[at : at + 3]))), None)
    names = {folded(name) for name in wanted if not name.isdigit()}
    above = [n for n in top if is_full(n) and words_in(n) and (data is None or n < data)]
    # Rows of data may hold a stray word, and rows of units or tickers may follow the names.
    most = max((len(words_in(n)) for n in above), default=0)
    named = [n for n in above if len(words_in(n)) >= 0.75 * most]
    guesses = [
        *(n for n in (*above[::-1], *top) if is_full(n) and names & set(map(folded, rows[n]))),
        *(n for n in top if n <= (data or 0) and _are_counted(rows[n])),
        *(n for n in reversed(named) if not _are_units(padded[n], value_columns)),
        *named,
        *([first_full] if has_header or not value_columns else []),
    ]
    if has_header is False or not guesses:
        return Layout([], first_full, value_columns)
    header = guesses[0]
    headings = list(
        takewhile(is_heading, [number for number in filled[:-1] if number > header][:3])
    )
    start = max([header, *headings]) + 1
    levels = _of_two_levels(*rows[start - 3 : start]) if headings and start > 2 else None
    return Layout(levels or rows[header], start, value_columns)


def _of_two_levels(upper: Row, lower: Row, index: Row) -> Row | None:
    """Return the titles, if pandas wrote these rows for two levels of them and its index."""
    if (
        not len(upper) == len(lower) == len(index)
        or any(index[1:])
        or not all(upper[1:] + lower[1:])
    ):
        return None
    if len(set(upper)) < len(upper):
        upper = [f"{first} {second}" for first, second in zip(upper, lower, strict=True)]
    return [index[0], *upper[1:]]


def _are_units(row: Row, value_columns: frozenset[int]) -> bool:
    """Tell whether a row holds units, such as `°C` or `[m/s]`."""
    written = [row[place] for place in value_columns if row[place]]
    is_marked = any(re.search(r"^[\[(]|[°%µ€$/]|^-{2,}$", cell) for cell in written)
    return is_marked and all(len(cell) <= 10 for cell in written)


def _are_counted(row: Row) -> bool:
    """Tell whether a row names columns by times, or by the numbers that pandas gives them."""
    numbers = [int(cell) for cell in row if re.fullmatch(r"[0-9]{1,5}", cell)]
    if len(numbers) <= max(2, len(row) / 2):
        return bool(wide.times_in(row))
    steps = {later - earlier for earlier, later in pairwise(numbers)}
    if steps == {1}:
        return numbers[0] == 0 or len(numbers) > 5
    return len(steps) == 1 and bool(wide.times_in(row))


def has_row_names(header: Row, body: list[Row]) -> bool:
    """Tell whether the first column has no name, as R writes it, so that each row is one cell
    longer than the header."""
    if any(len(row) != len(header) + 1 or not row[-1] for row in body):
        return False
    firsts = [row[0] for row in body]
    is_named_date = re.search("date|time|day|month", header[0], re.I) and stamps.is_date(firsts[0])
    return len(set(firsts)) == len(firsts) and not is_named_date and "." not in firsts[0]
