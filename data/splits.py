"""Divides the samples between training, validation and test."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from trainnet.common.errors import DataError
from trainnet.common.wording import counted
from trainnet.data.raw_data import Array, RawData, Windows
from trainnet.netcfg.sections.data import DataSpec, SplitSpec

PARTS = ("train", "validation", "test")


@dataclass(frozen=True)
class Split:
    """A split holds the sample numbers of each part, in rising order."""

    train: Array
    validation: Array
    test: Array


def moments_of(raw_data: RawData) -> Array | None:
    """Return each row's rank among the times of all series, so that every series is split at the
    same dates. Series without times are taken to end together. A single series gives None."""
    timeline = raw_data.timeline
    if not timeline or timeline.series is None:
        return None
    if timeline.times is not None:
        return np.unique(timeline.times.instants, return_inverse=True)[1]
    sizes = np.bincount(timeline.series)
    moments: Array = np.arange(raw_data.rows) - np.cumsum(sizes)[timeline.series] + sizes.max()
    return moments


def split(
    raw_data: RawData, spec: SplitSpec, classes: Array | None, moments: Array | None
) -> Split:
    """Split the samples. `classes` has a class number for each, and the parts keep their
    proportions."""
    rows = raw_data.rows if moments is None else int(moments.max()) + 1
    counts = _counts(raw_data.origin, rows, spec)
    edges = np.cumsum([0, *counts]).tolist()
    if raw_data.windows:
        parts = zip(PARTS, pairwise(edges), strict=True)
        ids = [_windows(raw_data, raw_data.windows, moments, rows, *part) for part in parts]
    else:
        ids = [np.arange(start, stop) for start, stop in pairwise(edges)]
        if spec.shuffle and counts[0] < rows:
            order = _stratified_order(rows, spec.seed, classes)
            ids = [np.sort(order[part]) for part in ids]
    return Split(*(part.astype(np.int32, copy=False) for part in ids))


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


def _counts(origin: str, rows: int, spec: SplitSpec) -> tuple[int, int, int]:
    train, validation, test = (_count(getattr(spec, part), rows) for part in PARTS)
    rest = rows - validation - test
    if spec.train is None or (isinstance(spec.train, float) and abs(train - rest) <= 1):
        train = rest  # fractions that sum to 1 may round to a row more or less
    if not 1 <= train <= rest:
        raise DataError(
            f"{origin} has {counted(rows, 'row')}, but the split needs "
            f"{max(train, 1) + validation + test:,}: {max(train, 1):,} to train on, "
            f"{validation:,} for validation and {test:,} for test"
            if spec.train != 0
            else "the split leaves nothing to train on",
            help="ask for fewer in `data.split`",
            key="data.split",
        )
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
    back."""
    (start, stop) = bounds
    ids = raw_data.sample_ids
    inside = ids
    if moments is None:
        limits = [start - windows.first_target, stop - windows.span + 1]
        inside = ids[slice(*np.searchsorted(ids, np.clip(limits, 0, None).astype(np.int32)))]
    elif len(ids):
        first = moments[ids + windows.first_target]
        last = moments[ids + (windows.span - 1)]
        inside = ids[(first >= start) & (last < stop)]
    if stop > start and not len(inside):
        needed = windows.span if part == "train" else windows.horizon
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


def covered_rows(raw_data: RawData, ids: Array, length: int) -> Array:
    """Return a mask of the rows that lie within `length` rows from any of `ids`."""
    marks = np.zeros(raw_data.rows + 1, np.int32)
    marks[ids] = 1
    marks[ids + length] -= 1
    covered: Array = np.cumsum(marks[:-1], dtype=np.int32) > 0
    return covered


def _stratified_order(rows: int, seed: int, classes: Array | None) -> Array:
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
