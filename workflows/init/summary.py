"""What `init` read from a table, in a few lines that users can hold against their file."""

from collections.abc import Sequence

import numpy as np

from trainnet.common.wording import comma_list, counted
from trainnet.data.raw_data import RawData
from trainnet.data.tables.series import Series
from trainnet.data.tables.table import Table
from trainnet.data.times import duration
from trainnet.netcfg.sections.data import SeriesSpec

Lines = list[tuple[str, str]]


def of_samples(table: Table, raw_data: RawData, targets: Sequence[str]) -> Lines:
    """Describe a table of samples or of sequences."""
    lengths = raw_data.lengths
    used = raw_data.rows if lengths is None else int(lengths.sum())
    lines = [("rows", f"{used:,} used, {len(table) - used:,} left out")]
    if lengths is not None:
        steps = _span(f"{lengths.min():,}", f"{lengths.max():,}")
        lines.append(("sequences", f"{len(lengths):,}, of {steps} steps"))
    return lines + _ranges(raw_data, targets)


def of_log(raw_data: RawData, targets: Sequence[str]) -> Lines:
    """Describe a log."""
    assert raw_data.log
    recordings = len(np.unique(raw_data.log.recordings))
    return [("recordings", f"{recordings:,}"), *_ranges(raw_data, targets)]


def of_series(series: Series, spec: SeriesSpec) -> Lines:
    """Describe a table of one series or many."""
    history = series.history
    used = f"{len(history):,} used, {len(series.unmended) - len(history):,} left out"
    if len(series.future):
        used += f", {len(series.future):,} of the future"
    if spec.resample:
        used = f"{len(history.table):,} joined into periods by their {spec.resample.how}: {used}"
    lines = [("rows", used)]
    if (times := history.times) is not None:
        assert series.raw_data.columns
        first, last = times[np.array([times.instants.argmin(), times.instants.argmax()])].written()
        rhythm = series.raw_data.columns.rhythm
        step = duration(1, rhythm) if times.are_dates else f"{rhythm[1] / times.per_number:,.10g}"
        lines.append(("times", f"{first} to {last}, in steps of {step}"))
    starts, sizes = history.extents
    about = f"{len(starts):,}"
    if spec.id:
        names = comma_list((history.names[at] for at in history.series[starts]), 3)
        about += f", of {_span(f'{sizes.min():,}', counted(int(sizes.max()), 'row'))}: {names}"
    return [*lines, ("series", about), *_ranges(series.raw_data, spec.target)]


def _span(low: str, high: str) -> str:
    return high if high.split()[0] == low else f"{low} to {high}"


def _ranges(raw_data: RawData, targets: Sequence[str]) -> Lines:
    if raw_data.targets.dtype.kind != "f":
        return []
    values = raw_data.targets.reshape(-1, len(targets))
    ranges = (
        f"`{name}` from {low:,.7g} to {high:,.7g}"
        for name, low, high in zip(targets, values.min(0), values.max(0), strict=True)
    )
    return [("range", comma_list(ranges, 4))]
