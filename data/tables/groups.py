"""Reads the column that `split.group` names."""

import numpy as np

from trainnet.common.errors import DataError
from trainnet.data.raw_data import Array
from trainnet.data.tables.encoding import Reading
from trainnet.data.tables.rows import Rows

_KEY = "data.split.group"


def groups_of(rows: Rows, reading: Reading) -> Array | None:
    """Return a number for each row's group, or None unless the rows are to be split by group."""
    if reading.group is None:
        return None
    table = rows.table
    name = table.find(reading.group, _KEY)
    codes: Array = table.words(name, is_key=True).codes[rows.source]
    if rows.names:  # the group may be written on only some rows of its sequence
        starts, sizes = rows.extents
        of_sequence = np.repeat(np.maximum.reduceat(codes, starts), sizes)
        if (is_other := (codes >= 0) & (codes != of_sequence)).any():
            raise DataError(
                f"`{name}` changes within `{rows.names[rows.series[is_other.argmax()]]}`, "
                "which must go whole to one split",
                help="group by a column that has one value for each `data.id`",
                key=_KEY,
            )
        codes = of_sequence
    if (codes < 0).any():
        advice = "`data.split.group` needs a group for every row"
        raise table.fault(int(rows.source[codes < 0].min()), name, "has no value", advice)
    return codes
