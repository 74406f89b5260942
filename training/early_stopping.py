"""Decides which epoch is the best so far, and when a run has waited long enough for a better."""

from math import inf

from trainnet.models.scoring.monitor import Monitor
from trainnet.models.scoring.scores import Scores
from trainnet.netcfg.config import Config
from trainnet.training.checkpoint import TrainerState


class EarlyStopping:
    """Applies `train.monitor` and `train.patience` to the best epoch that `progress` records."""

    def __init__(self, config: Config, progress: TrainerState) -> None:
        self.monitor = Monitor.of(config)
        self.patience = config.train.patience or inf
        self.keeps_last = config.train.keep_last
        self.progress = progress

    def is_best(self, scores: Scores | None) -> bool:
        """Say whether these validation scores are the best so far.

        A run without a validation split has no scores, and its latest epoch counts as its best.
        """
        best = self.progress.best_scores
        if self.keeps_last or not scores or not best:
            return True
        return self._cost(scores) < self._cost(best)

    def stops_after(self, epoch: int) -> bool:
        """Say whether patience has run out after `epoch`, unless the best epoch changes."""
        return epoch - self.progress.best_epoch >= self.patience

    def _cost(self, scores: Scores) -> tuple[float, float]:
        """Rank scores, lowest first. Where the monitored one is undefined, the loss stands in."""
        cost = self.monitor.cost(scores[self.monitor.name])
        return cost, Monitor("loss").cost(scores["loss"]) if cost == inf else 0
