"""Class labels: as written in the data, and as the numbers that a network gives."""

import re
from collections.abc import Sequence

import numpy as np

from trainnet.common.errors import DataError
from trainnet.common.wording import comma_list
from trainnet.data.raw_data import Array, RawData
from trainnet.netcfg.fields import word_for

FEW = 20  # distinct numbers that may well be classes
_LONGEST = 255  # letters; an array gives every label the room of the longest


def as_array(written: Sequence[str]) -> Array:
    """Return the labels as integers, which sort by value, if that keeps their spelling, and else as
    text."""
    are_numbers = all(re.fullmatch(r"0|-?[1-9][0-9]{0,17}", label) for label in written)
    return np.array(written, np.int64 if are_numbers else np.str_)


def require_short(origin: str, written: Sequence[str]) -> None:
    longest = max(written, key=len, default="")
    if len(longest) > _LONGEST:
        raise DataError(
            f"{origin} has a label of {len(longest):,} letters, and the limit is {_LONGEST}: "
            f"`{longest[:40]}...`",
            help="shorten it, or check that the target is the right column",
            file=origin,
        )


def positions(names: Sequence[str], among: Sequence[str]) -> list[int]:
    """Return each name's position in `among`, or -1. An exact match beats one in another letter
    case, or with other zeros after the point."""
    exact = {name: place for place, name in enumerate(among)}
    loose = {_loosely(name): place for place, name in enumerate(among)}
    return [exact.get(name, loose.get(_loosely(name), -1)) for name in names]


def _loosely(name: str) -> str:
    is_fraction = re.fullmatch(r"-?[0-9]+\.[0-9]+", name)
    return name.rstrip("0").removesuffix(".") if is_fraction else name.casefold()


def are_labels(targets: Array) -> bool:
    return targets.dtype.kind != "f"


def are_whole(targets: Array) -> bool:
    return bool(np.all(targets % 1 == 0))


def classes_of(raw_data: RawData) -> tuple[str, ...]:
    """Return the class names in order: numbers by value, and words by letter."""
    return tuple(map(word_for, raw_data.distinct_targets.tolist()))


def encode(raw_data: RawData, classes: tuple[str, ...]) -> Array:
    """Return each target's position in `classes`. Padded steps get an arbitrary position."""
    found = classes_of(raw_data)
    numbers = positions(found, classes)
    if unknown := [name for name, number in zip(found, numbers, strict=True) if number < 0]:
        raise DataError(
            f"{raw_data.origin} has the label `{unknown[0]}`, which is not one of the "
            f"{len(classes)} classes: {comma_list(classes, 12)}",
            help="to train on every class, list them all in `data.classes`",
            file=raw_data.origin,
        )
    places = np.searchsorted(raw_data.distinct_targets, raw_data.targets)
    encoded: Array = (
        np.array(numbers, np.int32).take(places, mode="clip").reshape(raw_data.rows, -1)
    )
    return encoded
