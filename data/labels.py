"""Class labels: as written in the data, and as the numbers that a network gives."""

import re
from collections.abc import Sequence

import numpy as np

from trainnet.common.errors import DataError
from trainnet.common.wording import some
from trainnet.data.raw_data import Array, RawData
from trainnet.netcfg.fields import word_for

FEW = 20  # distinct numbers that may well be classes


def as_array(written: Sequence[str]) -> Array:
    """Whole numbers sort by value, as long as they can be given back as written."""
    are_numbers = all(re.fullmatch(r"0|-?[1-9][0-9]{0,17}", label) for label in written)
    return np.array(written, np.int64 if are_numbers else np.str_)


def positions(names: Sequence[str], among: Sequence[str]) -> list[int]:
    """Of each name, or else of the same in another letter case; -1 for none."""
    exact = {name: place for place, name in enumerate(among)}
    loose = {name.casefold(): place for place, name in enumerate(among)}
    return [exact.get(name, loose.get(name.casefold(), -1)) for name in names]


def are_labels(targets: Array) -> bool:
    return targets.dtype.kind != "f"


def are_whole(targets: Array) -> bool:
    return bool(np.all(targets % 1 == 0))


def classes_of(raw_data: RawData) -> tuple[str, ...]:
    """Sorted: numbers by value, words by letter."""
    return tuple(map(word_for, raw_data.distinct_targets.tolist()))


def encode(raw_data: RawData, classes: tuple[str, ...]) -> Array:
    """Each target's position in `classes`; at padded steps, any position."""
    found = classes_of(raw_data)
    numbers = positions(found, classes)
    if unknown := [name for name, number in zip(found, numbers, strict=True) if number < 0]:
        raise DataError(
            f"{raw_data.origin} has the label `{unknown[0]}`, which is not one of the "
            f"{len(classes)} classes: {some(classes, 12)}",
            help="to train on every class, list them all in `data.classes`",
            file=raw_data.origin,
        )
    places = np.searchsorted(raw_data.distinct_targets, raw_data.targets)
    encoded: Array = (
        np.array(numbers, np.int32).take(places, mode="clip").reshape(raw_data.rows, -1)
    )
    return encoded
