"""The records of a text file that are no data: blank rows, repeated headers, totals and notes."""

import re
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from trainnet.data.raw_data import Array
from trainnet.data.tables import cells
from trainnet.data.tables.layout import Row, is_word

FOOTER_ROWS = 30
_TOTAL = re.compile(r"((grand |sub)?totals?|sum|summe|gesamt)\b:?", re.I)
_STATISTIC = r"average|mean|median|min|max|count|st\w*\.? ?dev\w*"
_SUMMARY = re.compile(rf"{_TOTAL.pattern}|({_STATISTIC}):?", re.I)
_MOST_SUMMED = 50  # columns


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


@dataclass(frozen=True)
class Margins:
    """Finds the totals and notes around the data. A frame's index numbers the records."""

    value_columns: frozenset[int]  # those that hold numbers or dates
    decimal: cells.Decimal

    def starts_with_total(self, frame: pd.DataFrame) -> bool:
        row = _cells(frame, 0)
        return is_word(_label(row)[1]) and self._has_sums(row, frame.iloc[1:], stands_out=False)

    def count_footers(self, frame: pd.DataFrame) -> int:
        records = frame.index[-FOOTER_ROWS - 1 :].tolist()
        for count, at in enumerate(range(len(records) - 1, 0, -1)):
            is_apart = records[at] - records[max(at - 5, 0)] > min(at, 5)
            above = frame.iloc[: -count - 1]
            if not self._is_footer(_cells(frame, -count - 1), above, is_apart):
                return count
        return max(len(records) - 1, 0)

    def _is_footer(self, row: Row, above: pd.DataFrame, is_apart: bool) -> bool:
        """Tell whether a row is a note or a total. A row that is only hard to read is neither."""
        place, label = _label(row)
        if not is_word(label):
            return self._has_sums(row, above, stands_out=is_apart or place > 0)
        is_among_values = place in self.value_columns
        if not is_among_values and (above[place] == label).any():
            return False  # a word that the rows above have too is data, whatever it says
        if _SUMMARY.fullmatch(label) or _TOTAL.match(label):
            is_set_off = is_apart and bool(_SUMMARY.fullmatch(label))
            return is_among_values or is_set_off or self._is_summary(row, above)
        if any(cells.is_number(row[at]) for at in self.value_columns) or re.match(r"\d\S*$", label):
            is_caption = is_apart and is_among_values and not re.search(r"\d", label)
            return is_caption or self._has_sums(row, above, stands_out=False)
        return self._is_note(row, is_apart)

    def _is_note(self, row: Row, is_apart: bool) -> bool:
        place, label = _label(row)
        is_prose = is_apart or ":" in label or label.count(" ") > 1
        if place in self.value_columns:
            return is_prose or len(self.value_columns) > 1
        return bool(self.value_columns) and sum(map(bool, row)) == 1 and is_prose

    def _is_summary(self, row: Row, above: pd.DataFrame) -> bool:
        """Tell whether a row that is named like a summary holds sums or means, or follows one."""
        follows = len(above) > 1 and bool(_SUMMARY.fullmatch(_label(_cells(above, -1))[1]))
        numbers = self._numbers(row, above)
        pairs = [(value, self._amounts(above[at])) for at, value in numbers.items()]
        are_means = [abs(value - some.mean()) < 0.01 * abs(value) for value, some in pairs]
        return follows or (bool(pairs) and all(are_means)) or self._has_sums(row, above, True)

    def _has_sums(self, row: Row, others: pd.DataFrame, stands_out: bool) -> bool:
        """Tell whether a row holds the sums of the others. Unless it `stands_out`, a few small
        sums may be chance."""
        numbers = {at: value for at, value in self._numbers(row, others).items() if abs(value) > 1}
        growths = []  # of each sum over its column's largest value
        for place, value in numbers.items():
            column = others[place]
            growth = abs(value) / (self._amounts(column[-100:]).abs().max() or np.inf)
            is_worth_adding = growth > 2 or (stands_out and column.dtype.kind in "if")
            if is_worth_adding and abs(value - self._amounts(column).sum()) <= 1e-3 * abs(value):
                growths.append(growth)
        if len(others) < 5 or not growths:
            return False
        return stands_out or (len(growths) >= len(numbers) / 2 and sum(growths) > 5)

    def _numbers(self, row: Row, others: pd.DataFrame) -> dict[int, float]:
        """Return a row's numbers by place. Those that pandas has parsed now have a point."""
        found = {
            at: cells.number(row[at], "." if others[at].dtype.kind in "if" else self.decimal)
            for at in sorted(self.value_columns)[:_MOST_SUMMED]
        }
        return {place: value for place, value in found.items() if value is not None}

    def _amounts(self, column: "pd.Series[Any]") -> "pd.Series[Any]":
        if column.dtype.kind in "if":
            return column
        return column.map(lambda cell: cells.number(str(cell), self.decimal)).astype(float)


def _cells(frame: pd.DataFrame, row: int) -> Row:
    return [str(cell).strip() for cell in frame.iloc[row].to_numpy(object, na_value="")]


def _label(row: Row) -> tuple[int, str]:
    """Return a row's first cell that is filled, after its place."""
    return next(((place, cell) for place, cell in enumerate(row) if cell), (0, ""))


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
