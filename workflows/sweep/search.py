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
from trainnet.training import run_folder
from trainnet.training.batches import RunLength
from trainnet.training.checkpoint import CHECKPOINT_FILE, load_checkpoint
from trainnet.training.listener import TrainingListener
from trainnet.training.loop import Result, Trainer
from trainnet.workflows.sweep import folder as files
from trainnet.workflows.sweep.ranking import Record, ranked
from trainnet.workflows.sweep.space import Params, Space
from trainnet.workflows.sweep.study import Outcome, SharedStudy

_POLL_SECONDS = 0.2
_EVERY_EPOCH_UNTIL = 20  # later, every tenth is compared: each report waits for the disk


def is_compared(epoch: int, epochs: int) -> bool:
    """Whether a trial may be pruned here. The first epochs say little about the last."""
    is_early = epoch < min(epochs / 5, 5)
    return not is_early and epoch < epochs and (epoch <= _EVERY_EPOCH_UNTIL or epoch % 10 == 0)


class _Referee(TrainingListener):
    """Follows one trial, and ends it when it falls behind the others."""

    def __init__(self, trial: Trial, monitor: str) -> None:
        self.trial, self.score = trial, f"validation_{monitor}"
        self.best: float | None = None
        self.epochs = 0

    def started(self, run_length: RunLength, folder: Path) -> None:
        self.run_length = run_length

    def epoch_ended(self, row: dict[str, float], is_best: bool) -> None:
        self.epochs = int(row["epoch"])
        if is_best and isfinite(row[self.score]):
            self.best = row[self.score]
        if self.best is not None and is_compared(self.epochs, self.run_length.epochs):
            self.trial.report(self.best, self.epochs)
            if self.trial.should_prune():
                raise TrialPruned


@dataclass(frozen=True)
class Winner:
    record: Record
    result: Result


class Search:
    def __init__(self, space: Space, backend: Backend, out: Path | None, url: str | None) -> None:
        config = space.base.config
        self.space, self.backend, self.monitor = space, backend, config.train.monitor
        self.maximize = self.monitor == "accuracy"
        # The same command finds the same folder and study, so it goes on, or joins in.
        name = re.sub(r"[^\w-]+", "-", config.name).strip("-")[:40]
        study = f"{name}-sweep-{space.identity()}".lstrip("-")
        self.folder = out or run_folder.RUNS / study
        with files.prepared(self.folder, study, has_database=bool(url)):
            runs = files.runs_in(self.folder)  # first, since another process may add trials
            self.ledger = SharedStudy(self.folder, url, study, self.maximize, config.train.seed)
        if runs and not self.ledger.study.get_trials(deepcopy=False):
            message = f"{runs[0]} is from a sweep that this journal or `--storage` does not hold"
            raise InputError(message, help="give the earlier storage, or another `--out`")

    def records(self) -> list[Record]:
        return ranked(self.ledger.trials(), self.maximize)

    def run(self, total: int, on_end: Callable[[int], None], on_wait: Callable[[], None]) -> None:
        """Returns when every process's trials have ended, since a dead one's must be made up."""
        while True:
            if trial := self.ledger.claim(total):
                with self.ledger.running(trial):
                    self._try(trial)
                self._discard_losers()
                on_end(trial.number)
                continue
            states = [other.state for other in self.ledger.trials()]
            if len(states) >= total and TrialState.RUNNING not in states:
                return
            on_wait()
            sleep(_POLL_SECONDS)

    def _try(self, trial: Trial) -> None:
        began, params = perf_counter(), self.space.draw(trial)
        referee, note = _Referee(trial, self.monitor), ""
        outcome: Outcome = "complete"
        # An invalid trial is quick to try again, and may only have met a device that was full.
        twins = (r for r in self.records() if r.params == params and r.outcome != "invalid")
        twin = next(twins, None)
        try:
            if twin:  # training it again would give the same bits
                outcome, referee.best, note = twin.outcome, twin.value, f"as trial {twin.number}"
            else:
                self._train(params, trial.number, referee)
                if referee.best is None:
                    raise DivergedError("the validation loss was never finite")
        except TrialPruned:
            outcome = "pruned"
        except DivergedError as error:
            outcome, referee.best, note = "diverged", None, error.diagnostics[0].message
        except InputError as error:
            outcome, note = "invalid", error.diagnostics[0].message
        facts = {"epochs": referee.epochs, "seconds": perf_counter() - began, "note": note}
        self.ledger.end(trial, outcome, referee.best, facts)

    def _train(self, params: Params, number: int, listener: TrainingListener) -> None:
        job, run = self.space.job(params), files.run_of(self.folder, number)
        trainer = Trainer(job, self.backend, listener, self.space.weights)
        trainer.tester = None  # only the winner may see it
        run.mkdir(exist_ok=True)
        trainer.run_in(run)

    def _discard_losers(self) -> None:
        """Keeps the leader's run, and any that was reported as a winner and may be in use."""
        trials = self.ledger.study.get_trials(deepcopy=False)
        leaders = [r.number for r in ranked(trials, self.maximize) if r.outcome == "complete"][:1]
        reported = self.ledger.study.user_attrs
        for trial in trials:
            is_kept = trial.number in leaders or _winner_key(trial.number) in reported
            if trial.state.is_finished() and not is_kept:
                shutil.rmtree(files.run_of(self.folder, trial.number), ignore_errors=True)

    def winner(self) -> Winner:
        """Hold the folder's lock. Writes the best config."""
        records = self.records()
        best, study = records[0], self.ledger.study
        if best.outcome != "complete":
            kind = InputError if best.outcome == "invalid" else RunError
            raise kind(
                f"none of {counted(len(records), 'trial')} was complete; trial {best.number} "
                f"was {best.outcome}: {best.note}",
                help=f"{self.folder / files.TABLE_FILE} has each reason; change `sweep`, or "
                "remove the cause and raise `--trials`",
            )
        job, run = self.space.job(best.params), files.run_of(self.folder, best.number)
        result = study.user_attrs.get(_winner_key(best.number))
        if not (run / CHECKPOINT_FILE).exists():  # it ran on a host with a disk of its own
            self._train(best.params, best.number, TrainingListener())
            result = None
        if result is None:
            checkpoint = load_checkpoint(run / CHECKPOINT_FILE)
            result = asdict(
                Trainer(job, self.backend, TrainingListener(), None, checkpoint).run_in(run)
            )
            study.set_user_attr(_winner_key(best.number), result)
        writing.write_atomically(self.folder / files.BEST_FILE, job.config.to_yaml().encode())
        self._discard_losers()
        return Winner(best, Result(**result | {"run": str(run)}))


def _winner_key(number: int) -> str:
    return f"winner.{number}"
