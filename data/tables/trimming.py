"""The records of a text file that are no data: blank rows, repeated headers, totals and notes."""

import re

import numpy as np
import pandas as pd

from trainnet.data.raw_data import Array
from trainnet.data.tables import cells
from trainnet.data.tables.layout import Row, is_word

FOOTER_ROWS = 30
_TOTAL = re.compile(r"((grand |sub)?totals?|sum|summe|gesamt)\b:?", re.I)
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


def count_footers(frame: pd.DataFrame, value_columns: frozenset[int]) -> int:
    """Count the totals and notes below the data. `value_columns` hold numbers or dates, and the
    frame's index numbers the records."""
    tail = frame.iloc[-FOOTER_ROWS - 1 :]
    records = tail.index.tolist()
    for count, at in enumerate(range(len(tail) - 1, 0, -1)):
        row = [str(cell).strip() for cell in tail.iloc[at].to_numpy(object, na_value="")]
        is_apart = records[at] - records[max(at - 5, 0)] > min(at, 5)
        above = frame.iloc[: len(frame) - count - 1]
        if not _is_footer(row, above, value_columns, is_apart):
            return count
    return max(len(tail) - 1, 0)


def _is_footer(
    row: Row, above: pd.DataFrame, value_columns: frozenset[int], is_apart: bool
) -> bool:
    """Tell whether a row is a note or a total. A row that is only hard to read is neither."""
    place, label = next(((at, cell) for at, cell in enumerate(row) if cell), (0, ""))
    if not is_word(label):
        return _has_sums(row, above, value_columns, stands_out=is_apart or place > 0)
    if place not in value_columns and (above[place] == label).any():
        return False  # a word that the rows above have too is data, whatever it says
    if _SUMMARY.fullmatch(label) and (is_apart or place in value_columns):
        return True
    if _TOTAL.match(label):
        return place in value_columns or _has_sums(row, above, value_columns, stands_out=True)
    if any(cells.is_number(row[at]) for at in value_columns) or re.match(r"\d\S*$", label):
        return is_apart and place in value_columns and not re.search(r"\d", label)
    is_prose = is_apart or ":" in label or label.count(" ") > 1
    is_alone = sum(map(bool, row)) == 1
    if place in value_columns:
        return is_prose or len(value_columns) > 1
    return bool(value_columns) and is_alone and is_prose


def _has_sums(
    row: Row, above: pd.DataFrame, value_columns: frozenset[int], stands_out: bool
) -> bool:
    """Tell whether a row holds the sums of the rows above. One sum alone may be chance."""
    typed = [place for place in value_columns if above[place].dtype.kind in "if" and row[place]]
    sums = [(float(row[place]), float(above[place].sum())) for place in typed]
    matches = sum(
        abs(value - total) <= 1e-3 * abs(total) and abs(total) > 1 for value, total in sums
    )
    return len(above) >= 5 and matches >= (1 if stands_out else 2)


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
