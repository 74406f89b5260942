"""Writes an ensemble's run folder, which has the same four files as a lone run's."""

from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import replace
from itertools import groupby
from pathlib import Path
from time import perf_counter

from trainnet.common.listener import Listener
from trainnet.models.ensemble import ensemble_of
from trainnet.training.checkpoint import Checkpoint, Row
from trainnet.training.ensembles.checkpoint import EnsembleCheckpoint
from trainnet.training.held_files import HeldFiles
from trainnet.training.many.tasks import Outcome
from trainnet.training.metrics_log import MetricsLog
from trainnet.training.saving import FolderSaver


class EnsembleRecorder:
    """Saves all members together. A new run's first save comes as soon as one has begun."""

    def __init__(
        self,
        folder: Path,
        start: EnsembleCheckpoint,
        saver: FolderSaver,
        listener: Listener,
        tensorboard: bool,
    ) -> None:
        self._folder = folder
        self._start = start
        self._saver = saver
        self._tensorboard = tensorboard
        self._held_files = HeldFiles(listener)
        self._has_saved = False
        self._began = perf_counter()
        self.train_seconds = start.train_seconds  # at the latest save

    def record_start(self) -> None:
        """Save a resumed run's config, which may have changed, before any member moves."""
        with self._saver.timed():
            self._saver.save(self._start, config=self._start.config)
        self._has_saved = True

    def is_due(self) -> bool:
        return not self._has_saved or self._saver.is_due(has_epoch_ended=True)

    def record(self, outcomes: Sequence[Outcome], is_last: bool) -> None:
        if is_last:
            self._write(outcomes)
            return
        # The first save has few members, so its time says little about that of the next.
        with (
            self._held_files.tolerated(),
            self._saver.timed() if self._has_saved else nullcontext(),
        ):
            self._write(outcomes)

    def _write(self, outcomes: Sequence[Outcome]) -> None:
        models = [outcome.model for outcome in outcomes if outcome.model]
        members = [outcome.checkpoint for outcome in outcomes]
        if not any(members):
            return
        seconds = self._start.train_seconds + perf_counter() - self._began
        if _steps(members) != _steps(self._start.members):
            self.train_seconds = seconds
        checkpoint = replace(self._start, members=members, train_seconds=self.train_seconds)
        config = None if self._has_saved else checkpoint.config
        self._has_saved = True
        if not models:  # all have diverged
            self._saver.save(checkpoint)
            return
        self._saver.save(checkpoint, ensemble_of(models), config)
        histories = [o.checkpoint.progress.history for o in outcomes if o.checkpoint and o.model]
        rows = mean_rows(histories, self.train_seconds)
        with self._held_files.tolerated():
            MetricsLog(self._folder, rows, self._tensorboard, self._held_files)


def _steps(members: Sequence[Checkpoint | None]) -> int:
    return sum(member.progress.step for member in members if member)


def mean_rows(histories: Sequence[Sequence[Row]], seconds: float) -> list[Row]:
    """Return a row for each epoch, with the means over the members that have ended it.

    All members together took `seconds`. The epochs share that time as they share the steps.
    """
    rows = sorted((row for history in histories for row in history), key=lambda row: row["epoch"])
    lasts = [history[-1]["step"] for history in histories if history]
    means = []
    for epoch, group in groupby(rows, key=lambda row: row["epoch"]):
        alike = list(group)
        mean = {name: sum(row[name] for row in alike) / len(alike) for name in alike[0]}
        stopped = (own[-1]["step"] for own in histories if own and own[-1]["epoch"] < epoch)
        done = (sum(row["step"] for row in alike) + sum(stopped)) / sum(lasts)
        place = {"epoch": epoch, "step": round(mean["step"]), "seconds": round(done * seconds, 6)}
        means.append(mean | place)
    return means
