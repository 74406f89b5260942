"""The `windows` source: a log whose rows, a window at a time, tell the target at their last one."""

from dataclasses import replace

import numpy as np

from trainnet.common.errors import DataError, note, warning
from trainnet.common.wording import counted, listing
from trainnet.data.columns import Columns
from trainnet.data.raw_data import Array, Log, RawData, require_fit
from trainnet.data.tables import encoding
from trainnet.data.tables.reading import Reading, groups_of, rows_of
from trainnet.data.tables.rows import Rows, handle_gaps, require_whole
from trainnet.data.tables.table import Table
from trainnet.data.times import DAY
from trainnet.netcfg.sections.data import LogSpec

_LEAST_PAUSE = 10  # usual steps; a weekend in daily rows is none
_OTHER_RATE = 1.25  # times training's step, or that much less


def read_log(table: Table, reading: Reading) -> RawData:
    """Read a table as a log. Its rows are kept once, however many windows hold them."""
    spec = reading.spec
    assert isinstance(spec, LogSpec)
    if reading.columns and not any(map(table.match, reading.ids)):  # one new recording
        reading = reading.with_keys(id=None)
    unmended = rows_of(table, reading, needs_time=not reading.columns)
    if spec.missing == "error":
        require_whole(unmended)
    features = {name: unmended.values[name] for name in reading.seen}
    rows = handle_gaps(replace(unmended, values=features), spec.missing)
    columns = encoding.columns_of(rows, reading)
    _warn_of_another_rate(rows, columns)
    labelled = _with_targets(rows, unmended, reading)

    firsts = np.flatnonzero(_begins_segment(rows, spec.window, columns))
    sizes = np.diff(firsts, append=len(rows))
    segments = np.repeat(np.arange(len(firsts)), sizes)
    ends = _last_rows(firsts, sizes, segments, _has_target(labelled, reading), spec)
    padding = np.maximum(spec.window - sizes, 0)
    x = encoding.encoded(rows, columns, reading.memory)
    if padding.any():
        _note_padding(rows, firsts[padding > 0], len(firsts), spec.window)
        x = _padded(x, firsts, padding, table.origin, reading.memory)
    starts = (ends + np.cumsum(padding)[segments[ends]] - (spec.window - 1)).astype(np.int32)

    # Row s holds the target of the window that starts there, or else that of the one before.
    of_row = np.maximum(np.searchsorted(starts, np.arange(len(x)), "right") - 1, 0)
    y, filled = _targets(labelled[ends], reading)
    groups = groups_of(rows, reading)
    if groups is None and reading.ids and not spec.split.by_time:
        groups = rows.series
    return RawData.of(
        table.origin,
        x,
        y[of_row],
        filled=None if filled is None else filled[of_row],
        groups=None if groups is None else groups[ends][of_row],
        log=_log(rows[ends], starts, spec),
        columns=columns,
        warnings=tuple(table.notes),
    )


def _with_targets(rows: Rows, unmended: Rows, reading: Reading) -> Rows:
    """Give the rows their targets as they were read. A row without one is still an input."""
    places = np.empty(len(unmended), np.intp)
    places[unmended.source] = np.arange(len(unmended))
    kept = places[rows.source]
    targets = {name: unmended.values[name][kept] for name in reading.needed_targets}
    return replace(rows, values=targets)


def _has_target(rows: Rows, reading: Reading) -> Array:
    if not reading.needs_targets:
        return np.ones(len(rows), bool)
    is_known: Array = ~np.logical_and.reduce([np.isnan(values) for values in rows.values.values()])
    return is_known


def _begins_segment(rows: Rows, window: int, columns: Columns) -> Array:
    """Mark the rows after which windows start afresh: a new recording, a gap or a long pause."""
    begins: Array = rows.begins_series | rows.follows_gap
    months, ticks = columns.rhythm
    if rows.times is not None and (step := months * 31 * DAY or ticks):
        begins[1:] |= np.diff(rows.times.instants) > float(step) * max(window, _LEAST_PAUSE)
    return begins


def _last_rows(
    firsts: Array, sizes: Array, segments: Array, has_target: Array, spec: LogSpec
) -> Array:
    """Return the row at which each window ends: one in each stride, and a segment's last."""
    later = np.arange(len(segments)) - (firsts + np.minimum(sizes, spec.window) - 1)[segments]
    usable = np.flatnonzero(has_target & (later >= 0))
    if not len(usable):
        message = f"no window of {counted(spec.window, 'row')} ends at a row that has a target"
        raise DataError(message, help="use a shorter window", key="data.window")
    is_new_segment = np.diff(segments[usable]) > 0
    is_new_stride = np.diff(later[usable] // spec.stride) != 0
    is_first = np.append(True, is_new_segment | is_new_stride)
    ends: Array = usable[is_first | np.append(is_new_segment, True)]
    return ends


def _padded(x: Array, firsts: Array, padding: Array, origin: str, memory: int) -> Array:
    """Repeat the first row of each short segment until it fills a window."""
    needed = (len(x) + int(padding.sum())) * (x[0].nbytes + 32)  # with the row's numbers
    require_fit(origin, needed, memory, "use a shorter `data.window`")
    repeats = np.ones(len(x), np.intp)
    repeats[firsts] += padding
    return np.repeat(x, repeats, axis=0)


def _targets(rows: Rows, reading: Reading) -> tuple[Array, Array | None]:
    """Return the windows' targets, and a mask of those that stand in for one of several."""
    filled = {name: np.isnan(rows.values[name]) for name in rows.with_gaps}
    values = dict(rows.values)
    for name, is_gap in filled.items():
        if is_gap.all():
            message = f"in {rows.table.origin}, `{name}` has no values at the ends of the windows"
            raise DataError(message, file=rows.table.origin)
        values[name] = np.where(is_gap, values[name][is_gap.argmin()], values[name])
    return encoding.targets_of(replace(rows, values=values, filled=filled), reading.needed_targets)


def _log(ends: Rows, starts: Array, spec: LogSpec) -> Log:
    clock = "row"
    if ends.times is not None and spec.time:
        clock = ends.spelled[spec.time[0]] if len(spec.time) == 1 else "time"
    return Log(
        window=spec.window,
        starts=starts,
        recordings=ends.series,
        ids=dict(ends.ids),
        clock=clock,
        moments=ends.source if ends.times is None else ends.times,
    )


def _note_padding(rows: Rows, firsts: Array, segments: int, window: int) -> None:
    count = counted(len(firsts), "unbroken part")
    message = f"padded {count} of {rows.table.origin} with fewer than {window:,} rows"
    if rows.names:
        message += f", in {listing(dict.fromkeys(rows.names[at] for at in rows.series[firsts]), 5)}"
    if len(firsts) > segments / 2:
        advice = "each repeats its first row; the model knows best the windows that are full"
        rows.table.notes.append(warning("data.window", message, advice))
    else:
        rows.table.notes.append(note(message))


def _warn_of_another_rate(rows: Rows, columns: Columns) -> None:
    """Warn if a file's rows follow each other faster or slower than training's did."""
    times = rows.longest_times
    if times is None or not columns.rhythm[1]:
        return
    ratio = times.rhythm[1] / columns.rhythm[1]
    if ratio and not 1 / _OTHER_RATE < ratio < _OTHER_RATE:
        message = (
            f"the rows of {rows.table.origin} lie {ratio:.3g} times as far apart as training's"
        )
        advice = "a window counts rows, so record or resample at training's rate"
        rows.table.notes.append(warning("data.time", message, advice))
