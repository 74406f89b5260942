"""Trains a finished run again on every row, for as long as validation chose (`train.refit`)."""

import gc
import shutil
from dataclasses import dataclass, replace
from math import ceil
from pathlib import Path
from typing import TYPE_CHECKING

from trainnet.backends.interface import Backend
from trainnet.common.errors import DivergedError
from trainnet.common.writing import write_atomically
from trainnet.data.dataset import Dataset
from trainnet.models.model_file import MODEL_FILE, load_model, wants_refit
from trainnet.netcfg.config import Config
from trainnet.training import run_folder
from trainnet.training.checkpoint import CHECKPOINT_FILE, Checkpoint
from trainnet.training.ensembles.checkpoint import EnsembleCheckpoint, load_any_checkpoint
from trainnet.training.ensembles.trainer import EnsembleResult, EnsembleTrainer
from trainnet.training.job import Job, open_data, planned, redrafted
from trainnet.training.listener import TrainingListener
from trainnet.training.loop import Trainer
from trainnet.training.result import Result
from trainnet.training.variants import data_key

if TYPE_CHECKING:
    from trainnet.training.ranks.roles import Leader

REFIT_FOLDER = ".refit"  # in the run; it is a run itself


@dataclass(frozen=True)
class _Network:
    config: Config
    member: int
    epochs: float  # up to its best one, which `max_steps` may have cut short


@dataclass(frozen=True)
class Refit:
    """What the second training needs of the first, whose memory can then be given back."""

    folder: Path
    networks: list[_Network]

    @classmethod
    def after(cls, trainer: Trainer | EnsembleTrainer, result: Result) -> "Refit | None":
        """Return the refit of a finished run, unless it wants none or has seen every row."""
        if not wants_refit(trainer.config):
            return None
        best: list[int | None] = [result.best_epoch]
        if isinstance(result, EnsembleResult):
            best = [member["kept"] and member["best_epoch"] for member in result.members]
        networks = [
            _Network(job.config, job.member, min(epoch, _epochs_in(job)))
            for job, epoch in zip(trainer.jobs, best, strict=True)
            if epoch  # else it diverged, or was not kept
        ]
        return cls(Path(result.run), networks)

    def run(self, backend: Backend, listener: TrainingListener, leader: "Leader | None") -> None:
        """Train from the start or from the last save, and add the model to the run's file."""
        gc.collect()  # the first trainer's parts refer to each other
        folder = self.folder / REFIT_FOLDER
        datasets: dict[str, Dataset] = {}
        jobs = [_on_every_row(network, datasets) for network in self.networks]
        saved = _checkpoint_of(jobs, folder)
        if not saved:
            shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir(exist_ok=True)
        listener.refitting(self.folder, jobs[0], backend)
        try:
            with run_folder.held(folder):
                _trainer(jobs, backend, listener, saved, leader).run_in(folder)
        except DivergedError as error:
            message = f"on every row, {error.diagnostics[0].message}"
            advice = f"the scored model is kept in {self.folder}; lower the learning rate"
            raise DivergedError(message, help=advice) from error
        scored = load_model(self.folder).for_scoring
        model = load_model(folder)
        scalers = replace(model.scalers, band=scored.scalers.band)  # no rows are left to fit it to
        model = replace(model, origin=scored.origin, scalers=scalers, scored=scored)
        write_atomically(self.folder / MODEL_FILE, model.to_bytes())


def _trainer(
    jobs: list[Job],
    backend: Backend,
    listener: TrainingListener,
    saved: Checkpoint | EnsembleCheckpoint | None,
    leader: "Leader | None",
) -> Trainer | EnsembleTrainer:
    if len(jobs) == 1:
        assert not isinstance(saved, EnsembleCheckpoint)
        return Trainer(jobs[0], backend, listener, saved, leader)
    assert not isinstance(saved, Checkpoint)
    return EnsembleTrainer(jobs[0].config.draft, jobs, backend, listener, saved, leader)


def _epochs_in(job: Job) -> float:
    return job.run_length.steps / job.run_length.steps_per_epoch


def _on_every_row(network: _Network, datasets: dict[str, Dataset]) -> Job:
    """Make a network's second job. `datasets` keeps the data that is open already."""
    config = network.config
    assert config.data
    split = config.data.split.model_copy(update={"train": None, "validation": 0, "test": 0})
    limits = {"epochs": ceil(network.epochs), "max_steps": None, "patience": None, "refit": False}
    train = config.train.model_copy(update=limits | {"monitor": "loss"})
    draft = replace(redrafted(config), data=config.data.model_copy(update={"split": split}))
    draft = replace(draft, train=train, sweep=())
    key = data_key(draft)
    if key not in datasets:
        datasets[key] = open_data(draft)
    job = planned(draft, datasets[key])
    if network.epochs % 1:
        steps = ceil(network.epochs * job.run_length.steps_per_epoch)
        train = train.model_copy(update={"max_steps": steps})
    return replace(job, config=replace(job.config, train=train), member=network.member)


def _checkpoint_of(jobs: list[Job], folder: Path) -> Checkpoint | EnsembleCheckpoint | None:
    """Return the checkpoint in `folder` if it is that of these jobs. `resume` may change them."""
    if not (folder / CHECKPOINT_FILE).exists():
        return None
    saved = load_any_checkpoint(folder / CHECKPOINT_FILE)
    if isinstance(saved, Checkpoint):
        configs = [saved.model.config.to_yaml()]
    else:
        configs = saved.member_configs
    return saved if configs == [job.config.to_yaml() for job in jobs] else None
