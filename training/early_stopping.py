"""Decides which epoch is the best so far, and when a run has waited long enough for a better."""

from math import inf, isfinite

from trainnet.models.scoring.scores import Scores
from trainnet.netcfg.config import Config
from trainnet.training.checkpoint import TrainerState


class EarlyStopping:
    """Applies `train.monitor` and `train.patience` to the best epoch that `progress` records."""

    def __init__(self, config: Config, progress: TrainerState) -> None:
        self.monitor = config.train.monitor
        self.patience = config.train.patience or inf
        self.progress = progress

    def is_best(self, scores: Scores | None) -> bool:
        """Say whether these validation scores are the best so far.

        A run without a validation split has no scores, and its latest epoch counts as its best.
        """
        best = self.progress.best_scores
        if not scores or not best:
            return True
        return self._cost(scores) < self._cost(best)

    def stops_after(self, epoch: int) -> bool:
        """Say whether patience has run out after `epoch`, unless the best epoch changes."""
        return epoch - self.progress.best_epoch >= self.patience

    def _cost(self, scores: Scores) -> float:
        """Return the monitored score as a number for which lower is better."""
        cost = -scores["accuracy"] if self.monitor == "accuracy" else scores["loss"]
        return cost if isfinite(cost) else inf
