"""Finds the id: the columns that split a table's rows into unbroken series."""

import re
from collections.abc import Sequence
from itertools import combinations

import numpy as np
import pandas as pd

from trainnet.data.raw_data import Array
from trainnet.data.tables import dates
from trainnet.data.tables.steps import Steps, levels_jump
from trainnet.data.tables.table import Table
from trainnet.data.times import DAY, WEEK, Times
from trainnet.netcfg.fields import folded

Names = tuple[str, ...]

_ID = re.compile(
    r".*id|seq(uence)?|series|sample|recording|trial|run|case|instance|unit|group|subject|user"
    r"|participant|patient|session|gesture|device|sensor|station|store|shop|item|product|sku"
)
_MOST_COMBINED = 10  # columns that are tried in pairs and triples


def is_named_id(name: str) -> bool:
    return bool(_ID.fullmatch(folded(name)))


def _is_label(table: Table, name: str) -> bool:
    return is_named_id(name) or table.kind(name) == "word"


def may_be_id(table: Table, name: str) -> bool:
    """Tell whether a column holds words or numbers that repeat, and names no time."""
    kind = table.kind(name)
    if kind in ("date", "clock") or dates.units_named(name):
        return False
    first = table.numbers(name)[:2000] if kind == "number" else np.zeros(0)
    if (first % 1 > 0).any() and len(pd.unique(first)) > len(first) / 5:
        return False
    return 2 <= len(table.distinct(name)[1]) <= len(table) / 2


def find_id(table: Table, free: Sequence[str], targets: Names, times: Times) -> Names:
    """Return those of the `free` columns that make series of these times, if any do."""
    names = [name for name in free if may_be_id(table, name)]
    names.sort(key=lambda name: not _is_label(table, name))
    whole = Steps(times)
    is_shared = whole.repeats > max(len(times) / 50, 3)
    if is_shared and (ids := _of_shared_times(table, names, times, whole.repeats)):
        return ids
    own = (name for name in names if _has_own_times(table, name, targets, times, whole))
    return next(((name,) for name in own), ())


def _of_shared_times(table: Table, names: list[str], times: Times, repeats: int) -> Names:
    """Return the columns that tell apart the rows of each time, with the fewest breaks."""
    moments = np.unique(times.instants, return_inverse=True)[1]
    some = np.flatnonzero(moments % (len(table) // 20_000 + 1) == 0)  # for a quick first test
    ranks = Times(np.where(times.is_lost, times.instants, moments))
    found: dict[Names, tuple[int, bool]] = {}
    exact: list[set[str]] = []
    for size in (1, 2, 3):
        for ids in combinations(names if size == 1 else names[:_MOST_COMBINED], size):
            codes = np.transpose([moments[some], *(table.distinct(n)[0][some] for n in ids)])
            if (
                any(map(set(ids).issuperset, exact))
                or pd.DataFrame(codes).duplicated().mean() > 0.05
            ):
                continue
            series = table.groups(ids)
            steps = Steps(ranks, series)
            breaks = len(table) - int((steps.sizes == 1).sum())
            are_labels = all(_is_label(table, name) for name in ids)
            # Amounts tell rows apart too, but by chance, and so not at successive times.
            is_long = len(table) > 5 * (series.max() + 1) or all(map(is_named_id, ids))
            is_series = is_long and (are_labels or breaks < len(table) / 4)
            if is_series and steps.repeats <= min(repeats / 10, len(table) / 50):
                found[ids] = breaks + steps.repeats, not are_labels
                if not steps.repeats:
                    exact.append(set(ids))
    best = min(found, key=found.__getitem__, default=())
    return tuple(name for name in table.names if name in best)


def _has_own_times(table: Table, name: str, targets: Names, times: Times, whole: Steps) -> bool:
    """Tell whether a column names series that each have times of their own."""
    codes = table.distinct(name)[0]
    steps = Steps(times, codes)
    if len(steps.sizes) < 0.8 * len(codes) or steps.repeats > len(codes) / 50:
        return False
    step = np.median(steps.sizes)
    if _is_in_runs(codes):  # one after the other: a label of periods would not break the time
        moves = np.diff(times.instants)[np.diff(codes) != 0]
        is_break = (moves * np.median(np.diff(times.instants)) <= 0) | (np.abs(moves) > 7 * step)
        return _is_label(table, name) and bool(is_break.mean() > 0.9)
    turns = (np.diff(codes[np.argsort(times.instants, kind="stable")]) != 0).mean()
    # Weekdays and shifts take turns too, but within times that are even already.
    if is_named_id(name) or (_is_label(table, name) and not whole.are_even and step < WEEK):
        return bool(turns > 0.2) and (steps.are_steady or levels_jump(table, targets, codes))
    return (
        bool(turns > 0.9 and step < DAY) and steps.are_steady and levels_jump(table, targets, codes)
    )


def _is_in_runs(codes: Array) -> bool:
    return bool(np.count_nonzero(np.diff(codes)) == codes.max())


def id_without_times(table: Table, taken: Sequence[str], are_sequences: bool) -> Names:
    """Return a column whose rows come in runs, or strictly in turn. The classes of a sorted table
    do so too, so sequences must be ten or more, under a name like an id's."""
    names = [name for name in table.names if name not in taken][:50]
    counts = [table.numbers(name) for name in names if table.kind(name) == "number"]
    for name in (name for name in names if may_be_id(table, name)):
        codes = table.distinct(name)[0]
        if are_sequences:
            is_id = is_named_id(name) and _is_in_runs(codes) and codes.max() >= 9
        elif _is_in_runs(codes):  # numbers need a count beside them that starts again with each
            is_inside = np.diff(codes) == 0
            is_counted = any(((np.diff(count) == 1) == is_inside).all() for count in counts)
            is_id = _is_label(table, name) or is_counted
        else:
            takes_turns = (codes == np.arange(len(codes)) % (codes.max() + 1)).all()
            is_id = takes_turns and _is_label(table, name) and codes.max() + 1 not in (7, 12)
        if is_id:
            return (name,)
    return ()
