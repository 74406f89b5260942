"""Warns of a table whose held-out rows are not new to the network, so that it scores too well."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from trainnet.backends.interface import Array
from trainnet.common.errors import Diagnostic, warning
from trainnet.data.dataset import Dataset

_MANY = 0.1  # of the rows
_SAMPLE = 2000  # rows that show how often values agree by chance


def leak_warnings(dataset: Dataset) -> Iterator[Diagnostic]:
    """Yield the ways in which a `table` gives its held-out targets away."""
    held_out = np.append(dataset.split.validation, dataset.split.test)
    if not len(held_out):
        return
    main = dataset.main
    inputs = pd.DataFrame(main.inputs.reshape(main.rows, -1))
    hashes = pd.util.hash_pandas_object(inputs, index=False).to_numpy()
    # Equal inputs with different targets are repeated measurements, and no copies.
    targets = pd.Series(main.targets.reshape(main.rows, -1)[:, 0])
    has_one_target = targets.groupby(hashes).transform("nunique").to_numpy() == 1
    is_copy = np.isin(hashes, hashes[dataset.split.train]) & has_one_target
    copied = float(is_copy[held_out].mean())
    if copied > _MANY and len(inputs) * _chance_of_equal_rows(inputs) < copied / 20:
        message = f"{copied:.0%} of the held-out rows are copies of training rows"
        advice = "the scores will be too good; keep each row only once"
        yield warning("data.split", message, advice)
    is_filled = main.filled_inputs is not None and main.filled_inputs.any(1).mean() > _MANY
    if is_filled and dataset.spec.split.shuffle and _is_sorted(main.targets):
        message = "the rows are sorted by the target, so a gap filled from above gives it away"
        advice = "the scores will be too good; shuffle the file's rows, or set `data.missing: drop`"
        yield warning("data.missing", message, advice)


def _chance_of_equal_rows(inputs: pd.DataFrame) -> float:
    """Return how likely two rows would be equal if the columns were independent."""
    sample = inputs.iloc[:: len(inputs) // _SAMPLE + 1]
    return float(np.prod([(sample[n].value_counts(normalize=True) ** 2).sum() for n in sample]))


def _is_sorted(targets: Array) -> bool:
    """Tell whether a row's first target is much nearer to its neighbour's than to any other's."""
    ranks = np.unique(targets.reshape(len(targets), -1)[:, 0], return_inverse=True)[1]
    return bool(np.mean(np.diff(ranks) ** 2) < ranks.var() / 2)
