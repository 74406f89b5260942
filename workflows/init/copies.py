"""Finds the columns that only restate a target, such as the number of a class beside its name."""

from collections.abc import Sequence
from typing import TypeVar

import numpy as np
import pandas as pd

from trainnet.common.errors import warning
from trainnet.common.wording import listing
from trainnet.data.raw_data import Array
from trainnet.data.tables.table import Table
from trainnet.netcfg.sections.data import ColumnsSpec
from trainnet.workflows.init import roles
from trainnet.workflows.init.config_text import ConfigText

S = TypeVar("S", bound=ColumnsSpec)

_FEWEST_ROWS = 20  # fewer may agree by chance
_FIRST_TEST = 200  # rows, which rule out most columns quickly


def copies_of(table: Table, targets: Sequence[str]) -> tuple[str, ...]:
    """Return the columns that rename a target's classes, or give its amounts in other units."""
    found = []
    for target in targets:
        has_target = table.frame[target].notna().to_numpy()
        is_copy = _renames if roles.has_classes(table, target) else _rescales
        for name in (name for name in table.names if name not in targets):
            rows = np.flatnonzero(has_target & table.frame[name].notna().to_numpy())
            if len(rows) < max(_FEWEST_ROWS, has_target.sum() / 2):
                continue
            some = rows[:: len(rows) // _FIRST_TEST + 1]
            if is_copy(table, name, target, some) and is_copy(table, name, target, rows):
                found.append(name)
    return tuple(dict.fromkeys(found))


def _renames(table: Table, name: str, target: str, rows: Array) -> bool:
    # Codes count up in the order of first appearance, so renamed classes get the same ones.
    codes, classes = (pd.factorize(table.frame[column].iloc[rows])[0] for column in (name, target))
    return bool(np.array_equal(codes, classes))


def _rescales(table: Table, name: str, target: str, rows: Array) -> bool:
    if table.kind(name) != "number":
        return False
    with np.errstate(all="ignore"):  # a constant column has no correlation
        correlation = np.corrcoef(table.numbers(name)[rows], table.numbers(target)[rows])[0, 1]
    return bool(abs(correlation) > 1 - 1e-6)


def leave_out(page: ConfigText, spec: S, copies: Sequence[str]) -> S:
    """Take the target's copies out of the features, unless they are all that there is to see."""
    features = tuple(name for name in spec.features or () if name not in copies)
    found = [name for name in spec.features or () if name in copies]
    if not (features and found):
        return spec
    page.data["features"] = features, f"{listing(found, 3)} would give the target away"
    message = f"left out of the features, for only restating the target: {listing(found, 5)}"
    advice = "if it is known before the target is, add it to `data.features`"
    page.notes.append(warning("data.features", message, advice))
    return spec.model_copy(update={"features": features})
