"""CSV, TSV and other delimited text."""

import csv
import io
import re
import warnings
from collections.abc import Sequence
from itertools import filterfalse, islice
from pathlib import Path
from typing import IO, Any
from unicodedata import normalize

import numpy as np
import pandas as pd

from trainnet.common.errors import DataError, Diagnostic, Source, Span, note
from trainnet.common.text import WINDOWS_1252, find_encoding
from trainnet.common.wording import counted
from trainnet.data.raw_data import Array
from trainnet.data.tables import cells, layout, pieces, stamps, trimming, wide
from trainnet.data.tables.layout import Expected, Layout, Row
from trainnet.data.tables.table import Table
from trainnet.netcfg.fields import folded
from trainnet.netcfg.sections.table_format import TableFormat

MAX_COLUMNS = 20_000
MAX_LINE = 1 << 20  # characters
_SAMPLE_LINES = 200
_SAMPLE_CHARACTERS = 1 << 18
# Numbers that pandas can read as they are, with no doubt about what the mark means.
_PLAIN = {mark: re.compile(rf"-?(0|[1-9]\d{{0,14}})([{mark}]\d+)?([eE][-+]?\d+)?") for mark in ".,"}


def read(origin: str, content: Path | bytes, format: TableFormat, expected: Expected) -> Table:
    """Read a delimited text file, or its bytes, as a table."""
    # A trained model's `encoding` was meant for another file, so it yields to Unicode.
    encoding = None if expected.trained else format.encoding
    if encoding is None:
        with bytes_of(content) as file:
            encoding = find_encoding(file, default=format.encoding or WINDOWS_1252)
    try:
        table = _Reader(origin, content, encoding, format, expected).table()
    except UnicodeError as error:
        raise _encoding_error(origin, encoding if format.encoding else None) from error
    except (csv.Error, pd.errors.ParserError) as error:
        raise _parser_error(origin, str(error)) from error
    if not format.encoding and encoding != "utf-8":
        advice = "if its letters look wrong, set `data.encoding`, such as `cp1250`"
        table.notes.append(note(f"{origin} is not UTF-8, and was read as {encoding}", advice))
    return table


def bytes_of(content: Path | bytes) -> IO[bytes]:
    return content.open("rb") if isinstance(content, Path) else io.BytesIO(content)


def _encoding_error(origin: str, stated: str | None) -> DataError:
    if stated:
        advice = "set `data.encoding`, such as `cp1252`, or save the file as UTF-8"
        return DataError(f"{origin} is not {stated} text", help=advice, file=origin)
    advice = "if it is text, set `data.encoding`, such as `cp1251`, or save it as UTF-8"
    return DataError(f"{origin} is not UTF-8, UTF-16 or Western text", help=advice, file=origin)


def _parser_error(origin: str, problem: str) -> DataError:
    advice = "look for a quote that is never closed"
    if long := re.search(r"Expected \d+ fields in line (\d+), saw (\d+)", problem):
        problem = f"line {long[1]} has {long[2]} cells, which is more than the rows above it"
        advice = "mend or remove it; text that holds the separator needs quotes"
    return DataError(f"cannot read {origin} as a table: {problem}", help=advice, file=origin)


class _Reader:
    def __init__(
        self,
        origin: str,
        content: Path | bytes,
        encoding: str,
        format: TableFormat,
        expected: Expected,
    ) -> None:
        self.origin = origin
        self.content = content
        self.encoding = encoding
        self.format = format
        self.notes: list[Diagnostic] = []
        lines = self._first_lines()
        announced = re.fullmatch(r'"?sep=(.)"?\s*', lines[0]) if lines else None  # Excel's hint
        if announced:
            lines[0] = "\n"
        mark = format.separator_character
        if expected.trained and str(mark) not in "".join(lines):  # it was meant for another file
            mark = None
        self.separator = mark or (announced and announced[1]) or layout.find_separator(lines)
        self.expected = expected
        rows = layout.split_lines(lines, self.separator)
        self.is_filled = [any(row) for row in rows]
        rows = layout.without_comments(lines, rows)
        self.is_padded = any(f"{self.separator} " in line or line[:1] == " " for line in lines)
        self.width = max(map(len, rows), default=0)
        self._require_table(rows)
        self.rows = [row + [""] * (self.width - len(row)) for row in rows]
        self.layout: Layout = layout.find_layout(rows, format.header, expected.names)
        self.titles = self.layout.titles
        body = [row for row in rows[self.layout.start :] if any(row)][:20]
        if self.titles and body and layout.has_row_names(self.titles, body):
            self.titles = ["", *self.titles]

    def _require_table(self, rows: list[Row]) -> None:
        if not any(map(any, rows)):
            raise DataError(f"{self.origin} is empty", file=self.origin)
        if self.width > MAX_COLUMNS:
            message = f"{self.origin} has more than {MAX_COLUMNS:,} columns, the limit"
            raise DataError(message, help="save wide data as NumPy `arrays`", file=self.origin)

    def _open(self) -> IO[str]:
        return io.TextIOWrapper(bytes_of(self.content), self.encoding)

    def _first_lines(self) -> list[str]:
        lines: list[str] = []
        size = 0
        with self._open() as file:
            while len(lines) < _SAMPLE_LINES and (size < _SAMPLE_CHARACTERS or len(lines) < 10):
                line = file.readline(MAX_LINE + 1)
                if not line:
                    break
                if len(line) > MAX_LINE or "\0" in line:
                    problem = "is over 1 MiB, the limit"
                    if "\0" in line:
                        problem = "holds a NUL character, so it is not text"
                    advice = "a table is a CSV, TSV, xlsx or Parquet file"
                    raise DataError(
                        f"line {len(lines) + 1} of {self.origin} {problem}",
                        help=advice,
                        file=self.origin,
                    )
                lines.append(line.lstrip("\ufeff"))
                size += len(line)
        return lines

    def _decimals(self, body: list[Row]) -> tuple[cells.Decimal | None, cells.Decimal | None]:
        """Return the decimal mark that is known for the file, and the one that is usual for its
        kind. Either may be None."""
        trained = self.expected.trained
        columns = list(map(list, zip(*body, strict=True)))
        labels = self._labels(columns)
        amounts = (column for at, column in enumerate(columns) if at not in labels)
        some = (cell for column in amounts for cell in column if "," in cell or "." in cell)
        marked = [cell for cell in islice(some, 20_000) if cells.is_number(cell)]
        known = cells.decimal_shown(marked)
        if not trained:
            known = self.format.decimal or known
        elif self.separator != "," or trained.separator == ",":
            known = known or self.format.decimal or trained.decimal
        has_commas = any("," in cell for cell in marked)
        is_open = self.separator == ";" or (has_commas and self.separator != ",")
        return known, None if is_open else "."

    def _frame(self, body: list[Row], decimal: cells.Decimal | None) -> pd.DataFrame:
        """Parse every record from the first row of data on. pandas makes numbers of the columns
        that begin with plain ones, unless they then turn out to need their spelling."""
        columns = [list(filterfalse(cells.is_blank, some)) for some in zip(*body, strict=True)]
        typed = {at for at, some in enumerate(columns) if self._are_plain(some, decimal)}
        width = self.width
        try:
            frame = self._parse(body, columns, typed, decimal, width)
        except pd.errors.ParserError:  # a later row is longer, and needs a column to overflow into
            width += 1
            frame = self._parse(body, columns, typed, decimal, width)
        doubtful = (self._labels(columns) & typed) | self._unsure_of_marks(frame, columns, typed)
        doubtful -= set(frame.select_dtypes("int64").columns)
        return self._parse(body, columns, typed - doubtful, decimal, width) if doubtful else frame

    def _are_plain(self, column: Row, decimal: cells.Decimal | None) -> bool:
        if not column or decimal is None or decimal == self.separator:
            return False
        return all(map(_PLAIN[decimal].fullmatch, column))

    def _labels(self, columns: list[Row]) -> set[int]:
        """Return the places of the columns in which 1.1 is not 1.10."""
        named = set(map(folded, self.expected.labels))
        titles = dict(enumerate(self.titles))
        return {
            at
            for at, column in enumerate(columns)
            if folded(titles.get(at) or str(at)) in named or cells.are_codes(column)
        }

    def _unsure_of_marks(
        self, frame: pd.DataFrame, columns: list[Row], typed: set[int]
    ) -> set[int]:
        """Return the places of the `typed` columns whose mark may separate thousands."""
        unsure = [at for at in typed if not cells.decimal_shown(columns[at][:20])]
        # A wide table's columns are one column in truth, and each is too short to tell.
        groups = [unsure] if wide.times_in(self.titles) else [[at] for at in unsure]
        return set(unsure) if any(_may_hide_thousands(frame[some]) for some in groups) else set()

    def _parse(
        self,
        body: list[Row],
        columns: Sequence[Row],
        typed: set[int],
        decimal: cells.Decimal | None,
        width: int,
    ) -> pd.DataFrame:
        gaps = [cell for cell in {c for row in body for c in row} if cells.is_blank(cell)]
        places = range(width)
        # Any other column that pandas might make numbers or truth values of must stay as written.
        # Saying so of plain text too would halve its speed.
        as_written = [
            at
            for at, some in enumerate(columns)
            if at not in typed and (not some or any(map(_may_be_converted, some)))
        ]
        options: dict[str, Any] = {
            "sep": r"\s+" if self.separator == layout.SPACES else self.separator,
            "decimal": decimal if decimal and decimal != self.separator else ".",
            "dtype": dict.fromkeys(as_written, object) or None,
            "na_values": {at: ["", "NA", "NaN", *gaps] if at in typed else [""] for at in places},
        }
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", pd.errors.DtypeWarning)  # a stray word, or a footer
            warnings.simplefilter("error", pd.errors.ParserWarning)  # it would cut a row short
            return pieces.read_csv(
                self.content,
                self.encoding,
                self.layout.start,
                header=None,
                names=list(places),
                index_col=False,
                keep_default_na=False,
                skip_blank_lines=False,
                skipinitialspace=self.is_padded,
                **options,
            )

    def _records(self, file: IO[str]) -> Any:
        lines = iter(file.readline, "")
        return csv.reader((line.lstrip("\ufeff") for line in lines), delimiter=self.separator)

    def table(self) -> Table:
        start = self.layout.start
        body = [row for row in self.rows[start:] if any(row)]
        if not body:
            raise DataError(f"{self.origin} has a header, but no rows", file=self.origin)
        known, usual = self._decimals(body)
        frame = self._frame(body[: max(len(body) - trimming.FOOTER_ROWS, 10)], known or usual)
        titles = self.titles + [""] * (self.width + 1 - len(self.titles))
        # A date that has swallowed rows is no date, and is pointed at as such.
        dated = [at for at, cell in enumerate(body[0]) if stamps.is_date(cell)]
        self._require_closed_quotes(frame.drop(columns=dated))
        is_blank = self._unmark_gaps(trimming.blank_rows(frame, titles))
        frame = frame[~is_blank] if is_blank.any() else frame
        if above := sum(self.is_filled[:start]) - bool(self.titles):
            self._pass_over(f"{counted(above, 'line')} above the data in {self.origin}")
        frame = self._trimmed(frame, known or usual or ",")
        # Cells past the header, or past most rows, are the overflow of ragged rows.
        counts = frame.count()
        width = len(self.titles)
        width = width or int(max(np.flatnonzero(counts > len(frame) / 2), default=0)) + 1
        overlong = self._overlong(frame, width)
        self.places = [at for at in range(width) if titles[at] or counts[at]]
        self.names = unique_names([titles[at] for at in self.places])
        return Table(
            self.origin,
            self._unmerged(frame[self.places].set_axis(self.names, axis=1)),
            has_header=bool(self.titles),
            locate=self._locate,
            decimal=None if self.expected.trained else self.format.decimal,
            known_decimal=known,
            usual_decimal=usual,
            separator=self.separator,
            overlong=overlong,
            notes=self.notes,
        )

    def _pass_over(self, what: str) -> None:
        self.notes.append(note(f"passed over {what}"))

    def _trimmed(self, frame: pd.DataFrame, decimal: cells.Decimal) -> pd.DataFrame:
        margins = trimming.Margins(self.layout.value_columns, decimal)
        if count := margins.count_footers(frame):
            first = self._span(frame.index[-count], 0)
            shown = f"from line {first.line} on: `{first.source.text.strip()[:60]}`"
            self._pass_over(f"{counted(count, 'line')} below the data in {self.origin}, {shown}")
            frame = frame.iloc[:-count]
        if len(frame) and margins.starts_with_total(frame):
            line = self._span(frame.index[0], 0).line
            self._pass_over(f"line {line} of {self.origin}, which holds the sums of the others")
            frame = frame.iloc[1:]
        return frame

    def _unmerged(self, frame: pd.DataFrame) -> pd.DataFrame:
        """Fill down a first column that names each block of rows once, as merged cells do. The
        proof is a second column that starts again in each block."""
        first = frame.iloc[:, 0]
        if frame.shape[1] < 3 or not 1 < first.count() <= len(frame) / 3 or first[:1].isna().all():
            return frame
        filled = frame.assign(**{self.names[0]: first.ffill()})
        if frame.iloc[:, 1].nunique() > 0.6 * len(frame) or filled.duplicated(self.names[:2]).any():
            return frame
        self.notes.append(note(f"blank cells in `{self.names[0]}` take the value above them"))
        return filled

    def _overlong(self, frame: pd.DataFrame, width: int) -> Array | None:
        """Mark the rows whose cells have moved past `width`. A word after the last number is only
        a remark."""
        spare = frame.iloc[:, width:].dropna(how="all")
        is_remark = spare.map(lambda cell: pd.isna(cell) or layout.is_word(str(cell))).all(axis=1)
        remarks = spare.index[is_remark & (width - 1 in self.layout.value_columns)]
        if len(remarks):
            first = self._span(remarks[0], width)
            shown = f"such as `{first.text[:60]}` on line {first.line}"
            self._pass_over(f"{counted(len(remarks), 'remark')} after the last column, {shown}")
        moved = spare.index.difference(remarks)
        return frame.index.isin(moved) if len(moved) else None

    def _unmark_gaps(self, is_blank: Array) -> Array:
        """Unmark the gaps among the blank rows: in a file of one column, an empty quoted cell
        between values is a gap."""
        filled = np.flatnonzero(~is_blank)
        if self.width == 1 and len(filled) and len(filled) <= filled[-1] - filled[0]:
            with self._open() as file:
                records = islice(self._records(file), self.layout.start, None)
                gaps = [at for at, record in enumerate(records) if record == [""]]
            is_blank[[at for at in gaps if filled[0] < at < filled[-1]]] = False
        return is_blank

    def _require_closed_quotes(self, frame: pd.DataFrame) -> None:
        if found := trimming.find_unclosed_quote(frame, self.separator, self.width):
            record, place, lines = found
            span = self._span(record, place)
            message = f"a quote on line {span.line} is not closed until {lines - 1} lines later"
            raise DataError(
                message, help='close it, or remove it; write a quote in text as ""', span=span
            )

    def _locate(self, record: int, name: str) -> Span:
        return self._span(record, self.places[self.names.index(name)])

    def _span(self, record: int, place: int) -> Span:
        with self._open() as file:
            records = self._records(file)
            for _ in islice(records, self.layout.start + record):
                pass
            number = records.line_num + 1
            line = file.readline().rstrip("\n")
        if self.separator == layout.SPACES:
            fields = list(re.finditer(r'"[^"]*"|\S+', line))
        else:
            mark = re.escape(self.separator)
            fields = list(re.finditer(rf'(?:^|(?<={mark})) *(?:"[^"]*")*[^{mark}]*', line))
        start, stop = fields[place].span() if place < len(fields) else (len(line), len(line))
        return Span(Source(self.origin, line, first_line=number), number, start + 1, stop - start)


def _may_hide_thousands(columns: pd.DataFrame) -> bool:
    """Tell whether numbers that were parsed may have been written as 962 and 1.013 are."""
    values = np.abs(pd.to_numeric(columns.to_numpy().ravel(), errors="coerce"))
    values = values[np.isfinite(values)]
    parts = values[values % 1 > 0]
    are_thousandths = (parts >= 1) & (np.abs(parts * 1000 - np.rint(parts * 1000)) < 1e-6)
    is_mixed = 0 < len(parts) < 0.995 * len(values)
    return bool(is_mixed and values.max() < 1000 and are_thousandths.all())


def _may_be_converted(cell: str) -> bool:
    return cells.is_number(cell) or cell.lower() in ("true", "false")


def unique_names(titles: Sequence[str]) -> list[str]:
    """Name each column. One without a title is called by its position, and a repeated title gets
    `.1`."""
    names: dict[str, None] = {}
    repeats: dict[str, int] = {}
    for place, title in enumerate(titles):
        base = name = " ".join(normalize("NFC", title).removeprefix("# ").split()) or str(place)
        while name in names:
            repeats[base] = repeats.get(base, 0) + 1
            name = f"{base}.{repeats[base]}"
        names[name] = None
    return list(names)
