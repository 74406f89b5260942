"""Gaps in arrays: refused, dropped or filled. Tables have their own, in `tables/rows.py`."""

from contextlib import suppress

import numpy as np

from trainnet.common.errors import DataError, note
from trainnet.common.wording import counted
from trainnet.data.raw_data import LARGEST, Array, RawData, chunks
from trainnet.netcfg.sections.table_format import Gaps

CHOICES = "set `data.missing` to `drop` or `fill`"


def numeric_markers(policy: Gaps) -> list[float]:
    """Return the numbers among `missing_values`."""
    markers = []
    for text in policy.missing_values:
        with suppress(ValueError):
            markers.append(float(text))
    return markers


def _gaps_in(values: Array, policy: Gaps, real: Array | None) -> Array:
    """Return a mask of the gaps. `real` marks the steps that are not padding, since padding may
    hold anything."""
    found = np.zeros(values.shape, bool)
    if values.dtype.kind == "f":
        found = ~(np.abs(values) <= LARGEST)
    for marker in policy.missing_values if values.dtype.kind == "U" else numeric_markers(policy):
        found |= values == marker
    if real is not None:
        found &= np.expand_dims(real, tuple(range(real.ndim, found.ndim)))
    return found


def require_none(raw_data: RawData, policy: Gaps, name: str, is_padded: bool) -> None:
    """Raise at the first gap in the inputs, if `name` is `x`, or in the targets, if it is `y`."""
    array = raw_data.inputs if name == "x" else raw_data.targets
    if array.dtype.kind != "f" and not policy.missing_values:
        return
    for ids in chunks(np.arange(raw_data.rows), array[0].size):
        part = array[ids[0] : ids[-1] + 1]
        found = _gaps_in(part, policy, raw_data.real_steps(ids) if is_padded else None)
        if found.any():
            first, *rest = np.argwhere(found)[0]
            place = ", ".join(map(str, [ids[0] + first, *rest]))
            raise DataError(
                f"in {raw_data.origin}, `{name}[{place}]` is {part[(first, *rest)]}",
                help=f"mend it, or {CHOICES}; if it is padding, save `lengths` too",
                file=raw_data.origin,
            )


def last_known(is_gap: Array, axis: int = 0) -> Array:
    """Return for each position the latest one up to it that is no gap, or -1 if there is none."""
    places = np.arange(is_gap.shape[axis]).reshape(-1, *[1] * (is_gap.ndim - axis - 1))
    latest: Array = np.maximum.accumulate(np.where(is_gap, -1, places), axis)
    return latest


def handle_gaps(raw_data: RawData, policy: Gaps) -> RawData:
    """Refuse, drop or fill the gaps, as `policy.missing` says."""
    if policy.missing == "error":
        require_none(raw_data, policy, "x", is_padded=True)
        require_none(raw_data, policy, "y", raw_data.has_step_targets)
        return raw_data
    count = raw_data.rows
    real = raw_data.real_steps(np.arange(raw_data.rows))
    x = raw_data.inputs
    y = raw_data.targets
    lengths = raw_data.lengths
    lacks_x = _gaps_in(x, policy, real)
    lacks_y = _gaps_in(y, policy, real if raw_data.has_step_targets else None)
    if not (lacks_x.any() or lacks_y.any()):
        return raw_data
    if policy.missing == "drop":
        kept = ~(lacks_x.reshape(count, -1).any(1) | lacks_y.reshape(count, -1).any(1))
    else:
        latest = last_known(lacks_x, axis=int(lengths is not None))
        x = np.take_along_axis(x, np.maximum(latest, 0), int(lengths is not None))
        y = np.where(lacks_y, y.flat[np.argmin(lacks_y)], y)
        kept = ~lacks_y.reshape(count, -1).all(1)
        if lengths is None:
            kept &= (latest >= 0).reshape(count, -1).all(1)
        else:
            leading = (latest < 0).reshape(count, x.shape[1], -1).any(2).sum(1)
            for sample in np.flatnonzero(leading):
                for array in (x, y, lacks_y) if y.shape[1:2] == x.shape[1:2] else (x,):
                    array[sample] = np.roll(array[sample], -leading[sample], 0)
            lengths = (lengths - leading).astype(np.int32)
            kept &= lengths > 0
    if not kept.any():
        raise DataError(f"every sample of {raw_data.origin} has gaps", file=raw_data.origin)
    message = f"{raw_data.origin} has {counted(int(lacks_x.sum() + lacks_y.sum()), 'gap')}"
    if not kept.all():
        message += f"; left out {counted(int((~kept).sum()), 'sample')}"
    name, keys = raw_data.keys or ("row", range(count))
    return raw_data.with_inputs(
        x[kept],
        targets=y[kept],
        lengths=None if lengths is None else lengths[kept],
        filled=lacks_y[kept] if lacks_y[kept].any() else None,
        filled_inputs=lacks_x[kept] if lengths is None and lacks_x[kept].any() else None,
        groups=None if raw_data.groups is None else raw_data.groups[kept],
        keys=(name, [keys[sample] for sample in np.flatnonzero(kept).tolist()]),
        warnings=(*raw_data.warnings, note(message)),
    )
