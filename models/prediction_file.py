"""Writes predictions as CSV, as JSON rows or as a NumPy file."""

import io
from pathlib import Path
from typing import Any

import numpy as np

from trainnet.common.csv_text import csv_text
from trainnet.common.writing import write_atomically
from trainnet.models.predictions import Column, Predictions

SUFFIXES = (".csv", ".txt", ".npy")


def save_predictions(predictions: Predictions, path: Path) -> None:
    """Write the numbers if `path` ends in `.npy`, and otherwise the table."""
    if path.suffix.lower() == ".npy":
        content = io.BytesIO()
        np.save(content, predictions.numbers)
        write_atomically(path, content.getvalue())
    else:
        write_atomically(path, as_csv(predictions).encode())


def as_csv(predictions: Predictions) -> str:
    columns = map(_python_values, predictions.columns.values())
    return csv_text(list(predictions.columns), zip(*columns, strict=True))


def as_json_rows(predictions: Predictions) -> list[dict[str, Any]]:
    columns = map(_python_values, predictions.columns.values())
    return [dict(zip(predictions.columns, row, strict=True)) for row in zip(*columns, strict=True)]


def _python_values(cells: Column) -> list[Any]:
    if isinstance(cells, np.ndarray):
        return list(cells.tolist())
    return [cell.item() if isinstance(cell, np.generic) else cell for cell in cells]
