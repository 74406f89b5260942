"""What a table's columns are for: the target, pixels, lags and sentinels."""

import re
from math import isqrt

import numpy as np

from trainnet.common.errors import DataError
from trainnet.data import labels
from trainnet.data.raw_data import distinct
from trainnet.data.tables import cells, choosing
from trainnet.data.tables.table import Table
from trainnet.netcfg.fields import folded

_TARGETS = ("target", "label", "class", "y", "outcome", "close")
_SENTINEL = re.compile(
    r"-9{2,}(\.9+)?|9{3,}(\.9+)?|-200|-?3276[78]|65535|-?1e\+[23]\d|-?(888+|777+)"
)
_LAG = re.compile(r"(b|lag|t|t-|lag-?)\s?_?(\d+)", re.I)


def has_classes(table: Table, name: str) -> bool:
    """Say whether a column holds words, or a few whole numbers that repeat."""
    if table.kind(name) != "number" or cells.are_codes(table.frame[name][:2000].map(str).tolist()):
        return True
    values = table.numbers(name)
    found = distinct(values[~np.isnan(values)])
    return 1 < len(found) <= min(labels.FEW, len(values) / 3) and labels.are_whole(found)


def _varies(table: Table, name: str) -> bool:
    return choosing.unusable(table, name) is None and table.frame[name].nunique() > 1


def _looks_like_labels(table: Table, name: str) -> bool:
    """Tell labels from a corner pixel, which is nearly always the same."""
    return has_classes(table, name) and table.frame[name].value_counts(normalize=True).max() < 0.8


def guess_target(table: Table, taken: tuple[str, ...]) -> str:
    """Return the column that is named like a target, or else usually the last one that varies."""
    names = [name for name in table.names if name not in taken]
    has_axes = {"x", "y", "z"} <= set(map(folded, names))
    for name in names:
        if folded(name) in _TARGETS and not (has_axes and folded(name) == "y"):
            return name
    usable = (name for name in reversed(names) if _varies(table, name))
    last = next(usable, None)
    if not last:
        message = f"{table.origin} has no column that could be predicted"
        raise DataError(message, help="name one with `--target`", file=table.origin)
    if not table.has_header and has_classes(table, names[0]):
        rest_are_pixels = image_shape(table, tuple(names[1:])) is not None
        is_label_first = rest_are_pixels and not _looks_like_labels(table, names[-1])
        if is_label_first or not has_classes(table, last):
            return names[0]
    if taken and table.kind(last) != "number":
        return next((name for name in usable if table.kind(name) == "number"), last)
    return last


def is_fixed_within(table: Table, name: str, id: tuple[str, ...]) -> bool:
    """Say whether the column `name` has a single value for each `id`."""
    groups = table.groups(id)
    values = table.distinct(name)[0]
    pairs = distinct((groups * len(table) + values)[values >= 0])
    return bool(len(pairs) <= groups.max() + 1)


def image_shape(table: Table, features: tuple[str, ...]) -> tuple[int, ...] | None:
    """Return the image's shape if the columns are the pixels of a grey square."""
    side = isqrt(len(features))
    patterns = {re.sub(r"\d+", "", name) for name in features}
    if side < 8 or side * side != len(features) or len(patterns) > 1:
        return None
    if any(table.kind(name) != "number" for name in features):
        return None
    pixels = np.nan_to_num(np.stack([table.numbers(name)[:500] for name in features], 1))
    pixels = pixels.reshape(-1, side, side) - pixels.mean()
    # In a picture, a pixel resembles the one below it about as much as the one beside it.
    below = (pixels[:, 1:] * pixels[:, :-1]).mean()
    beside = (pixels[:, :, 1:] * pixels[:, :, :-1]).mean()
    return (1, side, side) if min(below, beside) > 0.3 * pixels.var() > 0 else None


def lags(table: Table, features: tuple[str, ...], target: str) -> tuple[str, ...] | None:
    """Return the features oldest first, if they are the target's numbered earlier values."""
    matches = [match for name in features if (match := _LAG.fullmatch(name))]
    kinds = {table.kind(name) for name in (*features, target)}
    prefixes = {match[1] for match in matches}
    if len(matches) < max(len(features), 3) or len(prefixes) > 1 or kinds != {"number"}:
        return None
    names = tuple(match[0] for match in sorted(matches, key=lambda match: int(match[2])))

    def distance(name: str) -> float:
        return float(np.nanmean(np.abs(table.numbers(name) - table.numbers(target))))

    # The newest value is the one nearest to the target.
    return names[::-1] if distance(names[0]) < distance(names[-1]) else names


def sentinels(table: Table, names: list[str]) -> dict[float, dict[str, int]]:
    """Count, by column, the values like -9999 that lie far from the rest of their column."""
    found: dict[float, dict[str, int]] = {}
    for name in (name for name in names if table.kind(name) == "number"):
        values = table.numbers(name)
        for end in (np.fmin.reduce(values), np.fmax.reduce(values)):
            if not _SENTINEL.fullmatch(f"{end:.9g}"):
                continue
            rest = values[(values != end) & ~np.isnan(values)]
            if len(rest) > 4:
                low, high = np.quantile(rest, [0.01, 0.99])
                gap = min(abs(end - np.min(rest)), abs(end - np.max(rest)))
                if gap > high - low or end < 0 <= np.min(rest):
                    found.setdefault(float(end), {})[name] = int((values == end).sum())
    return found
