"""The way in to the tables: a spec and a file give raw data."""

from pathlib import Path

import pandas as pd

from trainnet.common.errors import DataError
from trainnet.data.columns import Columns
from trainnet.data.raw_data import RawData
from trainnet.data.tables import choosing, log, sampled, series, wide
from trainnet.data.tables.layout import Expected
from trainnet.data.tables.reading import Reading
from trainnet.data.tables.table import Table
from trainnet.data.tables.table_file import read_table
from trainnet.netcfg.sections.data import ColumnsSpec, LogSpec, SequencesSpec, SeriesSpec


def open_table(
    source: Path | pd.DataFrame,
    spec: ColumnsSpec,
    columns: Columns | None,
    for_classes: bool,
    memory: int,
    needs_targets: bool = True,
) -> tuple[Table, Reading]:
    """Read a table and decide how its columns are used. `columns` are a trained model's, or
    None."""
    if isinstance(spec, SequencesSpec) and not (spec.id and spec.target):
        raise DataError(
            f"a table of sequences needs `data.{'target' if spec.id else 'id'}`",
            help="`id` is the column that names each sequence, and `target` the one to predict",
        )
    if columns and spec.header is None and not columns.has_header:
        spec = spec.model_copy(update={"header": False})
    table = read_table(source, spec, _expected(spec, columns, for_classes), memory)
    if spec.names_input_as_target and not (columns.targets if columns else table.match("input")):
        spec = spec.model_copy(update={"target": ()})
        needs_targets = False
    if isinstance(spec, SeriesSpec) and len(spec.target) == 1:
        table = wide.lengthened(table, spec.target[0], spec.time, memory)
    spec = spec if columns else choosing.settled(table, spec)
    return table, Reading(spec, memory, for_classes, columns, needs_targets)


def _expected(spec: ColumnsSpec, columns: Columns | None, for_classes: bool) -> Expected:
    labels = [*(getattr(spec, "id", None) or ())]
    if for_classes and (columns is None or columns.rules > 1):
        labels += spec.target or ()
    if columns:
        labels += [item.column for item in columns.inputs if item.kind == "word"]
    return Expected(choosing.named_columns(spec), labels, columns)


def raw_data_of(table: Table, reading: Reading) -> RawData:
    if isinstance(reading.spec, SeriesSpec):
        return series.read_series(table, reading).raw_data
    if isinstance(reading.spec, SequencesSpec):
        return sampled.read_sequences(table, reading)
    if isinstance(reading.spec, LogSpec):
        return log.read_log(table, reading)
    return sampled.read_samples(table, reading)
