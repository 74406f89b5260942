"""Divides the samples between training, validation and test."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np

from trainnet.common.errors import DataError
from trainnet.common.wording import comma_list, counted
from trainnet.data import log_splits
from trainnet.data.groups import Groups
from trainnet.data.raw_data import Array, Log, RawData, Windows
from trainnet.data.series.changes import series_of_rows
from trainnet.netcfg.sections.data import DataSpec, SplitSpec

PARTS = ("train", "validation", "test")


@dataclass(frozen=True)
class Split:
    """A split holds the sample numbers of each part, in rising order."""

    train: Array
    validation: Array
    test: Array


def moments_of(raw_data: RawData, spec: SplitSpec) -> Array | None:
    """Return each row's rank among the times of all series, so that every series is split at the
    same dates. With `by_series`, or without times, the series are taken to end together. A single
    series without padding gives None, and so does a split by groups."""
    timeline = raw_data.timeline
    if not timeline or raw_data.groups is not None:
        return None
    if timeline.series is None:
        return np.arange(raw_data.rows) - timeline.padding if timeline.padding else None
    if timeline.times is not None and not spec.by_series:
        return np.unique(timeline.times.instants, return_inverse=True)[1]
    sizes = np.bincount(timeline.series)
    moments: Array = np.arange(raw_data.rows) - np.cumsum(sizes)[timeline.series] + sizes.max()
    return moments - timeline.padding


def moment_count(raw_data: RawData, moments: Array | None) -> int:
    """Return how many moments there are to divide. Without `moments`, each row is one."""
    return raw_data.rows if moments is None else int(moments.max()) + 1


def split(
    raw_data: RawData, spec: SplitSpec, classes: Array | None, moments: Array | None
) -> Split:
    """Split the samples. `classes` has a class number for each row, and the parts keep their
    proportions."""
    if raw_data.validation_rows and spec.validation:
        others, validation = np.split(np.arange(raw_data.rows), [-raw_data.validation_rows])
        train, _, test = divide(
            raw_data, others, spec.model_copy(update={"validation": 0}), classes
        )
        return of_rows(raw_data, [train, validation, test])
    if not is_by_time(raw_data):
        return of_rows(raw_data, divide(raw_data, rows_to_divide(raw_data), spec, classes))
    rows = moment_count(raw_data, moments)
    edges = np.cumsum([0, *counts_of(raw_data.origin, rows, spec)]).tolist()
    return between(raw_data, moments, list(pairwise(edges)))


def rows_to_divide(raw_data: RawData) -> Array:
    """Return every row, or in a log those at which a window starts."""
    return raw_data.log.starts if raw_data.log else np.arange(raw_data.rows)


def is_by_time(raw_data: RawData) -> bool:
    return raw_data.windows is not None and raw_data.groups is None


def between(raw_data: RawData, moments: Array | None, bounds: Sequence[tuple[int, int]]) -> Split:
    """Split a series by time. `bounds` has each part's first moment, and the one after its last."""
    assert raw_data.windows
    rows = moment_count(raw_data, moments)
    parts = zip(PARTS, bounds, strict=True)
    ids = [_windows(raw_data, raw_data.windows, moments, rows, *part) for part in parts]
    ids[0] = _most_recent(raw_data, ids[0])
    return Split(*(part.astype(np.int32, copy=False) for part in ids))


def divide(raw_data: RawData, rows: Array, spec: SplitSpec, classes: Array | None) -> list[Array]:
    """Divide these rows between the three parts, singly or by their groups."""
    counts = counts_of(raw_data.origin, len(rows), spec, "window" if raw_data.log else "row")
    classes = None if classes is None else classes[rows]
    if raw_data.groups is None:
        is_mixed = spec.shuffle and counts[0] < len(rows)
        mixed = rows[stratified_order(len(rows), spec.seed, classes)] if is_mixed else rows
        if raw_data.log:
            mixed = rows[log_splits.order_in_time(raw_data.log, rows, classes)]
        return [np.sort(part) for part in np.split(mixed, np.cumsum(counts))[:-1]]
    groups = Groups(raw_data.groups[rows], classes)
    wanted = [part for part, count in zip(PARTS, counts, strict=True) if count]
    if len(groups) < len(wanted):
        other_way = "group by a column with more values"
        if raw_data.log:
            other_way = "split each recording with `data.split.by_time: true`"
        raise DataError(
            f"{raw_data.origin} has {counted(len(groups), 'group')} by {group_name(spec)} to "
            f"split, but {comma_list(wanted, None)} need one each",
            help=f"set `data.split.{wanted[1]}` to 0, or {other_way}",
            key="data.split.group",
        )
    order = np.arange(len(groups))
    if spec.shuffle:
        order = stratified_order(len(groups), spec.seed, groups.classes)
    return [rows[mask] for mask in groups.cut(order, counts)]


def group_name(spec: SplitSpec) -> str:
    """Name the column that the groups come from, for a message."""
    return f"`{spec.group or 'data.id'}`"


def of_rows(raw_data: RawData, parts: Sequence[Array]) -> Split:
    """Make the split whose parts have these rows. Those of a series must be whole series."""
    if raw_data.log and raw_data.groups is None:
        parts = _apart(raw_data.origin, raw_data.log, parts)
    if not raw_data.windows:
        return Split(*(rows.astype(np.int32, copy=False) for rows in parts))
    ids = raw_data.sample_ids
    found = Split(*(ids[np.isin(ids, rows)] for rows in parts))
    for part, rows in zip(PARTS, parts, strict=True):
        if len(rows) and not len(getattr(found, part)):
            raise DataError(
                f"no series in the {part} split has the {raw_data.windows.span:,} unbroken rows "
                "that a window with its targets needs",
                help="use a shorter window, or another `data.split`",
                key="data.split",
            )
    return replace(found, train=_most_recent(raw_data, found.train))


def _most_recent(raw_data: RawData, ids: Array) -> Array:
    """Keep each series' last `recent` windows."""
    assert raw_data.windows
    if not raw_data.windows.recent:
        return ids
    series = series_of_rows(raw_data)[ids]
    later = series.searchsorted(series, "right") - np.arange(len(ids))
    kept: Array = ids[later <= raw_data.windows.recent]
    return kept


def _apart(origin: str, log: Log, parts: Sequence[Array]) -> list[Array]:
    kept = log_splits.without_overlap(log, parts)
    for name, before, after in zip(PARTS, parts, kept, strict=True):
        if len(before) and not len(after):
            raise DataError(
                f"{origin} is too short to split: each {name} window of {log.window:,} rows "
                "shares some with a later split",
                help="use a shorter window, more rows or another `data.split`",
                key="data.window",
            )
    return kept


def _count(portion: float | None, rows: int) -> int:
    if isinstance(portion, float):
        return max(round(portion * rows), 1)
    return portion or 0


def with_defaults(spec: DataSpec, rows: int, has_test_set: bool) -> DataSpec:
    """Fill in the split's defaults. Defaults that do not fit beside `train` divide the rows that
    are left."""
    written = spec.split
    spec = spec.with_defaults(has_test_set)
    counts = {part: _count(getattr(spec.split, part), rows) for part in PARTS}
    is_unstated = {"validation": not written.given("validation"), "test": written.test is None}
    unstated = [part for part in PARTS[1:] if is_unstated[part] and counts[part]]
    if not written.train or sum(counts.values()) <= rows or not unstated:
        return spec
    left = rows - sum(counts[part] for part in PARTS if part not in unstated)
    left = left if left > 1 else 0  # one row is only the fractions' rounding
    sizes = {part: (left + index) // len(unstated) for index, part in enumerate(unstated)}
    return spec.model_copy(update={"split": spec.split.model_copy(update=sizes)})


def counts_of(origin: str, rows: int, spec: SplitSpec, unit: str = "row") -> tuple[int, int, int]:
    """Return how many of `rows` go to each part."""
    train, validation, test = (_count(getattr(spec, part), rows) for part in PARTS)
    rest = rows - validation - test
    if spec.train is None or (isinstance(spec.train, float) and abs(train - rest) <= 1):
        train = rest  # fractions that sum to 1 may round to a row more or less
    if not 1 <= train <= rest:
        train = max(train, 1)
        message = (
            f"{origin} has {counted(rows, unit)}, but the split needs "
            f"{train + validation + test:,}: {train:,} to train on, {validation:,} for validation "
            f"and {test:,} for test"
        )
        if spec.train == 0:
            message = "the split leaves nothing to train on"
        raise DataError(message, help="ask for fewer in `data.split`", key="data.split")
    return train, validation, test


def _windows(
    raw_data: RawData,
    windows: Windows,
    moments: Array | None,
    rows: int,
    part: str,
    bounds: tuple[int, int],
) -> Array:
    """Return the windows whose targets all lie within `bounds`. Their inputs may look further
    back. With `pad`, a training window needs only its first target there."""
    start, stop = bounds
    ids = raw_data.sample_ids
    length = windows.span
    if part == "train" and windows.pad:
        ids = _with_a_target(raw_data, windows)
        length = windows.first_target + 1
    inside = ids
    if moments is None:
        limits = [start - windows.first_target, stop - length + 1]
        inside = ids[slice(*np.searchsorted(ids, np.clip(limits, 0, None).astype(np.int32)))]
    elif len(ids):
        first = moments[ids + windows.first_target]
        last = moments[ids + (length - 1)]
        inside = ids[(first >= start) & (last < stop)]
    if stop > start and not len(inside):
        needed = windows.least_training_rows if part == "train" else windows.horizon
        broken = ""
        advice = "use more rows, a shorter window or horizon, or another `data.split`"
        if stop - start >= needed:
            broken = ", unbroken and in one series,"
            advice += "; `missing: fill` leaves fewer breaks than `drop`"
        raise DataError(
            f"the {part} split has {counted(stop - start, 'row')} of the {rows:,} in "
            f"{raw_data.origin}, but needs at least {needed:,}{broken} for a window of "
            f"{windows.window:,}, a lead of {windows.lead:,} and a horizon of {windows.horizon:,}",
            help=advice,
            key="data.window" if part == "train" else "data.horizon",
        )
    return inside


def _with_a_target(raw_data: RawData, windows: Windows) -> Array:
    """Return the whole windows, and those whose horizon runs past the end of their series."""
    assert raw_data.timeline
    series = series_of_rows(raw_data)[raw_data.timeline.edges[:-1]]
    is_last = np.diff(series, append=-1) != 0
    return raw_data.window_starts(np.where(is_last, windows.first_target + 1, windows.span))


def training_rows(raw_data: RawData, ids: Array) -> Array:
    """Return a mask of the rows that the training samples `ids` see or learn from."""
    windows = raw_data.windows
    if not (windows and raw_data.timeline):
        return covered_rows(raw_data, ids, raw_data.log.window if raw_data.log else 1)
    is_cut = windows.pad and is_by_time(raw_data)  # each row is then some window's first target
    covered = covered_rows(raw_data, ids, windows.first_target + 1 if is_cut else windows.span)
    is_padding = raw_data.timeline.is_padding
    return covered if is_padding is None else covered & ~is_padding


def covered_rows(raw_data: RawData, ids: Array, length: int) -> Array:
    """Return a mask of the rows that lie within `length` rows from any of `ids`."""
    marks = np.zeros(raw_data.rows + 1, np.int32)
    marks[ids] = 1
    marks[ids + length] -= 1
    covered: Array = np.cumsum(marks[:-1], dtype=np.int32) > 0
    return covered


def stratified_order(rows: int, seed: int, classes: Array | None) -> Array:
    """Return a random order in which any run of samples holds the classes in proportion. The first
    sample of each class comes before all others."""
    # NumPy promises never to change RandomState's stream, so a saved config keeps its split.
    order = np.random.RandomState(divmod(seed, 2**32)).permutation(rows)
    if classes is None:
        return order
    by_class = order[np.argsort(classes[order], kind="stable")]
    sizes = np.bincount(classes)
    rank = np.empty(rows)
    rank[by_class] = np.arange(rows) - np.repeat(np.cumsum(sizes) - sizes, sizes)
    place = np.where(rank == 0, 0, (rank + 0.5) / sizes[classes])
    ranked: Array = order[np.argsort(place[order], kind="stable")]
    return ranked
