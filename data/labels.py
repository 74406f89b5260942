"""Class labels: as written in the data, and as the numbers that a network gives."""

import numpy as np

from trainnet.data.recording import Array, Recording
from trainnet.netcfg.errors import DataError

FEW = 20  # distinct numbers that may well be classes


def _written(value: object) -> str:
    if isinstance(value, bytes):
        return value.decode(errors="replace")
    return str(int(value)) if isinstance(value, float) and value.is_integer() else str(value)


def are_labels(targets: Array) -> bool:
    return targets.dtype.kind != "f"


def are_whole(targets: Array) -> bool:
    return bool(np.all(targets % 1 == 0))


def classes_of(recording: Recording) -> tuple[str, ...]:
    """Sorted: numbers by value, words by letter."""
    return tuple(map(_written, recording.distinct_targets.tolist()))


def encode(recording: Recording, classes: tuple[str, ...]) -> Array:
    """Each target's position in `classes`; at padded steps, any position."""
    numbers, found = {name: number for number, name in enumerate(classes)}, classes_of(recording)
    if unknown := [name for name in found if name not in numbers]:
        known = ", ".join(classes[:12]) + (", ..." if len(classes) > 12 else "")
        raise DataError(
            f"{recording.origin} has the label `{unknown[0]}`, which is not one of the "
            f"{len(classes)} classes: {known}",
            help="to train on every class, list them all in `data.classes`",
            file=recording.origin,
        )
    table = np.array([numbers[name] for name in found], np.int32)
    positions = np.searchsorted(recording.distinct_targets, recording.targets)
    encoded: Array = table.take(positions, mode="clip").reshape(recording.rows, -1)
    return encoded
