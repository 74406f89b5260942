"""Runs trials until the study has enough, and then scores the winner on test."""

import re
import shutil
from collections.abc import Callable
from dataclasses import asdict, dataclass
from math import isfinite
from pathlib import Path
from time import perf_counter, sleep

from optuna import TrialPruned
from optuna.trial import Trial, TrialState

from trainnet.backends.interface import Backend
from trainnet.common import writing
from trainnet.common.errors import DivergedError, InputError, RunError
from trainnet.common.wording import counted
from trainnet.models.scoring.monitor import Monitor
from trainnet.training import run_folder
from trainnet.training.batches import RunLength
from trainnet.training.checkpoint import CHECKPOINT_FILE, load_checkpoint
from trainnet.training.listener import TrainingListener
from trainnet.training.loop import Trainer
from trainnet.training.result import Result
from trainnet.workflows.sweep import folder as files
from trainnet.workflows.sweep.ranking import Record, ranked
from trainnet.workflows.sweep.space import Params, Space
from trainnet.workflows.sweep.study import Outcome, SharedStudy

_POLL_SECONDS = 0.2
_EVERY_EPOCH_UNTIL = 20  # later, every tenth is compared: each report waits for the disk


def is_compared(epoch: int, epochs: int) -> bool:
    """Say whether a trial may be pruned at this epoch. Early epochs say little about the last."""
    is_early = epoch < min(epochs / 5, 5)
    return not is_early and epoch < epochs and (epoch <= _EVERY_EPOCH_UNTIL or epoch % 10 == 0)


class _PruningListener(TrainingListener):
    """Follows one trial, and ends it when it falls behind the others."""

    def __init__(self, trial: Trial, monitor: Monitor) -> None:
        self.trial, self.monitor = trial, monitor
        self.score = f"validation_{monitor.name}"
        self.best: float | None = None
        self.epochs = 0

    def started(self, run_length: RunLength, folder: Path) -> None:
        self.run_length = run_length

    def epoch_ended(self, row: dict[str, float], is_best: bool) -> None:
        self.epochs = int(row["epoch"])
        if is_best and isfinite(row[self.score]):
            self.best = self.monitor.objective(row[self.score])
        if self.best is not None and is_compared(self.epochs, self.run_length.epochs):
            self.trial.report(self.best, self.epochs)
            if self.trial.should_prune():
                raise TrialPruned


@dataclass(frozen=True)
class Winner:
    record: Record
    result: Result


class Search:
    """One process's part in a sweep."""

    def __init__(self, space: Space, backend: Backend, out: Path | None, url: str | None) -> None:
        config = space.base.config
        self.space = space
        self.backend = backend
        self.monitor = config.train.monitor
        self.maximize = Monitor.of(config).maximize
        # The same command finds the same folder and study, so it goes on, or joins in.
        name = re.sub(r"[^\w-]+", "-", config.name).strip("-")[:40]
        study = f"{name}-sweep-{space.identity()}".lstrip("-")
        self.folder = out or run_folder.RUNS / study
        with files.prepared(self.folder, study, has_database=bool(url)):
            runs = files.runs_in(self.folder)  # first, since another process may add trials
            self.shared = SharedStudy(self.folder, url, study, self.maximize, config.train.seed)
        if runs and not self.shared.study.get_trials(deepcopy=False):
            message = f"{runs[0]} is from a sweep that this journal or `--storage` does not hold"
            raise InputError(message, help="give the earlier storage, or another `--out`")

    def records(self) -> list[Record]:
        return ranked(self.shared.trials(), self.maximize)

    def run(self, total: int, on_end: Callable[[int], None], on_wait: Callable[[], None]) -> None:
        """Run trials until `total` have ended in all processes. Replace those of dead ones."""
        while True:
            trial = self.shared.claim(total)
            if trial:
                with self.shared.running(trial):
                    self._run_trial(trial)
                self._discard_losers()
                on_end(trial.number)
                continue
            states = [other.state for other in self.shared.trials()]
            if len(states) >= total and TrialState.RUNNING not in states:
                return
            on_wait()
            sleep(_POLL_SECONDS)

    def _run_trial(self, trial: Trial) -> None:
        began = perf_counter()
        params = self.space.draw(trial)
        listener = _PruningListener(trial, Monitor.of(self.space.base.config))
        note = ""
        outcome: Outcome = "complete"
        # An invalid trial is quick to try again, and may only have met a device that was full.
        duplicates = (r for r in self.records() if r.params == params and r.outcome != "invalid")
        duplicate = next(duplicates, None)
        try:
            if duplicate:  # training it again would give the same bits
                outcome = duplicate.outcome
                listener.best = duplicate.value
                note = f"as trial {duplicate.number}"
            else:
                self._train(params, trial.number, listener)
                if listener.best is None:
                    raise DivergedError(f"the validation {self.monitor} was never finite")
        except TrialPruned:
            outcome = "pruned"
        except DivergedError as error:
            outcome = "diverged"
            listener.best = None
            note = error.diagnostics[0].message
        except InputError as error:
            outcome = "invalid"
            note = error.diagnostics[0].message
        facts = {"epochs": listener.epochs, "seconds": perf_counter() - began, "note": note}
        self.shared.end(trial, outcome, listener.best, facts)

    def _train(self, params: Params, number: int, listener: TrainingListener) -> None:
        job = self.space.job(params)
        run = files.run_of(self.folder, number)
        trainer = Trainer(job, self.backend, listener, self.space.weights)
        trainer.tester = None  # only the winner is scored on test
        run.mkdir(exist_ok=True)
        trainer.run_in(run)

    def _discard_losers(self) -> None:
        """Remove ended trials' runs, except the leader's and any earlier winner's."""
        trials = self.shared.study.get_trials(deepcopy=False)
        leaders = [r.number for r in ranked(trials, self.maximize) if r.outcome == "complete"][:1]
        reported = self.shared.study.user_attrs
        for trial in trials:
            is_kept = trial.number in leaders or _winner_key(trial.number) in reported
            if trial.state.is_finished() and not is_kept:
                shutil.rmtree(files.run_of(self.folder, trial.number), ignore_errors=True)

    def winner(self) -> Winner:
        """Score the best trial on test, and write its config. The caller holds the folder lock."""
        records = self.records()
        best = records[0]
        study = self.shared.study
        if best.outcome != "complete":
            kind = InputError if best.outcome == "invalid" else RunError
            raise kind(
                f"none of {counted(len(records), 'trial')} was complete; trial {best.number} "
                f"was {best.outcome}: {best.note}",
                help=f"{self.folder / files.TABLE_FILE} has each reason; change `sweep`, or "
                "remove the cause and raise `--trials`",
            )
        job = self.space.job(best.params)
        run = files.run_of(self.folder, best.number)
        result = study.user_attrs.get(_winner_key(best.number))
        if not (run / CHECKPOINT_FILE).exists():  # it ran on a host with a disk of its own
            self._train(best.params, best.number, TrainingListener())
            result = None
        if result is None:
            checkpoint = load_checkpoint(run / CHECKPOINT_FILE)
            trainer = Trainer(job, self.backend, TrainingListener(), None, checkpoint)
            result = asdict(trainer.run_in(run))
            study.set_user_attr(_winner_key(best.number), result)
        writing.write_atomically(self.folder / files.BEST_FILE, job.config.to_yaml().encode())
        self._discard_losers()
        return Winner(best, Result(**result | {"run": str(run)}))


def _winner_key(number: int) -> str:
    return f"winner.{number}"
