"""The warnings that a new run's first weights call for."""

import os
from pathlib import Path

from trainnet.common.errors import Diagnostic, ModelFileError, warning
from trainnet.common.wording import listing
from trainnet.data.dataset import Dataset
from trainnet.models.model_file import Model, load_model
from trainnet.netcfg.layers.base import WeightedSpec, leaves
from trainnet.netcfg.sections.data import FileSpec
from trainnet.training.job import Job


def start_warnings(job: Job, has_folds: bool = False) -> list[Diagnostic]:
    """Warn of frozen layers that get no weights, and of weights that know the held-out samples."""
    weights = job.config.train.weights
    if not weights:
        return _of_frozen_layers(job)
    earlier = _model_in(weights)
    if not earlier or (earlier.config.reconstructs and not job.config.reconstructs):
        return []  # an autoencoder has seen no targets
    if not _may_know_held_out(earlier, job.require_data(), has_folds):
        return []
    message = f"{weights} may have trained on samples that are held out here"
    advice = "score on new samples, or start from a run with the same rows and split and no `refit`"
    if has_folds:
        advice = "start the folds from weights that were trained on other data"
    return [warning("train.weights", f"{message}, so their scores may be too good", advice)]


def _of_frozen_layers(job: Job) -> list[Diagnostic]:
    names = [
        layer.name
        for layer in leaves(job.config.layers)
        if isinstance(layer.spec, WeightedSpec)
        and layer.spec.frozen
        and layer.spec.filler.type != "constant"
    ]
    if not names or any(dimension.key == "train.weights" for dimension in job.config.draft.sweep):
        return []
    message = f"no weights are given, so these frozen layers stay untrained: {listing(names, 4)}"
    return [warning("train.weights", message, "give them with `--weights`, or remove `frozen`")]


def _model_in(weights: str) -> Model | None:
    """Return the model whose weights these are, if trainnet trained it."""
    if not os.path.exists(weights):  # noqa: PTH110 (unlike Path's method, it never raises)
        return None
    try:
        return load_model(Path(weights))
    except ModelFileError:  # another program's file, or one whose fault is reported later
        return None


def _may_know_held_out(earlier: Model, dataset: Dataset, has_folds: bool) -> bool:
    """Tell whether a model trained on the same data, with other samples held out."""
    ours = dataset.spec
    theirs = earlier.config.data
    assert theirs
    if isinstance(ours, FileSpec) and isinstance(theirs, FileSpec):
        our_rows, their_rows = dataset.fingerprint["path"], earlier.fingerprint.get("path", "")
        is_same_data = ours.path == theirs.path or our_rows == their_rows
        # A file that has grown is shuffled anew. A series only holds out later rows.
        has_grown = our_rows.partition(":")[0] != their_rows.partition(":")[0]
        is_drawn_anew = has_grown and not ours.is_series
    else:
        is_same_data = ours.source == theirs.source
        is_drawn_anew = False
    holds_out = len(dataset.split.validation) + len(dataset.split.test) > 0
    is_split_otherwise = holds_out and (is_drawn_anew or ours.split != theirs.split)
    return is_same_data and (has_folds or is_split_otherwise)
