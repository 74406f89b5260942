"""The scores of a model of classes."""

from math import nan

import numpy as np

from trainnet.backends.interface import Array
from trainnet.common.errors import Diagnostic, warning
from trainnet.common.wording import listing
from trainnet.models.scoring.targets import Feeds, Scores
from trainnet.netcfg.config import Config
from trainnet.netcfg.sections.loss import CrossEntropySpec, WeightedLossSpec


def class_scores(
    config: Config, class_weights: tuple[float, ...], feeds: Feeds, only: str | None
) -> Scores:
    """Return every score, or else the loss, the accuracy and the score that `only` names."""
    loss = config.loss
    smoothing = loss.label_smoothing if isinstance(loss, CrossEntropySpec) else 0
    classes = len(config.classes)
    is_by_class = only in (None, "balanced_accuracy", "macro_f1")
    has_auc = classes == 2 and only in (None, "auc")
    tallies = np.zeros((3, classes), np.int64)  # of true, predicted and found labels
    margins = []
    positives = []
    count = hits = 0
    total = total_weight = 0.0
    for targets, outputs in feeds:
        logits = outputs.reshape(-1, outputs.shape[-1])
        labels = targets.truth.ravel()
        if targets.is_real is not None:
            logits = logits[targets.is_real.ravel()]
            labels = labels[targets.is_real.ravel()]
        shifted = logits.T.copy()  # [classes, rows]: NumPy is slow along a short last axis
        shifted -= shifted.max(0)
        weights = np.array(class_weights) if class_weights else np.ones(len(shifted))
        log_total = np.log(np.exp(shifted).sum(0))
        losses = log_total - shifted[labels, np.arange(len(labels))]
        if class_weights:
            losses *= weights[labels]
        if smoothing:
            on_all = log_total * weights.mean() - weights @ shifted / len(weights)
            losses += smoothing * (on_all - losses)
        total_weight += float(weights[labels].sum()) if class_weights else len(labels)
        predicted = logits.argmax(1)
        is_finite = np.isfinite(log_total)
        is_hit = (predicted == labels) & is_finite
        count += len(labels)
        total += float(losses.sum())
        hits += int(is_hit.sum())
        if is_by_class:
            kinds = (labels, predicted[is_finite], labels[is_hit])
            tallies += [np.bincount(kind, minlength=classes) for kind in kinds]
        if has_auc:
            margins.append(shifted[1] - shifted[0])
            positives.append(labels == 1)
    scores: Scores = {"loss": total / total_weight, "accuracy": hits / count}
    if is_by_class:
        scores |= _over_classes(*tallies)
    if has_auc:
        scores["auc"] = area_under_curve(np.concatenate(margins), np.concatenate(positives))
    if only is None:
        scores["by_class"] = dict(zip(config.classes, map(scores_of_class, tallies.T), strict=True))
    return scores


def _over_classes(true: Array, predicted: Array, found: Array) -> Scores:
    """Average over the classes. Those that neither occur nor are predicted do not count."""
    occurs = true > 0
    is_met = occurs | (predicted > 0)
    return {
        "majority_accuracy": float(true.max() / true.sum()),
        "balanced_accuracy": float(np.mean(found[occurs] / true[occurs])),
        "macro_f1": float(np.mean(2 * found[is_met] / (true + predicted)[is_met])),
    }


def scores_of_class(tally: Array) -> Scores:
    """Return a class's scores, from how often it is true, predicted and both."""
    true, predicted, found = tally.tolist()
    return {
        "samples": true,
        "precision": found / predicted if predicted else None,
        "recall": found / true if true else None,
        "f1": 2 * found / (true + predicted) if true + predicted else None,
    }


def area_under_curve(margins: Array, is_positive: Array) -> float:
    """Return the chance that a positive sample outranks a negative one. A tie counts half."""
    negatives, positives = np.sort(margins[~is_positive]), np.sort(margins[is_positive])
    if not len(negatives) or not len(positives) or np.isnan(margins).any():
        return nan
    below = np.searchsorted(negatives, positives, "left").sum()
    not_above = np.searchsorted(negatives, positives, "right").sum()
    return float((below + not_above) / (2 * len(negatives) * len(positives)))


def weakest_classes(scores: Scores) -> list[tuple[str, Scores]]:
    """Return the classes that occur, with their scores. The least often found comes first."""
    occurring = [item for item in scores.get("by_class", {}).items() if item[1]["samples"]]
    return sorted(occurring, key=lambda item: (item[1]["recall"], -item[1]["samples"]))


def never_found(config: Config, scores: Scores | None, where: str) -> list[Diagnostic]:
    """Return a warning if the model finds no sample of some class. `where` names the samples."""
    missed = [name for name, own in weakest_classes(scores or {}) if not own["recall"]]
    if not missed:
        return []
    which = "the class" if len(missed) == 1 else f"{len(missed):,} classes:"
    message = f"in {where}, the model never finds {which} {listing(missed, 8)}"
    advice = "a rare class needs more samples, or `loss.class_weights: balanced`"
    if isinstance(config.loss, WeightedLossSpec) and config.loss.class_weights:
        advice = "it needs more samples, more training, or inputs that tell it from the others"
    return [warning("", message, advice)]
