"""Runs trials until the study has enough, and then scores the winner on test."""

import shutil
from collections.abc import Callable
from dataclasses import asdict, dataclass
from math import ceil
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
from trainnet.training.checkpoint import CHECKPOINT_FILE, load_checkpoint
from trainnet.training.ensembles.members import as_member
from trainnet.training.listener import TrainingListener
from trainnet.training.loop import Trainer
from trainnet.training.many.side_by_side import SideBySide
from trainnet.training.result import Result
from trainnet.workflows.sweep import folder as files
from trainnet.workflows.sweep.ranking import Record, best_first, ranked
from trainnet.workflows.sweep.space import Params, Space
from trainnet.workflows.sweep.study import Outcome, SharedStudy
from trainnet.workflows.sweep.trial import TrialTraining

_POLL_SECONDS = 0.2
_MOMENT = 0.5  # less than any step costs
_RANDOM_TRIALS = 10  # Optuna's first, which lose nothing by running together


def default_at_once(trials: int, processes: int) -> int:
    """Return the most trials that each of the processes should train side by side.

    About half of a longer sweep is then drawn in the light of complete trials.
    """
    together = min(max(ceil(trials / 2), _RANDOM_TRIALS), trials)
    return ceil(together / processes)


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
        self._in_training: list[Params] = []  # in this process's slots
        self._drawn_since_complete = 0
        # The same command finds the same folder and study, so it goes on, or joins in.
        study = space.study_name()
        self.folder = out or run_folder.RUNS / study
        with files.prepared(self.folder, study, has_database=bool(url)):
            runs = files.runs_in(self.folder)  # first, since another process may add trials
            self.shared = SharedStudy(self.folder, url, study, self.maximize, config.train.seed)
        if runs and not self.shared.study.get_trials(deepcopy=False):
            message = f"{runs[0]} is from a sweep that this journal or `--storage` does not hold"
            raise InputError(message, help="give the earlier storage, or another `--out`")

    def records(self) -> list[Record]:
        return ranked(self.shared.trials(), self.maximize)

    def run(
        self,
        total: int,
        side_by_side: SideBySide,
        on_end: Callable[[int], None],
        on_wait: Callable[[], None],
    ) -> None:
        """Run trials until `total` have ended in all processes. Replace those of dead ones."""

        def work(slot: Backend) -> None:
            while True:
                self._await_evidence(side_by_side, slot)
                trial = self.shared.claim(total)
                if not trial:
                    return
                with self.shared.running(trial):
                    self._run_trial(trial, side_by_side, slot)
                self._discard_losers()
                on_end(trial.number)

        while True:
            side_by_side.run(work)
            states = [other.state for other in self.shared.trials()]
            if len(states) >= total and TrialState.RUNNING not in states:
                return
            on_wait()
            sleep(_POLL_SECONDS)

    def _await_evidence(self, side_by_side: SideBySide, slot: Backend) -> None:
        """Wait until it is this slot's turn to draw a trial.

        Trials that are pruned early would otherwise use up the total before any good one ends.
        """

        def may_draw() -> bool:
            most = max(len(side_by_side.slots), _RANDOM_TRIALS)
            return self._drawn_since_complete < most or not self._in_training

        while True:
            side_by_side.in_order(slot)
            side_by_side.advance(slot, _MOMENT)  # behind all trials that end at the same step
            side_by_side.in_order(slot)
            if may_draw():
                self._drawn_since_complete += 1
                return
            side_by_side.park(slot, may_draw)

    def _run_trial(self, trial: Trial, side_by_side: SideBySide, slot: Backend) -> None:
        params = self.space.draw(trial)
        while params in self._in_training:
            side_by_side.park(slot, lambda: params not in self._in_training)
            side_by_side.in_order(slot)
        # An invalid trial is quick to try again, and may only have met a device that was full.
        duplicates = (r for r in self.records() if r.params == params and r.outcome != "invalid")
        duplicate = next(duplicates, None)
        if duplicate:  # training it again would give the same bits
            facts = {"epochs": 0, "seconds": 0.0, "note": f"as trial {duplicate.number}"}
            self.shared.end(trial, duplicate.outcome, duplicate.value, facts)
            return
        self._in_training.append(params)
        try:
            self._train(trial, params, side_by_side, slot)
        finally:
            self._in_training.remove(params)

    def _train(self, trial: Trial, params: Params, side_by_side: SideBySide, slot: Backend) -> None:
        began = perf_counter()
        training = TrialTraining(trial, side_by_side, slot)
        note = ""
        outcome: Outcome = "complete"
        try:
            training.run(as_member(self.space.job(params), 0))
        except TrialPruned:
            outcome = "pruned"
        except DivergedError as error:
            outcome = "diverged"
            training.best = None
            note = error.diagnostics[0].message
        except InputError as error:
            outcome = "invalid"
            note = error.diagnostics[0].message
        facts = {"epochs": len(training.rows), "seconds": perf_counter() - began, "note": note}
        side_by_side.in_order(slot)
        if outcome == "complete" and self._would_lead(trial.number, training.best):
            training.write_run(files.run_of(self.folder, trial.number))
        self.shared.end(trial, outcome, training.best, facts)
        if outcome == "complete":
            self._drawn_since_complete = 0

    def _would_lead(self, number: int, value: float | None) -> bool:
        own = Record(number, {}, "complete", value, epochs=0, seconds=0, note="")
        return best_first([own, *self.records()], self.maximize)[0] is own

    def _discard_losers(self) -> None:
        """Remove ended trials' runs, except the leader's and any earlier winner's."""
        runs = set(files.runs_in(self.folder))
        trials = self.shared.study.get_trials(deepcopy=False)
        leaders = [r.number for r in ranked(trials, self.maximize) if r.outcome == "complete"][:1]
        reported = self.shared.study.user_attrs
        for trial in trials:
            run = files.run_of(self.folder, trial.number)
            is_kept = trial.number in leaders or _winner_key(trial.number) in reported
            if run in runs and trial.state.is_finished() and not is_kept:
                shutil.rmtree(run, ignore_errors=True)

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
        is_trained = (run / CHECKPOINT_FILE).exists()  # or it ran on a host with a disk of its own
        if result is None or not is_trained:
            checkpoint = load_checkpoint(run / CHECKPOINT_FILE) if is_trained else None
            run.mkdir(exist_ok=True)
            lone = as_member(job, 0)
            trainer = Trainer(lone, self.backend, TrainingListener(), checkpoint)
            result = asdict(trainer.run_in(run))
            study.set_user_attr(_winner_key(best.number), result)
        writing.write_atomically(self.folder / files.BEST_FILE, job.config.to_yaml().encode())
        self._discard_losers()
        return Winner(best, Result(**result | {"run": str(run)}))


def _winner_key(number: int) -> str:
    return f"winner.{number}"
