"""Fits scalers and makes samples once, for all the runs on one data set that need the same."""

from collections.abc import Callable
from typing import TypeVar

from trainnet.data.samples import Samples, Scalers, fit_scalers, split_samples
from trainnet.training.job import Job

T = TypeVar("T")
_MOST_KEPT = 16


def scalers_of(job: Job) -> Scalers:
    return _derived(job, "scalers", lambda: fit_scalers(job.require_data(), job.config))


def splits_of(job: Job, scalers: Scalers) -> dict[str, Samples]:
    dataset = job.require_data()
    return _derived(job, repr(scalers), lambda: split_samples(dataset, job.config, scalers))


def _derived(job: Job, name: str, make: Callable[[], T]) -> T:
    config = job.config
    # The layers decide how many of a sequence's output steps are real, and whether the inputs
    # stay unscaled for an `embedding`.
    layers = config.layers if config.output.is_sequence else ()
    embeds = bool(config.embedded_count)
    key = repr((name, config.data, config.input, config.output, config.loss, layers, embeds))
    kept = job.require_data().derived
    if key not in kept:
        if len(kept) == _MOST_KEPT:
            kept.clear()
        kept[key] = make()
    found: T = kept[key]
    return found
