"""Continues a run from its checkpoint. `trainnet resume` starts here."""

import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from trainnet.backends.shortage import batch_advice
from trainnet.common.arithmetic import ceil_div
from trainnet.common.errors import DataError, InputError, ModelFileError, Source, warning
from trainnet.common.listener import Listener
from trainnet.common.wording import counted, listing
from trainnet.data.dataset import Dataset
from trainnet.data.readers.fetching import fetch_missing
from trainnet.models.model_file import MODEL_FILE, frame_in
from trainnet.netcfg.draft import Draft, parse_draft, read_draft
from trainnet.netcfg.parsing.document import read_source
from trainnet.netcfg.parsing.overrides import Override
from trainnet.netcfg.sections.data import FileSpec
from trainnet.training import run_folder
from trainnet.training.checkpoint import CHECKPOINT_FILE, Checkpoint
from trainnet.training.ensembles.checkpoint import EnsembleCheckpoint, load_any_checkpoint
from trainnet.training.ensembles.trainer import EnsembleTrainer
from trainnet.training.job import Job, open_data, planned, runnable_job
from trainnet.training.loop import Trainer
from trainnet.training.result import Result
from trainnet.training.run_folder import CONFIG_FILE
from trainnet.training.train import RunSetup
from trainnet.training.variants import data_key, require_not_swept

# Any other key would change what the saved tensors or step numbers mean.
_CHANGEABLE = (
    "train.epochs",
    "train.max_steps",
    "train.patience",
    "train.checkpoint_seconds",
    "train.precision",
    "solver.learning_rate",
    "solver.clip_norm",
    "data.path",
    "data.test_path",
)


def resume(
    run: Path, overrides: Sequence[Override], setup: RunSetup, data: Path | None = None
) -> Result:
    """Train a run on to its end. `data` says where its data has moved to."""
    folder = run_folder.folder_of(run)
    if run_folder.event_files(folder):
        setup = replace(setup, tensorboard=True)
    with run_folder.held(folder), batch_advice(None):
        result, refit = setup.run(_trainer(folder, overrides, data, setup), folder)
        if refit:
            refit.run(setup.open_backend(), setup.listener, setup.leader)
    return result


def _trainer(
    folder: Path, overrides: Sequence[Override], data: Path | None, setup: RunSetup
) -> Trainer | EnsembleTrainer:
    checkpoint = _checkpoint_in(folder)
    draft = _draft(folder, checkpoint, overrides, data, setup.listener)
    if isinstance(checkpoint, EnsembleCheckpoint):
        return _of_ensemble(folder, draft, checkpoint, overrides, data, setup)
    if not checkpoint:  # it was killed before its first save
        return setup.new_trainer(runnable_job(draft, setup.listener.fetching))
    job = _job(folder, draft, checkpoint, {}, setup.listener)
    backend = setup.prepare(job)
    return Trainer(job, backend, setup.listener, checkpoint=checkpoint, leader=setup.leader)


def _draft(
    folder: Path,
    checkpoint: Checkpoint | EnsembleCheckpoint | None,
    overrides: Sequence[Override],
    data: Path | None,
    listener: Listener,
) -> Draft:
    """Return the run's config, with the changes that the caller asks for."""
    name = str(folder / CONFIG_FILE)
    if isinstance(checkpoint, EnsembleCheckpoint):
        source = Source(name, checkpoint.config)
    elif checkpoint:
        source = replace(checkpoint.model.config.draft.source, name=name)
    else:
        source = read_source(folder / CONFIG_FILE)
    if checkpoint:
        _warn_of_edits(folder, source, listener)
    draft = _changed(folder, source, overrides, data)
    _require_files(draft)
    return draft


def _changed(
    folder: Path, source: Source, overrides: Sequence[Override], data: Path | None
) -> Draft:
    saved = parse_draft(source)
    draft = parse_draft(source, _changes(saved, overrides, data or frame_in(folder, saved)))
    draft.diagnostics.require_no_errors()
    return draft


def _job(
    folder: Path,
    draft: Draft,
    checkpoint: Checkpoint | None,
    datasets: dict[str, Dataset],
    listener: Listener,
) -> Job:
    """Return the job of one network. `datasets` keeps the data that is open already."""
    key = data_key(draft)
    if key not in datasets:
        fetch_missing(draft, listener.fetching)
        if checkpoint and draft.data:
            trained = replace(draft, data=draft.data.as_trained())
            datasets[key] = open_data(trained, checkpoint.model.columns)
            _require_same_data(folder, datasets[key], checkpoint, listener)
        else:
            datasets[key] = open_data(draft, None)
    job = planned(replace(draft, data=datasets[key].spec), datasets[key])
    if checkpoint:
        _require_room(job, checkpoint.progress.step)
    return job


def _of_ensemble(
    folder: Path,
    draft: Draft,
    checkpoint: EnsembleCheckpoint,
    overrides: Sequence[Override],
    data: Path | None,
    setup: RunSetup,
) -> EnsembleTrainer:
    require_not_swept(draft, overrides)
    datasets: dict[str, Dataset] = {}
    jobs = []
    # Members that have begun come first, as they know what the data was.
    for number, saved in sorted(enumerate(checkpoint.members), key=lambda item: not item[1]):
        source = Source(checkpoint.begun[0].model.origin, checkpoint.member_configs[number])
        own = _changed(folder, source, overrides, data)
        jobs.append(replace(_job(folder, own, saved, datasets, setup.listener), member=number))
    jobs.sort(key=lambda job: job.member)
    backend = setup.prepare(jobs[0], len(jobs))
    return EnsembleTrainer(draft, jobs, backend, setup.listener, checkpoint, setup.leader)


def _checkpoint_in(folder: Path) -> Checkpoint | EnsembleCheckpoint | None:
    path = folder / CHECKPOINT_FILE
    if path.exists():
        try:
            return load_any_checkpoint(path)
        except ModelFileError as error:
            (finding,) = error.diagnostics
            error.diagnostics = [replace(finding, help=f"{finding.help}; {_afresh(folder)}")]
            raise
    if (folder / MODEL_FILE).exists():
        message = f"{folder} has a model, but no {CHECKPOINT_FILE}"
        raise ModelFileError(message, help=f"put it back, {_afresh(folder)}", file=folder)
    if not _is_resolved(folder / CONFIG_FILE):
        advice = "give a folder that training made, such as one under `runs`"
        raise InputError(f"{folder} holds no run", help=advice, file=folder)
    return None


def _is_resolved(config: Path) -> bool:
    """Tell a run's `config.yaml` from a user's own, which must not be rewritten."""
    train = read_draft(config).train if config.is_file() else None
    return train is not None and all(map(train.given, train.model_dump(exclude_none=True)))


def _afresh(folder: Path) -> str:
    return f"or start a new run with `trainnet train {folder / CONFIG_FILE} --weights {folder}`"


def _warn_of_edits(folder: Path, saved: Source, listener: Listener) -> None:
    path = folder / CONFIG_FILE
    if path.is_file() and path.read_bytes().split() != saved.text.encode().split():
        message = f"{path} differs from the checkpoint's config, which is the one that counts"
        listener.warned(warning("", message, "change a key with `--epochs` or `--set`"))


def _changes(saved: Draft, overrides: Sequence[Override], data: Path | None) -> list[Override]:
    for override in overrides:
        if override.key not in _CHANGEABLE:
            raise InputError(
                f"`{override.key}` cannot change within a run",
                help=f"these can: {listing(_CHANGEABLE)}. For others, start a new run "
                "with `trainnet train CONFIG --weights RUN`",
                key=override.key,
            )
    implied = _moved_to(saved, data) if data else []
    if any(override.key == "train.epochs" for override in overrides):
        implied.append(Override("train.max_steps", "null"))  # the epochs are the new total
    return [*implied, *overrides]


def _moved_to(saved: Draft, data: Path) -> list[Override]:
    spec = saved.data
    if not isinstance(spec, FileSpec):
        message = "`--data` finds a file that has moved, and this run's data is built in"
        raise InputError(message, help="leave it out")
    paths = {"data.path": data}
    if spec.test_path and not Path(spec.test_path).exists():  # it has most likely moved along
        paths["data.test_path"] = data.parent / os.path.relpath(
            spec.test_path, Path(spec.path).parent
        )
    return [Override.of_path(key, path) for key, path in paths.items()]


def _require_files(draft: Draft) -> None:
    for key, option in (("path", "--data PATH"), ("test_path", "--set data.test_path=PATH")):
        if (path := getattr(draft.data, key, None)) and not Path(path).exists():
            raise DataError(
                f"the run's data is missing: there is no file or folder {path}",
                help=f"if it has moved, say where to with `{option}`",
                key=f"data.{key}",
                file=path,
            )


def _require_same_data(
    folder: Path, dataset: Dataset, checkpoint: Checkpoint, listener: Listener
) -> None:
    changes = dataset.changes_since(checkpoint.model.fingerprint)
    if "path" in changes:  # its splits would be drawn anew, and trained samples land in the test
        advice = f"give the data as it was with `--data PATH`, {_afresh(folder)}"
        raise DataError(changes["path"], help=advice, key="data.path", file=dataset.main.origin)
    if "test_path" in changes:
        listener.warned(warning("data.test_path", changes["test_path"]))


def _require_room(job: Job, done: int) -> None:
    run_length = job.run_length
    if run_length.steps < done:
        begun = ceil_div(done, run_length.steps_per_epoch)
        raise InputError(
            f"the run has trained {counted(done, 'step')}, in {counted(begun, 'epoch')}, so it "
            f"cannot end after {counted(run_length.steps, 'step')}",
            help=f"`--epochs` is the new total, not a number to add: give {begun} or more",
            key="train.epochs",
        )
