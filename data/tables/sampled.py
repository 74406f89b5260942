"""Tables of separate samples: a row for each, or in a long table, a row for each step."""

from dataclasses import replace

import numpy as np

from trainnet.common.errors import DataError, note
from trainnet.common.wording import counted, listing
from trainnet.data.columns import Input
from trainnet.data.raw_data import Array, RawData, require_fit
from trainnet.data.readers import sequences
from trainnet.data.tables import encoding
from trainnet.data.tables.reading import Reading, groups_of, rows_of
from trainnet.data.tables.rows import Rows, handle_gaps, report_unread
from trainnet.data.tables.table import Table


def read_samples(table: Table, reading: Reading) -> RawData:
    unmended = rows_of(table, reading)
    takes_means = reading.means and reading.spec.missing == "fill" and unmended.with_gaps
    if takes_means:  # a prediction must not depend on the row above
        report_unread(unmended)
        table.notes.append(note(f"gaps in {listing(unmended.with_gaps, 5)} took training's mean"))
        values = {name: np.nan_to_num(column, nan=-1) for name, column in unmended.values.items()}
        rows = replace(unmended, values=values)
    else:
        rows = handle_gaps(unmended, reading.spec.missing, reading.targets)
    if 0 < len(rows.filled) == len(reading.targets):  # a row without any target teaches nothing
        is_unlabelled = np.logical_and.reduce(list(rows.filled.values()))
        rows = rows[~is_unlabelled]
        if count := int(is_unlabelled.sum()):
            table.notes.append(note(f"left out {counted(count, 'row')} without a target"))
    columns = encoding.columns_of(rows, reading)
    x = encoding.encoded(rows, columns, reading.memory)
    filled_inputs = _filled_inputs(unmended, rows, columns.inputs)
    if takes_means and filled_inputs is not None:
        np.copyto(x, np.array(reading.means), where=filled_inputs)
    y, filled = encoding.targets_of(rows, reading.needed_targets)
    return RawData.of(
        table.origin,
        x,
        y,
        filled=filled,
        filled_inputs=filled_inputs,
        groups=groups_of(rows, reading),
        columns=columns,
        keys=("row", rows.source),
        warnings=tuple(table.notes),
    )


def _filled_inputs(unmended: Rows, rows: Rows, inputs: tuple[Input, ...]) -> Array | None:
    """Mark the inputs [rows, inputs] that stand in for gaps, or return None if none does."""
    was_gap = {name: unmended.lacks([name])[rows.source] for name in unmended.with_gaps}
    if not any(was_gap[item.column].any() for item in inputs if item.column in was_gap):
        return None
    nowhere = np.zeros(len(rows), bool)
    return np.stack([was_gap.get(item.column, nowhere) for item in inputs], 1)


def read_sequences(table: Table, reading: Reading) -> RawData:
    rows = rows_of(table, reading, needs_time=not reading.columns)
    targets = reading.needed_targets
    changes = _changes_within(rows, targets)
    per_step = reading.columns.per_step if reading.columns else changes
    if changes and not per_step:
        message = f"in {table.origin}, {listing(targets)} changes within a sequence"
        advice = "the model was trained on one target for each sequence, so give each a single one"
        raise DataError(message, help=advice, file=table.origin)
    if not per_step:  # one label may be written on one of its sequence's rows only
        on_all_rows = {name: rows.over_series(rows.values[name]) for name in targets}
        rows = replace(rows, values=rows.values | on_all_rows)
    rows = handle_gaps(rows, reading.spec.missing, reading.targets)
    starts, full_lengths = rows.extents
    max_length = getattr(reading.spec, "max_length", None)
    lengths = np.minimum(full_lengths, max_length or len(rows)).astype(np.int32)
    columns = replace(encoding.columns_of(rows, reading), per_step=per_step)
    longest = int(lengths.max())
    needed = len(starts) * longest * (len(columns.inputs) + 4) * 4
    require_fit(table.origin, needed, reading.memory, sequences.MEMORY_ADVICE)
    step = np.arange(len(rows)) - np.repeat(starts, full_lengths)
    repeats = (step < longest).astype(np.intp)
    repeats[starts + lengths - 1] += longest - lengths  # padded steps repeat the last real one

    def padded(values: Array) -> Array:
        return values.repeat(repeats, 0).reshape(len(starts), longest, *values.shape[1:])

    x = encoding.encoded(rows, columns, reading.memory)
    y, filled = encoding.targets_of(rows, reading.needed_targets)
    y = padded(y) if per_step else y[starts]
    if filled is not None:
        filled = padded(filled) if per_step else filled[starts]
    if per_step and y.dtype.kind != "f":
        y = y[..., 0]
        filled = None if filled is None else filled[..., 0]
    groups = groups_of(rows, reading)
    notes = sequences.cut_notes(table.origin, full_lengths.tolist(), max_length)
    return RawData.of(
        table.origin,
        padded(x),
        y,
        lengths=lengths,
        groups=None if groups is None else groups[starts],
        filled=filled,
        columns=columns,
        keys=("/".join(reading.ids), [rows.names[series] for series in rows.series[starts]]),
        warnings=(*table.notes, *notes),
    )


def _changes_within(rows: Rows, names: tuple[str, ...]) -> bool:
    """Tell whether any of these columns has two values in one sequence."""
    columns = (rows.values[name] for name in names)
    return any((column < rows.over_series(column))[~rows.is_lost].any() for column in columns)
