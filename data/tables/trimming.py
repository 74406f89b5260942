"""The records of a text file that are no data: blank rows, repeated headers, totals and notes."""

import re

import numpy as np
import pandas as pd

from trainnet.data.raw_data import Array
from trainnet.data.tables import cells, stamps
from trainnet.data.tables.layout import Row, is_word

FOOTER_ROWS = 30
_TOTAL = re.compile(r"((grand |sub)?totals?|sum|summe|gesamt):?", re.I)
_SUMMARY = re.compile(rf"{_TOTAL.pattern}|(average|mean|median|min|max|count):?", re.I)


def blank_rows(frame: pd.DataFrame, titles: Row) -> Array:
    """Return a mask of the blank rows, and of the repeated headers that joined files have."""
    is_blank = np.ones(len(frame), bool)
    for place in sorted(frame.columns, key=lambda place: frame[place].dtype.kind not in "if"):
        column = frame[place][is_blank] if not is_blank.all() else frame[place]
        if column.dtype.kind not in "if":
            title = [*titles, ""][int(place)]
            is_blank[is_blank] = [c != c or str(c).strip() in ("", title) for c in column.tolist()]
        else:
            is_blank[is_blank] = column.isna()
    return is_blank


def count_footers(frame: pd.DataFrame, first_row: Row, value_columns: frozenset[int]) -> int:
    """Count the totals and notes below the data. `value_columns` hold numbers or dates, and the
    frame's index numbers the records."""
    used = sorted({*value_columns, *(place for place, cell in enumerate(first_row) if cell)})
    tail = frame.iloc[-FOOTER_ROWS - 1 :]
    first = first_row[used[0]]
    records = tail.index.tolist()
    rows = tail.to_numpy(object, na_value="")
    starts_with_dates = stamps.is_date(first) and not cells.is_number(first)
    for count, at in enumerate(range(len(rows) - 1, 0, -1)):
        row = [str(cell).strip() for cell in rows[at]]
        above = frame.iloc[: len(frame) - count - 1]
        is_apart = records[at] - records[max(at - 5, 0)] > min(at, 5)
        is_note = _is_note(row, used, value_columns, is_apart, starts_with_dates)
        if not (is_note or _is_total(row, used, value_columns, above, is_apart)):
            return count
        # A word that the rows above have too is data, whatever it says.
        if used[0] not in value_columns and row[used[0]] and (above[used[0]] == row[used[0]]).any():
            return count
    return len(rows) - 1


def _is_note(
    row: Row,
    used: list[int],
    value_columns: frozenset[int],
    is_apart: bool,
    starts_with_dates: bool,
) -> bool:
    written = [cell for cell in row if cell]
    first = row[used[0]]
    if not any(row[place] for place in used):
        return all(map(is_word, written))
    is_prose = is_apart or ":" in written[0] or written[0].count(" ") > 1
    if used[0] not in value_columns:
        return bool(value_columns) and len(written) == 1 and is_word(written[0]) and is_prose
    has_values = any(cells.is_number(row[place]) for place in value_columns)
    is_stamp = re.match(r"\d\S*$", first) or (has_values and re.search(r"\d", first))
    if not is_word(first) or (is_stamp and not _TOTAL.match(first)):
        return False  # a time that cannot be read is still data
    if len(used) == 1:
        return is_prose or bool(_SUMMARY.fullmatch(first))
    is_label = is_apart or starts_with_dates or bool(_SUMMARY.fullmatch(first))
    return is_label or all(map(is_word, written))


def _is_total(
    row: Row, used: list[int], value_columns: frozenset[int], above: pd.DataFrame, is_apart: bool
) -> bool:
    """Tell whether a row is called a total and stands out, or holds the sums of the rows above."""
    is_named = _TOTAL.fullmatch(row[used[0]])
    if _SUMMARY.fullmatch(row[used[0]]) and (
        is_apart or (is_named and not all(row[p] for p in used))
    ):
        return True
    typed = [place for place in value_columns if above[place].dtype.kind in "if" and row[place]]
    if (
        not typed
        or len(above) < 5
        or not (is_named or is_apart or not row[used[0]] or len(typed) > 1)
    ):
        return bool(is_named and value_columns and not typed)
    sums = [(float(row[place]), float(above[place].sum())) for place in typed]
    matches = [abs(value - total) <= 1e-3 * abs(total) and abs(total) > 1 for value, total in sums]
    return any(matches) if is_named else all(matches)


def find_unclosed_quote(
    frame: pd.DataFrame, separator: str, width: int
) -> tuple[int, int, int] | None:
    """Find a quoted cell that holds whole rows, and return its record, column and number of
    lines."""
    for place in frame.columns:
        column = frame[place]
        if width < 2 or column.dtype.kind != "O" or pd.api.types.infer_dtype(column) == "boolean":
            continue
        texts = column if isinstance(column.dtype, pd.StringDtype) else column.dropna().astype(str)
        for record, text in texts[texts.str.contains("\n", regex=False, na=False)].items():
            lines = text.split("\n")
            if text.count(separator) >= (width - 1) * (len(lines) - 1) and separator != " ":
                return int(str(record)), int(place), len(lines)
    return None
