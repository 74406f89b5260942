"""Any kind of table file, or a DataFrame, as a Table."""

from itertools import accumulate
from pathlib import Path
from typing import IO

import pandas as pd

from trainnet.common.errors import DataError
from trainnet.common.extras import require_extra
from trainnet.data.raw_data import ORIGIN, require_fit, require_path
from trainnet.data.tables import packing, text_file, workbook
from trainnet.data.tables.layout import Expected
from trainnet.data.tables.table import Table
from trainnet.netcfg.sections.table_format import TableFormat

_OTHER_FILES = {
    b"\xd0\xcf\x11\xe0": ("an old or locked Excel file", "save it as xlsx or CSV, unlocked"),
    b"\x1f\x8b": ("an archive in an archive", "unpack it first"),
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
    if expected.trained:
        table.known_units = dict(expected.trained.units)
    elif format.units is False:
        table.known_units = {}
    return table


def _read_file(path: Path, format: TableFormat, expected: Expected, memory: int) -> Table:
    require_path(path)
    if path.is_dir():
        advice = "for a folder of pictures, write `source: images`"
        raise DataError(f"{path} is a folder, not a table", help=advice, file=path)
    content = packing.unpacked(path, memory)
    with text_file.bytes_of(content) as file:
        start = file.read(4)
        for magic, (kind, advice) in _OTHER_FILES.items():
            if start.lower().startswith(magic.lower()):
                raise DataError(f"{path} is {kind}, not a table", help=advice, file=path)
        if start == b"PAR1":
            return _read_parquet(path, file, memory)
        if start == packing.ZIP:
            return workbook.read(path, file, format, expected, memory)
    require_fit(str(path), 2 * path.stat().st_size, memory, packing.MEMORY_ADVICE)
    return text_file.read(str(path), content, format, expected)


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


def _read_parquet(path: Path, file: IO[bytes], memory: int) -> Table:
    require_extra("parquet", "reading Parquet files", DataError)
    from pyarrow import parquet

    try:
        about = parquet.read_metadata(file)
        groups = [about.row_group(at) for at in range(about.num_row_groups)]
        packing.require_in_proportion(path, sum(g.total_byte_size for g in groups), 2 * memory)
        needed = 8 * about.num_rows * about.num_columns
        require_fit(str(path), needed, memory, packing.MEMORY_ADVICE)
        chunks = [group.column(at) for group in groups for at in range(about.num_columns)]
        # These store only how each text differs from the one before, so their size is not known.
        deltas = {chunk.path_in_schema for chunk in chunks if "DELTA_BYTE_ARRAY" in chunk.encodings}
        if deltas:
            batches = parquet.ParquetFile(file).iter_batches(64, columns=list(deltas))
            for size in accumulate(batch.nbytes for batch in batches):
                packing.require_in_proportion(path, size, memory)
        # A text that the file stores once stays one text, however many rows hold it.
        shared = {chunk.path_in_schema for chunk in chunks if chunk.has_dictionary_page}
        return of_frame(str(path), pd.read_parquet(file, read_dictionary=list(shared - deltas)))
    except (ValueError, TypeError, NotImplementedError) as error:
        raise DataError(f"{path} is not a whole Parquet file: {error}", file=path) from error
