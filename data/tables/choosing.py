"""Finds the columns that a config means, and chooses those that it leaves out."""

import re
from collections.abc import Sequence
from string import ascii_lowercase
from typing import Any, TypeVar

import numpy as np

from trainnet.common.errors import DataError, Diagnostic, note, warning
from trainnet.common.wording import comma_list, listing
from trainnet.data.raw_data import Array, distinct
from trainnet.data.tables import dates
from trainnet.data.tables.keys import find_keys
from trainnet.data.tables.table import Table
from trainnet.netcfg.fields import folded
from trainnet.netcfg.sections.data import ColumnsSpec

S = TypeVar("S", bound=ColumnsSpec)

MAX_WORDS = 100  # in a column that becomes a feature by default
MAX_LISTED_WORDS = 2000  # in a column that `features` names
_MOST_UNITS = 3  # in a column; more endings are those of codes, such as seat numbers
_COLUMN_KEYS = ("target", "features", "time", "known", "static", "id")
_COUNTER = re.compile(r"(no|nr|n|#|row|index|idx|id|rownames?)\.?")
_KEY = re.compile(r"(.*[a-z]I[Dd]|(.*[-_ ])?[Ii][Dd])")


def named_columns(spec: ColumnsSpec) -> list[str]:
    return [name for key in _COLUMN_KEYS for name in getattr(spec, key, None) or ()]


def settled(table: Table, spec: S) -> S:
    """Return the spec with its columns spelled as in the table, and `time` and `features` filled
    in."""
    found: dict[str, Any] = {}
    for key in _COLUMN_KEYS:
        if (names := getattr(spec, key, None)) is not None:
            found[key] = table.find_all(names, f"data.{key}")
    targets = found["target"]
    keys = found.get("id", ())
    if "time" not in found and "time" in spec.config_keys():
        found["time"] = _default_time(table, spec, found)
    for key in ("known",) if spec.is_series else ("features",):
        if leaked := set(found.get(key, ())) & set(targets):
            message = f"the target `{min(leaked)}` is listed in `{key}`, which gives it away"
            raise DataError(message, help="remove it there", key=f"data.{key}")
    if "features" not in found:
        taken = {*keys, *found.get("time", ()), *(() if spec.is_series else targets)}
        if spec.split.group:
            taken.add(table.find(spec.split.group, "data.split.group"))
        candidates = [
            name for name in (targets if table.was_wide else table.names) if name not in taken
        ]
        wanted = [*targets, *found.get("known", ()), *found.get("static", ())]
        found["features"] = default_features(table, candidates, wanted)
    if not found["features"] and not found.get("known") and not getattr(spec, "calendar", ()):
        message = f"{table.origin} has no column left for the network to see"
        advice = "name some in `data.features`; to forecast the target, give `init` a `--horizon`"
        raise DataError(message, help=advice, key="data.features")
    return spec.model_copy(update=found)


def _default_time(table: Table, spec: ColumnsSpec, named: dict[str, Any]) -> tuple[str, ...]:
    seen = (*named.get("features", ()), *named.get("known", ()))
    needs_dates = any(getattr(spec, key, None) for key in ("resample", "calendar"))
    id = named.get("id", ())
    time = find_keys(table, named["target"], None, id, spec.time_format, seen, needs_dates).time
    if spec.is_series and not time:
        table.notes.append(no_time_warning(table))
    return time


def no_time_warning(table: Table) -> Diagnostic:
    message = f"found no time in {table.origin}, so its rows stay in order: is the oldest first?"
    advice = "if not, name the time in `data.time`, or reverse the rows; `time: []` says that it is"
    return warning("data.time", message, advice)


def default_features(table: Table, names: list[str], wanted: Sequence[str]) -> tuple[str, ...]:
    reasons = {name: why for name in names if name not in wanted and (why := unusable(table, name))}
    if len(reasons) == len(names):  # a lone counter is the only thing that there is to see
        reasons = {name: why for name, why in reasons.items() if why != "row numbers"}
    for name in names:
        examples = table.units_in(name)
        is_lettered = "".join(sorted(examples)).lower() in ascii_lowercase  # as `12a` and `12b` are
        if 1 < len(examples) <= _MOST_UNITS and not is_lettered:
            message = f"`{name}` is read as text, as it mixes units: {listing(examples.values())}"
            table.notes.append(warning("data", message, "write them all in one unit"))
    if reasons:
        listed = [f"`{name}` ({why})" for name, why in reasons.items()]
        table.notes.append(note(f"left out of the features: {comma_list(listed, 12)}"))
    return tuple(name for name in names if name not in reasons)


def unusable(table: Table, name: str) -> str | None:
    """Return the reason why a column is no feature by default, or None if it is one."""
    kind = table.kind(name)
    if kind in ("date", "clock"):
        return "times"
    if kind == "word":
        words = table.words(name)
        missing_fraction = (words.codes < 0).mean()
        is_varied = len(words.names) > MAX_WORDS
        if is_varied or len(words.names) == len(table) > 10:
            return f"text with {len(words.names):,} values"
    else:
        values = table.numbers(name)
        missing_fraction = np.count_nonzero(np.isnan(values)) / len(values)
        if not missing_fraction and _are_row_numbers(table, name, values):
            return "row numbers"
    return f"{missing_fraction:.0%} missing" if missing_fraction > 0.5 else None


def _are_row_numbers(table: Table, name: str, values: Array) -> bool:
    """Tell whether a column only numbers the rows, in any order, or numbered those of the table
    that they were drawn from."""
    if len(values) < 4 or (values[:100] % 1).any() or dates.units_named(name):
        return False
    count = len(distinct(values))
    is_untitled = (
        table.has_header and name == str(table.names.index(name)) and "1" not in table.names
    )
    if is_untitled or folded(name).startswith("unnamed"):  # it starts again in joined files
        return count > len(values) / 20
    if count < len(values):
        return False
    if _COUNTER.fullmatch(folded(name)) or _KEY.fullmatch(name):
        return True
    # So many amounts from so narrow a range would not all differ, but for a chance of e^-10.
    is_no_chance = count**2 > 20 * np.ptp(values) and 0 <= values.min() <= np.ptp(values)
    return bool(is_no_chance or (np.abs(np.diff(values)) == 1).all())
