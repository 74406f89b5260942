"""Trains one trial in memory, and prunes it when it falls behind the others."""

from math import isfinite
from pathlib import Path

from optuna import TrialPruned
from optuna.trial import Trial

from trainnet.backends.interface import Backend
from trainnet.common.errors import DivergedError
from trainnet.models.model_file import Model
from trainnet.models.scoring.monitor import Monitor
from trainnet.training.checkpoint import Checkpoint, Row
from trainnet.training.held_files import HeldFiles
from trainnet.training.job import Job
from trainnet.training.listener import TrainingListener
from trainnet.training.loop import Trainer
from trainnet.training.many.side_by_side import SideBySide
from trainnet.training.metrics_log import MetricsLog
from trainnet.training.saving import FolderSaver, Saver
from trainnet.workflows.sweep.pruning import is_compared


class TrialTraining(TrainingListener, Saver):
    """A trial's training in one slot. It consults the study only when that slot is in order."""

    def __init__(self, trial: Trial, side_by_side: SideBySide, slot: Backend) -> None:
        self._trial = trial
        self._side_by_side = side_by_side
        self._slot = slot
        self.best: float | None = None  # the monitored score
        self.rows: list[Row] = []

    def run(self, job: Job) -> None:
        """Train to the end, or raise TrialPruned, DivergedError or InputError."""
        self._monitor = Monitor.of(job.config)
        self._epochs = job.run_length.epochs
        self._epoch_cost = job.run_length.steps_per_epoch * self._slot.step_cost(job.plan.ops)
        self._announce_work()

        def build() -> Trainer:
            return Trainer(job, self._slot, self, scores_test=False)

        with self._side_by_side.placed(self._slot, build) as trainer:
            for _ in trainer.train_for(self):
                pass
        if self.best is None:
            raise DivergedError(f"the validation {self._monitor.name} was never finite")

    def epoch_ended(self, row: Row, is_best: bool) -> None:
        self.rows.append(row)
        epoch = len(self.rows)
        score = row[f"validation_{self._monitor.name}"]
        if is_best and isfinite(score):
            self.best = self._monitor.objective(score)
        if not is_compared(epoch, self._epochs):
            return
        self._side_by_side.in_order(self._slot)
        if self.best is not None:
            self._trial.report(self.best, epoch)
            if self._trial.should_prune():
                raise TrialPruned
        self._announce_work()

    def _announce_work(self) -> None:
        """Let the other slots go on as far as the next epoch at which this trial is compared."""
        done = len(self.rows)
        later = range(done + 1, self._epochs)
        until = next((epoch for epoch in later if is_compared(epoch, self._epochs)), self._epochs)
        self._side_by_side.advance(self._slot, (until - done) * self._epoch_cost)

    def is_due(self, has_epoch_ended: bool) -> bool:
        return False

    def save(self, checkpoint: Checkpoint, model: Model | None) -> None:
        self._checkpoint = checkpoint
        self._model = model

    def write_run(self, folder: Path) -> None:
        """Write the run folder of a trial that has trained to its end."""
        folder.mkdir(exist_ok=True)
        MetricsLog(folder, self.rows, tensorboard=False, held_files=HeldFiles(self))
        config = self._checkpoint.model.config.to_yaml()
        FolderSaver(folder, interval=0, nbytes=0).save(self._checkpoint, self._model, config)
