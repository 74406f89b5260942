"""Any kind of table file, or a DataFrame, as a Table."""

import csv
import io
import zipfile
from collections.abc import Sequence
from dataclasses import replace
from datetime import datetime
from pathlib import Path
from typing import Any

import pandas as pd

from trainnet.common.errors import DataError, Span, note
from trainnet.common.extras import require_extra
from trainnet.common.wording import listing
from trainnet.data.raw_data import ORIGIN, require_fit, require_path
from trainnet.data.tables import text_file
from trainnet.data.tables.layout import Expected
from trainnet.data.tables.table import Table
from trainnet.netcfg.fields import folded
from trainnet.netcfg.sections.table_format import TableFormat

_MEMORY_ADVICE = "use fewer rows or columns"
_MAX_CELLS = 50_000_000  # of a sheet, counted to its last row and column
_OTHER_FILES = {
    b"\xd0\xcf\x11\xe0": ("an old or locked Excel file", "save it as xlsx or CSV, unlocked"),
    b"\x1f\x8b": ("a gzip archive", "unpack it first"),
    b"\x93NUM": ("a NumPy array", "save it as CSV; to train on arrays, write `source: arrays`"),
    b"%PDF": ("a PDF", "save the table as CSV or xlsx"),
    b"<!do": ("a web page", "download the file itself, not the page that shows it"),
    b"<htm": ("a web page", "download the file itself, not the page that shows it"),
}


def read_table(
    source: Path | pd.DataFrame, format: TableFormat, expected: Expected, memory: int
) -> Table:
    if isinstance(source, pd.DataFrame):
        table = of_frame(source.attrs.get(ORIGIN, "the DataFrame"), source)
    else:
        try:
            table = _read_file(source, format, expected, memory)
        except OSError as error:
            message = f"cannot read {source}: {error.strerror or error}"
            raise DataError(message, file=source) from error
    if not len(table):
        raise DataError(f"{table.origin} has no rows", file=table.origin)
    table.missing_values = format.missing_values
    return table


def _read_file(path: Path, format: TableFormat, expected: Expected, memory: int) -> Table:
    require_path(path)
    if path.is_dir():
        advice = "for a folder of pictures, write `source: images`"
        raise DataError(f"{path} is a folder, not a table", help=advice, file=path)
    with path.open("rb") as file:
        start = file.read(4)
    for magic, (kind, advice) in _OTHER_FILES.items():
        if start.lower().startswith(magic.lower()):
            raise DataError(f"{path} is {kind}, not a table", help=advice, file=path)
    if start == b"PAR1":
        return _read_parquet(path, memory)
    if start == b"PK\x03\x04":
        return _read_workbook(path, format, expected, memory)
    require_fit(str(path), 2 * path.stat().st_size, memory, _MEMORY_ADVICE)
    return text_file.read(str(path), path, format, expected)


def of_frame(origin: str, frame: pd.DataFrame) -> Table:
    """Return a frame as a table. An index that is named, or is no count, becomes a column."""
    keeps_index = any(frame.index.names) or frame.index.dtype.kind not in "iu"
    frame = frame.reset_index(drop=not keeps_index, allow_duplicates=True)
    has_header = not frame.columns.equals(pd.RangeIndex(frame.shape[1]))
    frame.columns = pd.Index(text_file.unique_names([str(name) for name in frame.columns]))
    for name in frame.columns:
        if isinstance(frame[name].dtype, pd.PeriodDtype):
            frame[name] = frame[name].dt.to_timestamp()
        elif frame[name].dtype == object:  # lists and the like cannot be told apart
            frame[name] = frame[name].map(str, na_action="ignore")
    kept = frame.dropna(how="all")
    if frame.shape[1] == 1 and len(kept):  # a blank between values is a gap, and no empty row
        kept = frame.iloc[kept.index[0] : kept.index[-1] + 1]
    return Table(origin, kept, has_header)


def _read_parquet(path: Path, memory: int) -> Table:
    require_extra("parquet", "reading Parquet files", DataError)
    from pyarrow import parquet

    try:
        about = parquet.read_metadata(path)
        unpacked = sum(about.row_group(at).total_byte_size for at in range(about.num_row_groups))
        require_fit(
            str(path), max(8 * about.num_rows * about.num_columns, unpacked), memory, _MEMORY_ADVICE
        )
        return of_frame(str(path), pd.read_parquet(path))
    except (ValueError, TypeError, NotImplementedError) as error:
        raise DataError(f"{path} is not a whole Parquet file: {error}", file=path) from error


def _read_workbook(path: Path, format: TableFormat, expected: Expected, memory: int) -> Table:
    """A sheet is read as the CSV that it would be saved as, so that one set of rules finds its
    titles, header and footer."""
    require_extra("xlsx", "reading xlsx files", DataError)
    import openpyxl

    try:
        with zipfile.ZipFile(path) as archive:
            unpacked = sum(member.file_size for member in archive.infolist())
        require_fit(str(path), 4 * unpacked, memory, _MEMORY_ADVICE)
        with path.open("rb") as file:
            book = openpyxl.load_workbook(file, read_only=True, data_only=True)
            sheets = {
                s.title: _as_csv(path, s) for s in _candidates(path, book, format.sheet, expected)
            }
    except (zipfile.BadZipFile, KeyError, ValueError, TypeError, SyntaxError, OSError) as error:
        advice = "NumPy's `.npz` needs `source: arrays`; unpack any other archive first"
        raise DataError(f"{path} is not a whole xlsx file", help=advice, file=path) from error
    title = _choose_sheet(path, sheets, expected.names)
    content = sheets[title].encode()
    as_saved = format.model_copy(update={"separator": ",", "encoding": "utf-8", "decimal": None})
    table = text_file.read(str(path), content, as_saved, expected)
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
    if not named and expected.is_later:
        return _candidates(path, book, None, expected)
    if not named:
        advice = f"its sheets are {listing(each.title for each in sheets)}"
        raise DataError(f"{path} has no sheet `{sheet}`", help=advice, key="data.sheet")
    return named


def _as_csv(path: Path, sheet: Any) -> str:
    def cell_text(value: object) -> str:
        if isinstance(value, datetime):
            return value.isoformat()
        return "" if value is None else " ".join(str(value).splitlines())

    sheet.reset_dimensions()  # some programs write wrong ones
    lines = list[tuple[str, int]]()
    width = 1
    for row in sheet.iter_rows(values_only=True):
        width = max(width, len(row))
        text = io.StringIO()
        if width * len(lines) > _MAX_CELLS:
            message = f"a sheet of {path} spans more than {_MAX_CELLS:,} cells, the limit"
            raise DataError(message, help="save it as CSV", file=path)
        csv.writer(text, lineterminator="").writerow(map(cell_text, row or [None]))
        lines.append((text.getvalue(), len(row) or 1))
    return "".join(f"{line}{',' * (width - count)}\n" for line, count in lines)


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
