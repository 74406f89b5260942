"""Finds the columns that a config means, and chooses those that it leaves out."""

import re
from collections.abc import Sequence
from typing import Any, TypeVar

import numpy as np

from trainnet.common.errors import DataError, note
from trainnet.common.wording import comma_list
from trainnet.data.tables import dates
from trainnet.data.tables.table import Table
from trainnet.netcfg.fields import folded
from trainnet.netcfg.sections.data import ColumnsSpec

S = TypeVar("S", bound=ColumnsSpec)

MAX_WORDS = 100  # in a column that becomes a feature by default
MAX_LISTED_WORDS = 2000  # in a column that `features` names
_COLUMN_KEYS = ("target", "features", "time", "known", "id")
_COUNTER = re.compile(r"(no|nr|n|#|row|index|idx|id|unnamed.*|rownames?|\d+)\.?")
_KEY = re.compile(r"(.*[a-z]I[Dd]|(.*[-_ ])?[Ii][Dd])")


def named_columns(spec: ColumnsSpec) -> list[str]:
    return [name for key in _COLUMN_KEYS for name in getattr(spec, key, None) or ()]


def settled(table: Table, spec: S) -> S:
    """Return the spec with its columns spelled as in the table, and `time` and `features` filled
    in."""
    found: dict[str, Any] = {}
    for key in _COLUMN_KEYS:
        if (names := getattr(spec, key, None)) is not None:
            found[key] = tuple(dict.fromkeys(table.find(name, f"data.{key}") for name in names))
    targets = found["target"]
    keys = found.get("id", ())
    if "time" not in found and "time" in spec.config_keys():
        found["time"] = dates.find_time(table, [*targets, *keys, *found.get("features", ())], keys)
    for key in ("known",) if spec.is_series else ("features",):
        if leaked := set(found.get(key, ())) & set(targets):
            message = f"the target `{min(leaked)}` is listed in `{key}`, which gives it away"
            raise DataError(message, help="remove it there", key=f"data.{key}")
    if "features" not in found:
        taken = {*keys, *found.get("time", ()), *(() if spec.is_series else targets)}
        if spec.split.group:
            taken.add(table.find(spec.split.group, "data.split.group"))
        candidates = [name for name in table.names if name not in taken]
        found["features"] = default_features(table, candidates, [*targets, *found.get("known", ())])
    if not found["features"] and not found.get("known") and not getattr(spec, "calendar", ()):
        message = f"{table.origin} has no column left for the network to see"
        raise DataError(message, help="name some in `data.features`", key="data.features")
    return spec.model_copy(update=found)


def default_features(table: Table, names: list[str], wanted: Sequence[str]) -> tuple[str, ...]:
    reasons = {name: why for name in names if name not in wanted and (why := unusable(table, name))}
    if len(reasons) == len(names):  # a lone counter is the only thing that there is to see
        reasons = {name: why for name, why in reasons.items() if why != "row numbers"}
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
        if not missing_fraction and _is_row_counter(name, values):
            return "row numbers"
    return f"{missing_fraction:.0%} missing" if missing_fraction > 0.5 else None


def _is_row_counter(name: str, values: Any) -> bool:
    if len(values) < 4 or (values[:100] % 1).any() or len(set(values[:100])) < len(values[:100]):
        return False
    steps = np.diff(values)
    if (steps == 1).all() or (steps == -1).all():
        return folded(name) not in dates.PARTS
    is_named = _COUNTER.fullmatch(folded(name)) or _KEY.fullmatch(name)
    is_ordered = bool((steps > 0).all() or (steps < 0).all())
    if is_named and name.isdigit():  # a column without a name
        return is_ordered or np.ptp(values) == len(np.unique(values)) - 1 == len(values) - 1
    return bool(is_named) and (is_ordered or len(np.unique(values)) == len(values))
