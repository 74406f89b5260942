"""Trains the members of an ensemble, saves them as one model, and scores that."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from trainnet.backends.interface import Backend
from trainnet.common.errors import Diagnostic, DivergedError, note
from trainnet.common.wording import counted
from trainnet.common.writing import write_atomically
from trainnet.models.model_file import MODEL_FILE, wants_refit
from trainnet.models.scoring.scores import Scores
from trainnet.models.test import scorer_for
from trainnet.netcfg.draft import Draft
from trainnet.netcfg.dumping import written_yaml
from trainnet.training import run_folder
from trainnet.training.calibration import calibrates
from trainnet.training.ensembles.checkpoint import EnsembleCheckpoint
from trainnet.training.ensembles.joining import joined
from trainnet.training.ensembles.members import member_values
from trainnet.training.ensembles.recorder import EnsembleRecorder
from trainnet.training.job import Job
from trainnet.training.listener import TrainingListener
from trainnet.training.many.tasks import Outcome, Task
from trainnet.training.many.train_many import train_many
from trainnet.training.result import Result
from trainnet.training.saving import FolderSaver

if TYPE_CHECKING:
    from trainnet.training.ranks.roles import Leader


@dataclass(frozen=True)
class EnsembleResult(Result):
    """What a finished ensemble reports. Its epochs and steps are the most of any member."""

    members: list[dict[str, Any]]


class EnsembleTrainer:
    """Trains the jobs of `member_jobs`, from their start or from a checkpoint.

    `draft` is the ensemble's own config, from which they were made.
    """

    def __init__(
        self,
        draft: Draft,
        jobs: Sequence[Job],
        backend: Backend,
        listener: TrainingListener,
        checkpoint: EnsembleCheckpoint | None = None,
        leader: "Leader | None" = None,
    ) -> None:
        first = jobs[0].config
        self.config = replace(first, train=first.train.model_copy(update={"members": len(jobs)}))
        self.draft = draft
        self.backend = backend
        self.listener = listener
        self.leader = leader
        self.jobs = jobs
        # A resolved config has defaults filled in that need not suit the sweep's values.
        text = written_yaml(draft) if draft.sweep else self.config.to_yaml()
        self._start = EnsembleCheckpoint(
            config=text,
            member_configs=[job.config.to_yaml() for job in jobs],
            members=checkpoint.members if checkpoint else [None for _ in jobs],
            train_seconds=checkpoint.train_seconds if checkpoint else 0,
        )
        self.tasks = [
            Task(job, f"member {job.member}", saved)
            for job, saved in zip(jobs, self._start.members, strict=True)
        ]

    def run_in(self, folder: Path, tensorboard: bool = False) -> EnsembleResult:
        """Train to the end in a folder that the caller has locked."""
        nbytes = sum(_saved_bytes(task.job) for task in self.tasks)
        saver = FolderSaver(folder, self.config.train.checkpoint_seconds, nbytes)
        recorder = EnsembleRecorder(folder, self._start, saver, self.listener, tensorboard)
        if self._start.begun:
            recorder.record_start()
        try:
            outcomes = train_many(
                self.tasks, self.backend, self.listener, self.leader, recorder, folder
            )
            self._report_divergence(outcomes, folder)
        except KeyboardInterrupt as stop:
            if not stop.args:
                raise
            raise KeyboardInterrupt(f"{stop}; the run is saved in {folder}") from stop
        finally:
            run_folder.discard_if_empty(folder)
        if recorder.train_seconds == self._start.train_seconds and not wants_refit(self.config):
            advice = "to go on, raise `--epochs`, or any `train.patience` that stopped members"
            self.listener.warned(note("the run is finished", advice))
        return self._result(outcomes, folder, recorder.train_seconds)

    def _report_divergence(self, outcomes: Sequence[Outcome], folder: Path) -> None:
        """Warn of each member that is left out, or raise DivergedError if all are."""
        pairs = zip(self.tasks, outcomes, strict=True)
        causes = {task.name: found.error.diagnostics[0] for task, found in pairs if found.error}
        if len(causes) == len(outcomes):
            if not (folder / run_folder.METRICS_FILE).exists():  # no epoch has ended
                (folder / MODEL_FILE).unlink(missing_ok=True)
            name, cause = next(iter(causes.items()))
            message = f"all {counted(len(causes), 'member')} diverged; in {name}, {cause.message}"
            raise DivergedError(message, help=cause.help)
        for name, cause in causes.items():
            message = f"{name} is left out, as its {cause.message}"
            self.listener.warned(Diagnostic(message, cause.help, severity="warning"))

    def _result(self, outcomes: Sequence[Outcome], folder: Path, seconds: float) -> EnsembleResult:
        results = [outcome.result for outcome in outcomes if outcome.result]
        pairs = list(zip(self.tasks, outcomes, strict=True))
        trained = [(task.job, found.model) for task, found in pairs if found.model]
        ensemble = joined(trained, self.backend)
        model = ensemble.model
        if len(ensemble.kept) < len(trained) or calibrates(model.config):
            write_atomically(folder / MODEL_FILE, model.to_bytes())
        scores = {
            name: scorer_for(model, self.backend, model.config, samples).score()
            for name, samples in ensemble.splits.items()
            if name != "train"
        }
        return EnsembleResult(
            run=str(folder),
            backend=self.backend.name,
            epochs=max(result.epochs for result in results),
            steps=max(result.steps for result in results),
            train_seconds=seconds,
            validation=scores.get("validation"),
            test=scores.get("test"),
            best_epoch=max(result.best_epoch for result in results),
            members=[self._member_fields(*pair, ensemble.kept) for pair in pairs],
        )

    def _member_fields(self, task: Task, outcome: Outcome, kept: list[int]) -> dict[str, Any]:
        result = outcome.result
        values = member_values(self.draft.sweep, task.job.member)
        return {
            "member": task.job.member,
            "seed": task.job.config.train.seed,
            "params": {key: node.plain() for key, node in values.items()},
            "error": outcome.error and outcome.error.diagnostics[0].message,
            "kept": task.job.member in kept,
            "epochs": result and result.epochs,
            "best_epoch": result and result.best_epoch,
            "validation": result and _without_breakdowns(result.validation),
            "test": result and _without_breakdowns(result.test),
        }


def _without_breakdowns(scores: Scores | None) -> Scores | None:
    return scores and {name: value for name, value in scores.items() if not name.startswith("by_")}


def _saved_bytes(job: Job) -> int:
    """Estimate a member's part of the files: its model, and its weights and solver's state."""
    return 4 * sum(parameter.tensor().nbytes for parameter in job.plan.parameters)
