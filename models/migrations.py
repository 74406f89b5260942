"""Brings the contents of an older model file or checkpoint up to the current format version."""

from typing import Any

import numpy as np

from trainnet.models.engine import State

SERIES_SCALES = ".series.scales"  # the tensor's name since version 2


def upgraded(tensors: State, header: dict[str, Any]) -> tuple[State, dict[str, Any]]:
    """Return the tensors and the header as the current version would have stored them."""
    if header["version"] == 1:
        tensors, header = _to_version_2(tensors, header)
    return tensors, header


def _to_version_2(tensors: State, header: dict[str, Any]) -> tuple[State, dict[str, Any]]:
    """Move the series' scales, which version 1 listed under each name, into one tensor."""
    columns = header["columns"]
    if columns:
        scales = columns["series"]
        columns = columns | {"series": list(scales)}
        if scales:
            tensors = tensors | {SERIES_SCALES: np.array(list(scales.values()), np.float64)}
    return tensors, header | {"version": 2, "columns": columns}
