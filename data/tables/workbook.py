"""Reads a sheet of an xlsx file as the CSV that it would be saved as, so that one set of rules
finds its titles, header and footer."""

import csv
import io
import zipfile
from collections.abc import Sequence
from dataclasses import replace
from datetime import datetime, time
from itertools import zip_longest
from pathlib import Path
from typing import IO, Any

import pandas as pd

from trainnet.common.errors import DataError, Span, note
from trainnet.common.extras import require_extra
from trainnet.common.wording import listing
from trainnet.data.tables import packing, text_file
from trainnet.data.tables.layout import Expected
from trainnet.data.tables.table import Table
from trainnet.netcfg.fields import folded
from trainnet.netcfg.sections.table_format import TableFormat

_MAX_ROWS = 1 << 20  # as in Excel
_MAX_CELLS = 50_000_000  # of a sheet, counted to its last row and column
_DRIFT_MICROSECONDS = 50_000


def read(
    path: Path, file: IO[bytes], format: TableFormat, expected: Expected, memory: int
) -> Table:
    """Read the workbook in `file`, which is the one at `path` or was unpacked from it."""
    require_extra("xlsx", "reading xlsx files", DataError)
    import openpyxl

    try:
        unpacked = sum(member.file_size for member in zipfile.ZipFile(file).infolist())
        packing.require_in_proportion(path, unpacked, memory // 2)
        book = openpyxl.load_workbook(file, read_only=True, data_only=True)
        candidates = _candidates(path, book, format.sheet, expected)
        sheets = {sheet.title: _as_csv(_rows(path, sheet, memory)) for sheet in candidates}
    except (*packing.DAMAGE, LookupError, ValueError, TypeError, SyntaxError) as error:
        advice = "open it in a spreadsheet, and save it again"
        raise DataError(f"{path} is not a whole xlsx file", help=advice, file=path) from error
    title = _choose_sheet(path, sheets, expected.names)
    as_saved = format.model_copy(update={"separator": ",", "encoding": "utf-8", "decimal": None})
    table = text_file.read(str(path), sheets[title].encode(), as_saved, expected)
    if len(sheets) > 1:
        table.notes.append(note(f"read the sheet `{title}` of {path}; `data.sheet` picks another"))

    def locate(record: int, name: str) -> str:
        span = table.locate(record, name)
        assert isinstance(span, Span)
        return f"sheet `{title}`, row {span.line}"

    return replace(table, locate=locate)


def _candidates(path: Path, book: Any, sheet: str | None, expected: Expected) -> list[Any]:
    sheets = list(book.worksheets)
    if sheet is None:
        return [each for each in sheets if each.sheet_state == "visible"]
    named = [each for each in sheets if folded(each.title) == folded(sheet)]
    if not named and sheet.isdigit():
        named = sheets[int(sheet) :][:1]
    if not named and expected.trained:
        return _candidates(path, book, None, expected)
    if not named:
        advice = f"its sheets are {listing(each.title for each in sheets)}"
        raise DataError(f"{path} has no sheet `{sheet}`", help=advice, key="data.sheet")
    return named


def _rows(path: Path, sheet: Any, memory: int) -> list[Sequence[Any]]:
    sheet.reset_dimensions()  # some programs write wrong ones
    rows: list[Sequence[Any]] = []
    width = 1
    letters = 0
    for row in sheet.iter_rows(values_only=True):
        rows.append(row)
        width = max(width, len(row))
        if len(rows) > _MAX_ROWS or width * len(rows) > _MAX_CELLS:
            limits = f"{_MAX_ROWS:,} rows or {_MAX_CELLS:,} cells, the limit"
            message = f"a sheet of {path} spans more than {limits}"
            raise DataError(message, help="save it as CSV", file=path)
        if row:  # a long text is stored once, however many cells show it
            letters += sum(len(cell) for cell in row if isinstance(cell, str))
            packing.require_in_proportion(path, letters, memory)
    return rows


def _as_csv(rows: list[Sequence[Any]]) -> str:
    text = io.StringIO()
    columns = map(_as_shown, zip_longest(*rows))
    csv.writer(text, lineterminator="\n").writerows(zip(*columns, strict=True))
    return text.getvalue()


def _as_shown(column: Sequence[Any]) -> list[str]:
    """Return a column's cells as text. Times that have only drifted from whole seconds, as sums of
    1/24 do, are rounded to them."""
    fractions = [cell.microsecond for cell in column if isinstance(cell, datetime | time)]
    has_drifted = all(min(part, 10**6 - part) < _DRIFT_MICROSECONDS for part in fractions)

    def shown(cell: object) -> str:
        if not isinstance(cell, datetime | time):
            return "" if cell is None else " ".join(str(cell).splitlines())
        if has_drifted and cell.microsecond:
            rounded = pd.Timestamp(cell.isoformat()).round("s")
            return (rounded if isinstance(cell, datetime) else rounded.time()).isoformat()
        return cell.isoformat()

    return list(map(shown, column))


def _choose_sheet(path: Path, sheets: dict[str, str], wanted: Sequence[str]) -> str:
    """Choose the only sheet that has rows, or that has the wanted columns, or that is far longer
    than all others."""
    lengths = {t: sum(bool(line.strip(',"')) for line in s.split("\n")) for t, s in sheets.items()}
    filled = [title for title in sheets if lengths[title] > 1] or list(sheets)[:1]
    names = [folded(name) for name in wanted]
    fitting = [t for t in filled if all(name in folded(sheets[t][: 1 << 18]) for name in names)]
    ranked = sorted(fitting or filled, key=lengths.__getitem__, reverse=True)
    if not ranked or (len(ranked) > 1 and lengths[ranked[0]] < 3 * lengths[ranked[1]]):
        raise DataError(
            f"{path} has {len(ranked)} sheets that may hold the data: {listing(ranked)}",
            help="name one in `data.sheet`",
            file=path,
        )
    return ranked[0]
