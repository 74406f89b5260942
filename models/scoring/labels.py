"""The scores of a model of yes-or-no labels, which `binary_cross_entropy` trains."""

from math import nan

import numpy as np

from trainnet.backends.interface import Array
from trainnet.data.samples import Samples, Scalers
from trainnet.models.forward import ForwardPass
from trainnet.models.scoring.amounts import binary_cross_entropy
from trainnet.models.scoring.classes import area_under_curve, scores_of_class
from trainnet.models.scoring.targets import Feeds, Scores
from trainnet.models.series.traces import target_name


def label_scores(
    forward: ForwardPass, scalers: Scalers, samples: Samples, feeds: Feeds, only: str | None
) -> Scores:
    """Return every score, or else the quick ones and the one that `only` names.

    A probability or a target above one half counts as yes. Each score is a mean over the labels.
    """
    assert scalers.targets
    width = len(scalers.targets.center)
    has_auc = only in (None, "auc")
    tallies = np.zeros((4, width), np.int64)  # of real, true, predicted and found labels
    kept: list[tuple[Array, ...]] = []
    total = 0.0
    for targets, outputs in feeds:
        stated = forward.amounts(targets.ids, outputs, scalers.targets).reshape(-1, width)
        truth = targets.truth.reshape(-1, width)
        is_real = np.full(truth.shape, True) if targets.is_real is None else targets.is_real
        is_real = is_real.reshape(-1, width)
        total += binary_cross_entropy(stated, truth, scalers.class_weights or 1)[is_real].sum()
        is_true = (truth > 0.5) & is_real
        is_predicted = (stated > 0.5) & is_real
        tallies += np.sum([is_real, is_true, is_predicted, is_true & is_predicted], 1)
        if has_auc:
            kept.append((stated, is_true, is_real))
    real, true, predicted, found = tallies
    rightly_denied = real - true - predicted + found
    scores: Scores = {
        "loss": float(total / real.sum()),
        "accuracy": _mean((found + rightly_denied) / real),
        "majority_accuracy": _mean(np.maximum(true, real - true) / real),
        "balanced_accuracy": _mean((found / true + rightly_denied / (real - true)) / 2),
        "macro_f1": _mean(2 * found / (true + predicted)),
    }
    if has_auc:
        columns = zip(*(np.concatenate(parts).T for parts in zip(*kept, strict=True)), strict=True)
        areas = [area_under_curve(stated[mask], is_true[mask]) for stated, is_true, mask in columns]
        scores["auc"] = _mean(np.array(areas))
    if only is None:
        names = (target_name(samples.raw_data, label) for label in range(width))
        scores["by_class"] = dict(zip(names, map(scores_of_class, tallies[1:].T), strict=True))
    return scores


def _mean(by_label: Array) -> float:
    """Average a score over the labels for which it is defined."""
    defined = by_label[np.isfinite(by_label)]
    return float(defined.mean()) if len(defined) else nan
