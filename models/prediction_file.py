"""Writes predictions as CSV, as JSON rows or as a NumPy file, a batch at a time."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from trainnet.common.csv_text import csv_text
from trainnet.common.writing import writing_atomically
from trainnet.models.predictions import Column, Predictions

SUFFIXES = (".csv", ".txt", ".npy")
_PIECE_CELLS = 1 << 16  # that are Python objects at one time


def save_predictions(predictions: Predictions, path: Path) -> int:
    """Write the numbers if `path` ends in `.npy`, or else the table. Return the table's rows."""
    with writing_atomically(path) as file:
        if path.suffix.lower() == ".npy":
            return _write_numbers(predictions, file)
        rows = 0
        for count, text in csv_pieces(predictions):
            file.write(text.encode())
            rows += count
        return rows


def _write_numbers(predictions: Predictions, file: BinaryIO) -> int:
    """Write the header twice: NumPy leaves room in it for the first axis to grow."""
    header = np.lib.format.header_data_from_array_1_0(predictions.first.numbers)
    header["fortran_order"] = False
    np.lib.format.write_array_header_1_0(file, header)
    length = rows = 0
    for batch in predictions:
        file.write(batch.numbers.tobytes())
        length += len(batch.numbers)
        rows += batch.rows
    file.seek(0)
    np.lib.format.write_array_header_1_0(file, header | {"shape": (length, *header["shape"][1:])})
    return rows


def csv_pieces(predictions: Predictions) -> Iterator[tuple[int, str]]:
    """Yield the CSV text in pieces, each with its number of rows."""
    for number, (titles, rows) in enumerate(_pieces(predictions)):
        yield len(rows), csv_text(None if number else titles, rows)


def json_pieces(predictions: Predictions) -> Iterator[list[dict[str, Any]]]:
    for titles, rows in _pieces(predictions):
        yield [dict(zip(titles, row, strict=True)) for row in rows]


def _pieces(predictions: Predictions) -> Iterator[tuple[list[str], list[tuple[Any, ...]]]]:
    for batch in predictions:
        columns = batch.columns()
        size = max(_PIECE_CELLS // len(columns), 1)
        for start in range(0, batch.rows, size):
            cells = (_python_values(column[start : start + size]) for column in columns.values())
            yield list(columns), list(zip(*cells, strict=True))


def _python_values(cells: Column) -> list[Any]:
    if isinstance(cells, np.ndarray):
        return list(cells.tolist())
    return [cell.item() if isinstance(cell, np.generic) else cell for cell in cells]
