"""Compressed tables, workbooks and Parquet files, and the limits on what they unpack to."""

import bz2
import gzip
import io
import lzma
import zipfile
from datetime import datetime, timedelta
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from tests.support.tables import daily, dataset_of, write_config
from trainnet.data.tables import packing
from trainnet.data.tables.layout import Expected
from trainnet.data.tables.table_file import read_table
from trainnet.netcfg.sections.table_format import TableFormat

TABLE = daily()
SHEET = "xl/worksheets/sheet1.xml"


def zipped(files):
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, text in files.items():
            archive.writestr(name, text)
    return content.getvalue()


def in_folder(text):
    return zipped({"a/": "", "a/README.txt": "sales", "a/x.csv": text, "__MACOSX/a/._x.csv": "?"})


def workbook(table):
    content = io.BytesIO()
    table.to_excel(content, index=False)
    with zipfile.ZipFile(content) as archive:
        return {name: archive.read(name).decode() for name in archive.namelist()}


def with_rows(rows, text="rain"):
    """Return a workbook whose sheet has these rows of XML, and one shared string."""
    files = workbook(TABLE[:1])
    space = 'xmlns="http://schemas.openxmlformats.org/spreadsheetml/2006/main"'
    files[SHEET] = f"<worksheet {space}><sheetData>{rows}</sheetData></worksheet>"
    files["xl/sharedStrings.xml"] = f"<sst {space}><si><t>{text}</t></si></sst>"
    kind = "application/vnd.openxmlformats-officedocument.spreadsheetml.sharedStrings+xml"
    entry = f'<Override PartName="/xl/sharedStrings.xml" ContentType="{kind}"/></Types>'
    files["[Content_Types].xml"] = files["[Content_Types].xml"].replace("</Types>", entry)
    return zipped(files)


@pytest.mark.parametrize("pack", [gzip.compress, lzma.compress, bz2.compress, in_folder])
def test_a_compressed_table_reads_as_the_plain_one(pack, cli, monkeypatch):
    text = TABLE.to_csv(index=False, sep=";", decimal=",").encode("utf-16")
    assert dataset_of(pack(text)).fingerprint == dataset_of(TABLE).fingerprint
    gap = pack(TABLE.assign(temp=TABLE.temp.mask(TABLE.index == 9)).to_csv().encode())
    assert "on line 11, the column `temp`" in cli("validate", write_config(gap), status=2).err
    assert "cannot unpack" in cli("validate", write_config(pack(text)[:-40]), status=2).err
    monkeypatch.setattr(packing, "_SMALL_BYTES", 1 << 16)
    bomb = pack(b"1,2\n" * (1 << 17))
    assert "200 times its own size" in cli("validate", write_config(bomb), status=2).err


def test_an_archive_of_several_tables_names_them(cli):
    config = write_config(zipped({"a.csv": "1", "b.csv": "2"}))
    assert "not one table: `a.csv`, `b.csv`" in cli("validate", config, status=2).err


def test_hours_that_a_sheet_added_up_are_whole():
    hours = pd.date_range("2023-01-01", periods=120, freq="h")
    drifted = hours - pd.to_timedelta(np.arange(120) // 40, "ms")
    found = dataset_of(zipped(workbook(TABLE.assign(date=drifted)))).main.timeline.times
    assert found.written() == list(map(str, hours))
    fast = [datetime(2023, 1, 1) + timedelta(milliseconds=40 * row) for row in range(120)]
    found = dataset_of(zipped(workbook(TABLE.assign(date=fast)))).main.timeline.times
    assert found.rhythm == (0, 40_000)


@pytest.mark.parametrize(
    ("rows", "words"),
    [
        ('<row><c t="s"><v>7</v></c></row>', "not a whole xlsx file"),
        ('<row r="2000000000"><c><v>1</v></c></row>', "more than 1,048,576 rows"),
        ('<row><c t="s"><v>0</v></c></row>' * 3000, "200 times its own size"),
    ],
    ids=["a bad string index", "a far row", "a repeated text"],
)
def test_sheets_that_cannot_be_read(rows, words, cli):
    assert words in cli("validate", write_config(with_rows(rows, "x" * 30_000)), status=2).err


def test_a_text_that_parquet_repeats_is_held_once_or_refused(cli):
    from pyarrow import DictionaryArray, parquet, table

    texts = DictionaryArray.from_arrays(np.zeros(5000, np.int32), ["x" * 20_000])
    columns = {"remark": texts, "units": np.arange(5000)}
    parquet.write_table(table(columns), "data.parquet", store_schema=False)
    found = read_table(Path("data.parquet"), TableFormat(), Expected(), 1 << 30)
    assert found.frame.memory_usage(deep=True).sum() < 200_000
    assert_array_equal(found.numbers("units"), np.arange(5000))
    deltas = {"use_dictionary": False, "column_encoding": {"remark": "DELTA_BYTE_ARRAY"}}
    parquet.write_table(table({"remark": texts.dictionary_decode()}), "data.csv", **deltas)
    assert "200 times its own size" in cli("validate", write_config(None), status=2).err
