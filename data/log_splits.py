"""Splits the windows of a log in order of time, so that no two splits share a row."""

from collections.abc import Sequence

import numpy as np

from trainnet.data.raw_data import Array, Log


def order_in_time(log: Log, starts: Array, classes: Array | None) -> Array:
    """Order these windows by how far each lies into its recording, or into its class there.

    Any run of the result holds all recordings and classes in proportion. `classes` has a number
    for each window.
    """
    strata = log.recordings[np.searchsorted(log.starts, starts)].astype(np.int64)
    if classes is not None:
        strata = strata * (int(classes.max()) + 1) + classes
    by_stratum = np.argsort(strata, kind="stable")
    sizes = np.unique(strata, return_counts=True)[1]
    ranks = np.arange(len(starts)) - np.repeat(np.cumsum(sizes) - sizes, sizes)
    order: Array = by_stratum[np.argsort(ranks / np.repeat(sizes, sizes), kind="stable")]
    return order


def without_overlap(log: Log, parts: Sequence[Array]) -> list[Array]:
    """Drop each window that shares a row with one of a later part. The starts must be rising."""
    kept: list[Array] = []
    for starts in reversed(parts):
        for others in kept:
            before = np.searchsorted(others, starts - log.window, "right")
            starts = starts[before == np.searchsorted(others, starts + log.window)]
        kept.insert(0, starts)
    return kept
