"""What a table's columns are for: the target, the id of a series, pixels, lags and sentinels."""

import re
from math import isqrt

import numpy as np

from trainnet.common.errors import DataError
from trainnet.data import labels
from trainnet.data.raw_data import Array, distinct
from trainnet.data.tables import choosing
from trainnet.data.tables.table import Table
from trainnet.data.times import Times
from trainnet.netcfg.fields import folded

_TARGETS = ("target", "label", "class", "y", "outcome", "close")
_ID = re.compile(
    r".*id|seq(uence)?|series|sample|recording|trial|run|case|instance|unit|group|subject|user|participant|patient|session|gesture|device"
)
_SENTINEL = re.compile(
    r"-9{2,}(\.9+)?|9{3,}(\.9+)?|-200|-?3276[78]|65535|-?1e\+[23]\d|-?(888+|777+)"
)
_LAG = re.compile(r"(b|lag|t|t-|lag-?)\s?_?(\d+)", re.I)


def has_classes(table: Table, name: str) -> bool:
    if table.kind(name) != "number":
        return True
    values = table.numbers(name)
    found = distinct(values[~np.isnan(values)])
    return 1 < len(found) <= min(labels.FEW, len(values) / 3) and labels.are_whole(found)


def _varies(table: Table, name: str) -> bool:
    return choosing.unusable(table, name) is None and table.frame[name].nunique() > 1


def _looks_like_labels(table: Table, name: str) -> bool:
    """Unlike a corner pixel, which is nearly always the same."""
    return has_classes(table, name) and table.frame[name].value_counts(normalize=True).max() < 0.8


def guess_target(table: Table, taken: tuple[str, ...]) -> str:
    names = [name for name in table.names if name not in taken]
    usable = (name for name in reversed(names) if _varies(table, name))
    if named := [name for name in names if folded(name) in _TARGETS]:
        return named[0]
    if not (last := next(usable, None)):
        message = f"{table.origin} has no column that could be predicted"
        raise DataError(message, help="name one with `--target`", file=table.origin)
    if not table.has_header and has_classes(table, names[0]):
        is_label_first = image_shape(table, tuple(names[1:])) and not _looks_like_labels(
            table, names[-1]
        )
        if is_label_first or not has_classes(table, last):
            return names[0]
    if taken and table.kind(last) != "number":
        return next((name for name in usable if table.kind(name) == "number"), last)
    return last


def _codes(table: Table, name: str) -> Array | None:
    """For a column that could name series."""
    if table.kind(name) == "number" and not labels.are_whole(
        np.nan_to_num(table.numbers(name)[:200])
    ):
        return None
    codes = table.distinct(name)[0]
    return codes if 1 <= codes.max() < len(table) / 2 else None


def series_id(table: Table, times: Times, taken: tuple[str, ...]) -> str | None:
    """The column that tells apart the rows of one time, with as few values as can do that."""
    moments = np.unique(times.instants, return_inverse=True)[1]
    if moments.max() + 1 > 0.75 * len(table):
        return None
    found = {}
    for name in [name for name in table.names if name not in taken][:50]:
        if (codes := _codes(table, name)) is not None:
            pairs = len(distinct(codes.astype(np.int64) * len(table) + moments))
            is_dense = pairs / (codes.max() + 1) > 5
            if pairs > 0.99 * len(table) and (is_dense or _ID.fullmatch(folded(name))):
                found[name] = codes.max()
    return min(found, key=found.__getitem__, default=None)


def sequence_id(table: Table, taken: tuple[str, ...]) -> str | None:
    """A column that is named like an id, and whose rows come in runs."""
    for name in table.names:
        if name not in taken and _ID.fullmatch(folded(name)):
            codes = _codes(table, name)
            if codes is not None and np.count_nonzero(np.diff(codes)) == codes.max() >= 9:
                return name
    return None


def run_id(table: Table, taken: tuple[str, ...]) -> str | None:
    """Without times, series lie one after another: a column of names whose rows come in runs."""
    for name in [name for name in table.names if name not in taken][:50]:
        is_key = (
            table.kind(name) == "word" or _ID.fullmatch(folded(name)) or folded(name) == "store"
        )
        codes = _codes(table, name) if is_key else None
        if codes is not None and np.count_nonzero(np.diff(codes)) == codes.max():
            return name
    return None


def is_fixed_within(table: Table, name: str, id: str) -> bool:
    groups, values = table.distinct(id)[0].astype(np.int64), table.distinct(name)[0]
    pairs = distinct((groups * len(table) + values)[values >= 0])
    return bool(len(pairs) <= groups.max() + 1)


def image_shape(table: Table, features: tuple[str, ...]) -> tuple[int, ...] | None:
    """For columns that are the pixels of a grey square."""
    side = isqrt(len(features))
    patterns = {re.sub(r"\d+", "", name) for name in features}
    if side < 8 or side * side != len(features) or len(patterns) > 1:
        return None
    if any(table.kind(name) != "number" for name in features):
        return None
    pixels = np.nan_to_num(np.stack([table.numbers(name)[:500] for name in features], 1))
    pixels = pixels.reshape(-1, side, side) - pixels.mean()
    # In a picture, a pixel resembles the one below it about as much as the one beside it.
    below, beside = ((p[:, 1:] * p[:, :-1]).mean() for p in (pixels, pixels.swapaxes(1, 2)))
    return (1, side, side) if min(below, beside) > 0.3 * pixels.var() > 0 else None


def lags(table: Table, features: tuple[str, ...], target: str) -> tuple[str, ...] | None:
    """Numbered columns of earlier values, oldest first."""
    matches = [match for name in features if (match := _LAG.fullmatch(name))]
    kinds = {table.kind(name) for name in (*features, target)}
    if (
        len(matches) < max(len(features), 3)
        or len({m[1] for m in matches}) > 1
        or kinds != {"number"}
    ):
        return None
    names = tuple(match[0] for match in sorted(matches, key=lambda match: int(match[2])))
    first, last = (
        np.nanmean(np.abs(table.numbers(names[at]) - table.numbers(target))) for at in (0, -1)
    )
    return names[::-1] if first < last else names


def sentinels(table: Table, names: list[str]) -> dict[float, dict[str, int]]:
    """Values like -9999 that lie far from the rest of a column, with their counts by column."""
    found: dict[float, dict[str, int]] = {}
    for name in (name for name in names if table.kind(name) == "number"):
        values = table.numbers(name)
        for end in (np.fmin.reduce(values), np.fmax.reduce(values)):
            rest = (
                values[(values != end) & ~np.isnan(values)]
                if _SENTINEL.fullmatch(f"{end:.9g}")
                else ()
            )
            if len(rest) > 4:
                low, high = np.quantile(rest, [0.01, 0.99])
                gap = min(abs(end - np.min(rest)), abs(end - np.max(rest)))
                if gap > high - low or end < 0 <= np.min(rest):
                    found.setdefault(float(end), {})[name] = int((values == end).sum())
    return found
