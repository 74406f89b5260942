"""Who goes to training, validation and test."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from trainnet.data.recording import Array, Recording, Windows
from trainnet.netcfg.errors import DataError, counted
from trainnet.netcfg.sources import DataSpec, SplitSpec

PARTS = ("train", "validation", "test")


@dataclass(frozen=True)
class Split:
    """Sample numbers, in rising order."""

    train: Array
    validation: Array
    test: Array


def split(recording: Recording, spec: SplitSpec, classes: Array | None) -> Split:
    """`classes` has a class number for each sample, to keep in proportion."""
    counts = _counts(recording, spec)
    edges = np.cumsum([0, *counts])
    if recording.windows:
        ids = [
            _windows(recording, recording.windows, part, int(start), int(stop))
            for part, start, stop in zip(PARTS, edges, edges[1:], strict=False)
        ]
    else:
        order = (
            _shuffled(recording.rows, spec.seed, classes)
            if spec.shuffle and counts[0] < recording.rows
            else None
        )
        ids = [np.arange(start, stop) for start, stop in pairwise(edges)]
        ids = ids if order is None else [np.sort(order[part]) for part in ids]
    return Split(*(part.astype(np.int32) for part in ids))


def _count(portion: float | None, rows: int) -> int:
    return max(round(portion * rows), 1) if isinstance(portion, float) else portion or 0


def settled(spec: DataSpec, rows: int, has_test_set: bool) -> DataSpec:
    """With its defaults filled in. Those that do not fit beside `train` share what is left."""
    written, spec = spec.split, spec.with_defaults(has_test_set)
    counts = {part: _count(getattr(spec.split, part), rows) for part in PARTS}
    is_unstated = {"validation": not written.given("validation"), "test": written.test is None}
    unstated = [part for part in PARTS[1:] if is_unstated[part] and counts[part]]
    if not written.train or sum(counts.values()) <= rows or not unstated:
        return spec
    left = rows - sum(counts[part] for part in PARTS if part not in unstated)
    left = left if left > 1 else 0  # one row is only the fractions' rounding
    shares = {part: (left + index) // len(unstated) for index, part in enumerate(unstated)}
    return spec.model_copy(update={"split": spec.split.model_copy(update=shares)})


def _counts(recording: Recording, spec: SplitSpec) -> tuple[int, int, int]:
    rows = recording.rows
    train, validation, test = (_count(getattr(spec, part), rows) for part in PARTS)
    rest = rows - validation - test
    if spec.train is None or (isinstance(spec.train, float) and abs(train - rest) <= 1):
        train = rest  # fractions that sum to 1 may round to a row more or less
    if not 1 <= train <= rest:
        raise DataError(
            f"{recording.origin} has {counted(rows, 'row')}, but the split needs "
            f"{max(train, 1) + validation + test:,}: {max(train, 1):,} to train on, "
            f"{validation:,} for validation and {test:,} for test"
            if spec.train != 0
            else "the split leaves nothing to train on",
            help="ask for fewer in `data.split`",
            key="data.split",
        )
    return train, validation, test


def _windows(recording: Recording, windows: Windows, part: str, start: int, stop: int) -> Array:
    """The windows whose targets all lie in these rows. Their inputs may look further back."""
    ids = np.arange(max(start - windows.first_target, 0), stop - windows.span + 1)
    if stop > start and not len(ids):
        needed = windows.span if part == "train" else windows.horizon
        raise DataError(
            f"the {part} split has {counted(stop - start, 'row')} of the {recording.rows:,} in "
            f"{recording.origin}, but needs at least {needed:,} for a window of "
            f"{windows.window:,}, a lead of {windows.lead:,} and a horizon of {windows.horizon:,}",
            help="use more rows, a shorter window or horizon, or another `data.split`",
            key="data.window" if part == "train" else "data.horizon",
        )
    return ids if stop > start else ids[:0]


def _shuffled(rows: int, seed: int, classes: Array | None) -> Array:
    """An order in which every stretch holds the classes in proportion, and each class's first
    sample comes before all others."""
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
