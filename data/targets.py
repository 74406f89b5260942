"""Prepares and checks the targets that a loss asks more of than being numbers or classes."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from trainnet.common.errors import DataError
from trainnet.data.raw_data import Array, RawData
from trainnet.netcfg.sections.loss import LossSpec

_YES = ("yes", "y", "true", "t", "1")
_NO = ("no", "n", "false", "f", "0")


def are_yes_or_no(words: Iterable[str]) -> bool:
    return all(word.casefold() in _YES + _NO for word in words)


def ones_for_yes(words: Iterable[str]) -> Array:
    return np.array([word.casefold() in _YES for word in words], np.float64)


def without_targets(raw_data: RawData) -> RawData:
    """Return an autoencoder's data, whose labels, if it came with any, play no part."""
    return replace(raw_data, targets=np.zeros(raw_data.rows), filled=None)


def fitted_to_loss(raw_data: RawData, loss: LossSpec | None) -> RawData:
    """Return the data with 1 and 0 for yes and no, or refuse targets that the loss cannot take."""
    if loss is None or not loss.link:
        return raw_data
    is_binary = loss.link == "sigmoid"
    if raw_data.targets.dtype.kind in "US":
        words = raw_data.distinct_targets.astype(str).tolist()
        if not is_binary or raw_data.windows or not are_yes_or_no(words):
            message = f"the loss `{loss.type}` needs numbers, but the targets of {raw_data.origin}"
            advice = "for classes, write `loss: cross_entropy`"
            raise DataError(f"{message} are words", help=advice, key="loss")
        places = np.searchsorted(raw_data.distinct_targets, raw_data.targets)
        return replace(raw_data, targets=ones_for_yes(words).take(places, mode="clip"))
    targets = raw_data.real_targets()
    if targets.min() >= 0 and (targets.max() <= 1 or not is_binary):
        return raw_data
    if is_binary:
        needed = "targets from 0 to 1"
        advice = "give each label a column of 0 and 1; for classes, write `loss: cross_entropy`"
    else:
        needed = "counts, which are never negative"
        advice = "mend that value, or write `loss: mse`"
    found = targets.min() if targets.min() < 0 else targets.max()
    message = f"the loss `{loss.type}` needs {needed}, but {raw_data.origin} has {found:g}"
    raise DataError(message, help=advice, key="loss")
