"""Finds the rows of a table that belong together, such as a person's, to keep them in one split."""

import re

import numpy as np

from trainnet.common.wording import counted
from trainnet.data import labels
from trainnet.data.raw_data import Array, distinct
from trainnet.data.tables import dates
from trainnet.data.tables.table import Table
from trainnet.workflows.init import roles
from trainnet.workflows.init.config_text import ConfigText

_BEING = (
    "subject|subj|person|participant|patient|user|volunteer|speaker|writer|driver|athlete|player"
    "|student|customer|animal|engine|machine|motor|turbine|bearing|battery|vehicle|specimen"
)
_RECORDING = (
    "recording|record|session|trial|run|take|experiment|exp|file|filename|trip|flight|unit|device"
    "|batch|case|series|sequence|seq"
)
_NUMBER = "id|no|nr|num|number|name|code"
_CODE = re.compile(r"(\D{1,12})\d+")  # such as P07
_FEWEST_GROUPS = 3  # one for each split
_MANY_GROUPS = 10  # fewer values are more likely kinds, which the network should see
_SHORTEST_RECORDING = 20
_COLUMNS = 50  # keys come early in a wide table


def _is_named(name: str, words: str) -> bool:
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).casefold()
    plain = " ".join(re.findall(r"[^\W_]+", spaced))
    return re.fullmatch(f"(({_NUMBER}) )?({words}) ?({_NUMBER})?", plain) is not None


def _is_id(name: str) -> bool:
    return _is_named(name, r"(\w+ )*id")


def _codes(table: Table, name: str) -> Array | None:
    """Return a number for each row's value, or None unless values repeat and could be names."""
    kind = table.kind(name)
    if kind != "word" and not (kind == "number" and labels.are_whole(table.numbers(name))):
        return None
    codes: Array = table.distinct(name)[0]
    repeats = codes.min() >= 0 and 1 <= codes.max() < len(table) / 1.5
    return codes if repeats else None


def _candidates(table: Table, taken: tuple[str, ...]) -> dict[str, Array]:
    names = table.names[:_COLUMNS] + table.names[_COLUMNS:][-_COLUMNS:]
    found = {name: _codes(table, name) for name in names if name not in taken}
    return {name: codes for name, codes in found.items() if codes is not None}


def _runs(codes: Array) -> int:
    return int(np.count_nonzero(np.diff(codes))) + 1


def _are_codes(table: Table, name: str) -> bool:
    """Tell whether a column's words differ only in a number at their end."""
    if table.kind(name) != "word":
        return False
    matches = [_CODE.fullmatch(word) for word in table.words(name, is_key=True).names]
    return len({match and match[1] for match in matches} - {None}) == 1 and all(matches)


def recording_columns(
    table: Table, taken: tuple[str, ...], order: Array, pauses: Array
) -> tuple[str, ...]:
    """Return the columns that tell a log's recordings apart.

    Each keeps a value for many rows, taken in `order`. Its name or its values say what it is, or
    it changes only at `pauses`, which marks the rows after which the time jumps.
    """
    found = []
    for name, unordered in _candidates(table, taken).items():
        codes = unordered[order]
        runs = _runs(codes)
        is_named = _is_named(name, f"{_BEING}|{_RECORDING}") or _is_id(name)
        is_once_each = runs == codes.max() + 1 >= _FEWEST_GROUPS
        is_apart = is_once_each and (pauses[np.diff(codes) != 0].all() or _are_codes(table, name))
        if (is_named or is_apart) and runs <= len(table) / _SHORTEST_RECORDING:
            found.append(name)
    return tuple(found)


def numbered_parts(
    table: Table, taken: tuple[str, ...], order: Array, targets: tuple[str, ...], shortest: int
) -> tuple[str, ...]:
    """Return a column that numbers long parts of a log, whatever its name, if there is one.

    Its value only rises, taken in `order`, and the classes recur from one part to the next.
    """
    for name, codes in _candidates(table, taken).items():
        if table.kind(name) != "number" or dates.units_named(name):
            continue
        sizes = np.bincount(codes)
        is_long = len(sizes) >= _FEWEST_GROUPS and np.median(sizes) > shortest
        is_rising = is_long and (np.diff(table.numbers(name)[order]) >= 0).all()
        if is_rising and count_of(table, (name, *targets)) >= 2 * len(sizes):
            return (name,)
    return ()


def group_column(table: Table, taken: tuple[str, ...], ids: tuple[str, ...] = ()) -> str | None:
    """Return the column whose values should each go whole to one split, if there is one.

    `ids` are the columns that name a sequence, which must lie within one group.
    """
    ranks = {}
    for name, codes in _candidates(table, taken).items():
        count = int(codes.max()) + 1
        is_being = _is_named(name, _BEING)
        is_recording = _is_named(name, _RECORDING) or _are_codes(table, name)
        is_likely = _is_id(name) or (is_recording and _runs(codes) == count)
        if not (count >= _FEWEST_GROUPS and is_being) and not (count >= _MANY_GROUPS and is_likely):
            continue
        if np.bincount(codes).max() > 0.6 * len(table):
            continue
        if not ids or count_of(table, (*ids, name)) == count_of(table, ids) > count:
            ranks[name] = (not is_being, count)
    return min(ranks, key=ranks.__getitem__, default=None)


def count_of(table: Table, names: tuple[str, ...]) -> int:
    """Return how many different values these columns have together."""
    return int(table.groups(names).max()) + 1


def can_be_held_out(table: Table, names: tuple[str, ...], target: str | None) -> bool:
    """Tell whether there are groups for every split, for each class of `target` if it is given."""
    groups = table.groups(names).astype(np.int64)
    if target is None:
        return bool(groups.max() + 1 >= _FEWEST_GROUPS)
    classes = table.distinct(target)[0]
    pairs = distinct((classes * np.int64(len(table)) + groups)[classes >= 0])
    return bool(np.median(np.unique(pairs // len(table), return_counts=True)[1]) >= _FEWEST_GROUPS)


def keep_samples_together(
    page: ConfigText, table: Table, taken: tuple[str, ...], id: tuple[str, ...], source: str
) -> str | None:
    """Split a table's rows or its sequences by the column that groups them, and return it.

    `taken` begins with the target. `id` names the sequences, or else rows that share their times.
    """
    if source == "sequences":
        name = group_column(table, taken, id)
    else:
        name = group_column(table, taken)
        if not name and len(id) == 1 and count_of(table, id) >= _MANY_GROUPS:
            name = id[0]
    target = taken[0] if roles.has_classes(table, taken[0]) else None
    if not (name and can_be_held_out(table, (name,), target)):
        return None
    keep_together(page, table, name)
    return name


def keep_together(page: ConfigText, table: Table, name: str) -> None:
    """Split by the column `name`, and say so."""
    values = counted(count_of(table, (name,)), "value")
    reason = f"each of its {values} goes whole to one split, so the scores hold for new ones"
    page.set_split(group=name)
    page.facts.append(("group", f"{name}: {reason}"))
