"""Counts a classifier's probabilities in bins, from which its ROC and calibration curves follow."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from trainnet.backends.interface import Array

_ODDS_BINS = 2000
_MAX_LOG_ODDS = 25
_CALIBRATION_BINS = 10


@dataclass(frozen=True)
class Calibration:
    """Has a point for each bin that holds samples."""

    stated: Array  # the mean probability that the model gave
    observed: Array  # the fraction of the samples for which it came true
    counts: Array


class ProbabilityCurves:
    """Collects a ROC curve for each of `labels` against all other classes, and one calibration.

    With two classes, that is of the second one's probability. With more, it is of the probability
    of the predicted class.
    """

    def __init__(self, labels: Sequence[int]) -> None:
        self.labels = labels
        self._by_odds = np.zeros((len(labels), 2, _ODDS_BINS), np.int64)  # negatives, positives
        self._by_probability = np.zeros((3, _CALIBRATION_BINS))  # samples, stated, come true

    def add(self, probabilities: Array, truth: Array) -> None:
        """Count `probabilities` [samples, classes] against their true labels."""
        is_finite = np.isfinite(probabilities).all(1)
        probabilities = probabilities[is_finite]
        truth = truth[is_finite]
        for counts, label in zip(self._by_odds, self.labels, strict=True):
            counts += _count_by_odds(probabilities[:, label], truth == label)
        if probabilities.shape[1] == 2:
            self._calibrate(probabilities[:, 1], truth == 1)
        else:
            self._calibrate(probabilities.max(1), truth == probabilities.argmax(1))

    def add_labels(self, probabilities: Array, is_true: Array, is_real: Array) -> None:
        """Count yes-or-no labels, each array being [samples, labels]. All share one calibration."""
        is_real = is_real & np.isfinite(probabilities)
        for counts, label in zip(self._by_odds, self.labels, strict=True):
            rows = is_real[:, label]
            counts += _count_by_odds(probabilities[rows, label], is_true[rows, label])
        self._calibrate(probabilities[is_real], is_true[is_real])

    def _calibrate(self, stated: Array, came_true: Array) -> None:
        bins = _bins(stated, _CALIBRATION_BINS)
        for sums, terms in zip(self._by_probability, (None, stated, came_true), strict=True):
            sums += np.bincount(bins, terms, _CALIBRATION_BINS)

    def roc(self) -> dict[int, Array]:
        """Return [false and true positive rates, thresholds] for each label that has both."""
        curves = {}
        for counts, label in zip(self._by_odds, self.labels, strict=True):
            if counts.any(1).all():
                above = np.cumsum(counts[:, counts.any(0)][:, ::-1], 1)
                curves[label] = np.pad(above / above[:, -1:], ((0, 0), (1, 0)))
        return curves

    def calibration(self) -> Calibration:
        counts, stated, came_true = self._by_probability[:, self._by_probability[0] > 0]
        return Calibration(stated / counts, came_true / counts, counts)


def _count_by_odds(stated: Array, is_true: Array) -> Array:
    """Return [negatives and positives, bins]."""
    bins = _bins((np.log(stated) - np.log1p(-stated)) / (2 * _MAX_LOG_ODDS) + 0.5, _ODDS_BINS)
    return np.bincount(bins + _ODDS_BINS * is_true, minlength=2 * _ODDS_BINS).reshape(2, -1)


def _bins(fractions: Array, count: int) -> Array:
    bins: Array = np.clip(fractions * count, 0, count - 1).astype(np.intp)
    return bins
