"""Tells whether two sets of scores were taken on the same samples."""

import hashlib

import numpy as np

from trainnet.data.raw_data import chunks
from trainnet.data.samples import Samples
from trainnet.models.model_file import Model
from trainnet.models.scoring.targets import Targets


def identity_of(model: Model, samples: Samples) -> str:
    """Return a digest of what is predicted: which rows, how far ahead, and their true values.

    It does not depend on the features, the window or the scaling.
    """
    windows = samples.raw_data.windows
    rows = samples.ids + (windows.first_target if windows else 0)
    timeline = samples.raw_data.timeline
    if timeline and timeline.is_padding is not None:  # its length follows the window
        rows = rows - np.cumsum(timeline.is_padding)[rows]
    ahead = (windows.lead, windows.horizon) if windows else None
    names = model.config.classes
    ranks = np.argsort(np.argsort([name.casefold() for name in names]))
    total = 0.0
    for ids in chunks(samples.ids, samples.steps * samples.values):
        targets = Targets.of(samples, ids, model.scalers.targets)
        truth = ranks[targets.truth] + 1 if names else np.abs(targets.own_truth())
        truth = truth if targets.is_real is None else np.where(targets.is_real, truth, 0)
        # A sum that heeds the order, and whose first digits outlast the rounding of a scaler.
        weights = 1 + (np.searchsorted(samples.ids, ids) % 97)
        total += float(truth.sum((1, 2)) @ weights)
    digest = hashlib.sha256(rows.astype("<i8").tobytes())
    digest.update(repr((ahead, len(names), f"{total:.7g}")).encode())
    return digest.hexdigest()[:16]
