"""What each input of a series is for, which decides how a window is scaled and laid out."""

from dataclasses import replace

import numpy as np

from trainnet.data.columns import Columns, Input
from trainnet.data.raw_data import Array, RawData
from trainnet.data.series.changes import series_of_rows
from trainnet.netcfg.sections.data import DataFacts, InputRole


def with_roles(facts: DataFacts, columns: Columns) -> DataFacts:
    """Add what a framing needs to know of the inputs."""
    inputs = columns.inputs
    now = {item: place for place, item in enumerate(inputs)}
    sizes = [
        now[replace(item, is_later=False)] if item.column in columns.sized else -1
        for item in inputs
    ]
    return replace(
        facts,
        input_roles=tuple(_role(item, columns) for item in inputs),
        target_inputs=tuple(columns.target_places or ()),
        size_inputs=tuple(sizes),
    )


def _role(item: Input, columns: Columns) -> InputRole:
    if item.kind == "calendar" or item.column in columns.static:
        return "last"
    if item.is_later:
        return "ahead"
    if replace(item, is_later=True) in columns.inputs:
        return "known"
    return "target" if item.kind == "number" and item.column in columns.targets else "feature"


def sized_columns(raw_data: RawData, is_training: Array) -> tuple[str, ...]:
    """Return the positive amounts, such as prices, that differ more between series than within.

    One scale for all series would hide their changes, so each window divides them by its own mean.
    """
    assert raw_data.columns
    series = np.unique(series_of_rows(raw_data)[is_training], return_inverse=True)[1]
    found = []
    for place, item in enumerate(raw_data.columns.inputs):
        if item.kind != "number" or item.is_later or item.column in raw_data.columns.targets:
            continue
        values = raw_data.inputs[is_training, place].astype(np.float64)
        means = (np.bincount(series, values) / np.bincount(series))[series]
        varies = (np.diff(values) != 0)[np.diff(series) == 0].any()
        if varies and means.min() > 0 <= values.min() and means.var() > (values - means).var():
            found.append(item.column)
    return tuple(found)
