"""Where the table lies in a file: its separator, its header, and the lines above and below it."""

import csv
import re
from collections import Counter
from collections.abc import Iterator, Sequence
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


def split_lines(lines: Sequence[str], separator: str) -> list[Row]:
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
    usual = {mark: _usual_width(split_lines(lines, mark)) for mark in _SEPARATORS}
    fractions = {mark: fraction for mark, (width, fraction) in usual.items() if width > 1}
    first, *rest = [line.strip() for line in lines if line.strip()] or [""]
    is_comma_decimal = all(cells.number(line, ",") is not None for line in rest)
    if list(fractions) == [","] and "," not in first and is_comma_decimal:
        return ";"  # one column of numbers with decimal commas
    for mark, fraction in fractions.items():
        # Text may hold a `;` in every row, but then the header has none.
        is_in_text = mark not in first and len(split_lines([first], ",")[0]) == usual[","][0] > 1
        if fraction >= max(fractions.values()) - 0.2 and not (
            is_in_text and fractions.get(",", 0) >= fraction
        ):
            return mark
    width, fraction = _usual_width(split_lines(lines, SPACES))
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


class _Body:
    """What the rows of data are like, as the later of a file's first rows show."""

    def __init__(self, rows: list[Row]) -> None:
        sample = [row for row in rows if any(row)]
        sample = sample[len(sample) // 2 :][:20]
        self.columns = [list(filter(None, column)) for column in zip(*sample, strict=True)]
        self.used = [at for at, some in enumerate(self.columns) if len(some) > len(sample) / 4]
        self.values = frozenset(at for at, some in enumerate(self.columns) if _are_values(some))

    def is_full(self, row: Row) -> bool:
        least = min(len(self.used), max(2, 0.6 * len(self.used)))
        filled = [bool(row[place]) for place in self.used]
        if filled == sorted(filled):  # the columns of an index often have no titles
            least = min(least, len(filled) / 2)
        return sum(filled) >= least

    def words_in(self, row: Row) -> set[str]:
        """Return the words that a row has where the data has values."""
        return {row[place] for place in self.values if is_word(row[place])}

    def is_data(self, row: Row) -> bool:
        return self.is_full(row) and not self.words_in(row)

    def is_heading(self, row: Row) -> bool:
        """Tell whether a row is a rule, or has words for values and nothing that the data has."""
        if all(re.fullmatch("[-=]{2,}|", cell) for cell in row):
            return len(row) > 1
        pairs = zip(row, self.columns, strict=True)
        is_like_data = any(_is_value(c) or (is_word(c) and c in column) for c, column in pairs)
        return len(row) > 1 and bool(self.words_in(row)) and not is_like_data


def _are_values(column: Row) -> bool:
    words = sum(map(is_word, column))
    return len(column) - sum(map(cells.is_blank, column)) > 2 * words


def find_layout(rows: list[Row], has_header: bool | None, wanted: Sequence[str]) -> Layout:
    """Find the header and the first row of data. `rows` are the first of the file, and `wanted`
    are names to expect in the header."""
    width = max(map(len, rows))
    filled = {n: row + [""] * (width - len(row)) for n, row in enumerate(rows) if any(row)}
    body = _Body(list(filled.values()))
    first = next((n for n in filled if body.is_full(filled[n])), min(filled))
    fallback = first if has_header or not body.values else None
    header = next(_headers(filled, body, wanted), fallback)
    if has_header is False or header is None:
        return Layout([], first, body.values)
    below = [number for number in filled if number > header][:-1][:3]
    headings = list(takewhile(lambda number: body.is_heading(filled[number]), below))
    start = max([header, *headings]) + 1
    levels = _of_two_levels(*rows[start - 3 : start]) if headings and start > 2 else None
    return Layout(levels or rows[header], start, body.values)


def _headers(rows: dict[int, Row], body: _Body, wanted: Sequence[str]) -> Iterator[int]:
    """Yield the numbers of the rows that may be the header, the likeliest first."""
    numbers = list(rows)
    top = numbers[:_TITLE_ROWS]
    starts = (at for at in range(len(top)) if all(body.is_data(rows[n]) for n in numbers[at:][:3]))
    data = next(starts, len(top))
    full = [number for number in top if body.is_full(rows[number])]
    words = {n: len(body.words_in(rows[n])) for n in reversed(top[:data]) if n in full}
    names = {folded(name) for name in wanted if not name.isdigit()}
    yield from (n for n in (*words, *full) if names & set(map(folded, rows[n])))
    yield from (n for n in top[: data + 1] if _are_counted(list(filter(None, rows[n]))))
    # Rows of data may hold a stray word, and rows of units or tickers may follow the names.
    named = [number for number in words if words[number] >= max(0.75 * max(words.values()), 1)]
    yield from (n for n in named if not _are_units(rows[n], body.values))
    yield from reversed(named)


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
