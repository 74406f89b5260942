"""Starts a new run. `trainnet train` starts here, and so does `trainnet.train`."""

from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from trainnet.backends.cuda.queues import ask_for_queues
from trainnet.backends.interface import Backend
from trainnet.common.errors import Source, note
from trainnet.common.extras import require_extra
from trainnet.netcfg.draft import Draft, parse_draft
from trainnet.netcfg.parsing.overrides import Override
from trainnet.training import run_folder
from trainnet.training.ensembles.members import member_jobs
from trainnet.training.ensembles.trainer import EnsembleTrainer
from trainnet.training.findings import findings_of
from trainnet.training.job import Job, runnable_job
from trainnet.training.listener import TrainingListener
from trainnet.training.loop import Trainer
from trainnet.training.refit import Refit
from trainnet.training.result import Result
from trainnet.training.start_warnings import start_warnings
from trainnet.training.variants import require_not_swept

if TYPE_CHECKING:
    import pandas as pd

    from trainnet.training.ranks.roles import Leader


@dataclass(frozen=True)
class RunSetup:
    """What a new or a resumed run needs from its caller, beside the config."""

    open_backend: Callable[[], Backend]  # called only once the config is known to be right
    listener: TrainingListener
    tensorboard: bool = False
    leader: "Leader | None" = None  # when other ranks share the steps

    def prepare(self, job: Job, networks: int = 1) -> Backend:
        """Open the backend for `networks` like a checked job's, and tell the listener of both."""
        if self.tensorboard:
            require_extra("tensorboard", "`--tensorboard`")
        ask_for_queues(networks)
        backend = self.open_backend()
        self.listener.prepared(job, backend)
        if job.config.train.precision == "bfloat16" and not backend.has_bfloat16():
            message = "this device trains in float32, although `train.precision` is `bfloat16`"
            self.listener.warned(note(message, "bfloat16 needs an NVIDIA GPU of sm_80 or later"))
        return backend

    def new_trainer(self, job: Job) -> Trainer | EnsembleTrainer:
        """Prepare to train a checked job from its start, alone or as an ensemble."""
        if job.config.train.members == 1:
            return Trainer(job, self.prepare(job), self.listener, leader=self.leader)
        jobs = member_jobs(job)
        backend = self.prepare(jobs[0], len(jobs))
        draft = job.config.draft
        return EnsembleTrainer(draft, jobs, backend, self.listener, leader=self.leader)

    def run(self, trainer: Trainer | EnsembleTrainer, folder: Path) -> tuple[Result, Refit | None]:
        """Train to the end in a locked folder, and warn of what the scores show.

        The caller runs any refit, once it has let go of the trainer.
        """
        result = trainer.run_in(folder, self.tensorboard)
        for finding in findings_of(trainer.config, result):
            self.listener.warned(finding)
        return result, Refit.after(trainer, result)


def train(
    config: Source,
    overrides: Sequence[Override],
    setup: RunSetup,
    *,
    out: Path | None = None,
    frame: "pd.DataFrame | None" = None,
) -> Result:
    """Train a config to its end, in `out` or else in a new folder under `runs`.

    A `frame` takes the place of `data.path`. A run that cannot start leaves no folder.
    """
    with ExitStack() as stack:
        if frame is None:
            trainer = _trainer(parse_draft(config, overrides), overrides, setup, out)
            folder = stack.enter_context(run_folder.created(trainer.config.name, out))
        else:
            from trainnet.training.saved_frame import folder_with_frame

            folder, draft = stack.enter_context(folder_with_frame(frame, config, overrides, out))
            trainer = _trainer(draft, overrides, setup, folder)
        result, refit = setup.run(trainer, folder)
        del trainer  # a refit needs its memory
        if refit:
            refit.run(setup.open_backend(), setup.listener, setup.leader)
    return result


def _trainer(
    draft: Draft, overrides: Sequence[Override], setup: RunSetup, out: Path | None
) -> Trainer | EnsembleTrainer:
    job = runnable_job(draft, setup.listener.fetching)
    job.require_data()
    if out:
        run_folder.require_free(out)
    if job.config.train.members > 1:
        require_not_swept(draft, overrides)
    for warning in (*job.config.warnings, *start_warnings(job)):
        setup.listener.warned(warning)
    return setup.new_trainer(job)
