"""Scores a config by cross-validation. `trainnet evaluate` starts here."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from math import ceil
from pathlib import Path
from typing import TYPE_CHECKING, Any

from trainnet.backends.interface import Backend
from trainnet.common import machine
from trainnet.common.errors import ConfigError, DataError, Source, warning
from trainnet.common.home import digest, home
from trainnet.common.listener import Listener
from trainnet.data import folds, splits
from trainnet.data.dataset import Dataset, read_unsplit
from trainnet.data.samples import split_samples
from trainnet.models.scoring.classes import never_found
from trainnet.models.scoring.identity import identity_of
from trainnet.models.test import scorer_for
from trainnet.netcfg.draft import Draft, parse_draft
from trainnet.netcfg.parsing.overrides import Override
from trainnet.training import run_folder
from trainnet.training.ensembles.joining import joined
from trainnet.training.ensembles.members import member_jobs
from trainnet.training.ensembles.recorder import mean_rows
from trainnet.training.job import Job, planned, redrafted, runnable_job
from trainnet.training.many.tasks import Outcome, Task
from trainnet.training.many.train_many import train_many
from trainnet.training.start_warnings import start_warnings
from trainnet.training.train import RunSetup
from trainnet.training.variants import require_not_swept
from trainnet.workflows.evaluation_file import Evaluation, Fold
from trainnet.workflows.report.review import fold_trace

if TYPE_CHECKING:
    import pandas as pd

_KEPT_EPOCHS = 500  # of a fold's metrics, evenly spaced


@dataclass(frozen=True)
class Evaluated:
    folder: Path
    evaluation: Evaluation

    def to_json(self) -> dict[str, Any]:
        evaluation = self.evaluation
        return {
            "run": str(self.folder),
            "folds": [fold.scores for fold in evaluation.folds],
            "mean": evaluation.mean,
            "deviation": evaluation.deviation,
            "splits": [
                {**fold.sizes, "origin": fold.origin, "best_epoch": fold.best_epoch}
                for fold in evaluation.folds
            ],
        }


def evaluate(
    config: Source,
    overrides: Sequence[Override],
    setup: RunSetup,
    count: int,
    *,
    out: Path | None = None,
    frame: "pd.DataFrame | None" = None,
) -> Evaluated:
    """Train and score `count` folds, and keep the result in `out` or else under `runs`."""
    with _new_folder(config, overrides, out, frame) as (folder, draft):
        job = runnable_job(draft, setup.listener.fetching)
        if job.config.train.members > 1:
            require_not_swept(draft, overrides)
        evaluation = _evaluation(job, setup, count)
        evaluation.save(folder)
    return Evaluated(folder, evaluation)


@contextmanager
def _new_folder(
    config: Source, overrides: Sequence[Override], out: Path | None, frame: "pd.DataFrame | None"
) -> Iterator[tuple[Path, Draft]]:
    """Yield a locked folder, which goes again if it stays empty, and a draft of the config."""
    if frame is not None:
        from trainnet.training.saved_frame import folder_with_frame

        with folder_with_frame(frame, config, overrides, out) as made:
            yield made
        return
    draft = parse_draft(config, overrides)
    if out:
        run_folder.require_free(out)
    with run_folder.created(f"{draft.name}-folds", out) as folder:
        try:
            yield folder, draft
        finally:
            run_folder.discard_if_empty(folder)


def _evaluation(job: Job, setup: RunSetup, count: int) -> Evaluation:
    listener = setup.listener
    job.require_data()
    for finding in (*job.config.warnings, *start_warnings(job, has_folds=True)):
        listener.warned(finding)
    method, by_member = _fold_jobs(job, count, listener)
    by_fold = list(zip(*by_member, strict=True))
    members = len(by_member)
    tasks = [
        Task(own, f"fold {fold}" + (f", member {at}" if members > 1 else ""))
        for fold, jobs in enumerate(by_fold, 1)
        for at, own in enumerate(jobs)
    ]
    backend = setup.prepare(replace(job, dataset=by_fold[-1][0].dataset), len(tasks))
    ended = list(zip(tasks, train_many(tasks, backend, listener, setup.leader), strict=True))
    scored = [
        _scored(_survivors(ended[start : start + members], listener), backend)
        for start in range(0, len(ended), members)
    ]
    evaluation = Evaluation(
        name=job.config.name,
        config=job.config.to_yaml(),
        member_configs=[own.config.to_yaml() for own in by_fold[-1]] if members > 1 else [],
        method=method,
        parameters=sum(own.config.parameter_count for own in by_fold[-1]),
        identity=digest(*(identity for _, identity in scored)),
        folds=[fold for fold, _ in scored],
    )
    for finding in never_found(job.config, evaluation.pooled, "all the folds"):
        listener.warned(finding)
    return evaluation


def _fold_jobs(job: Job, count: int, listener: Listener) -> tuple[str, list[list[Job]]]:
    """Return how the folds are made, and each member's job for each fold."""
    cut: dict[int, list[Dataset]] = {}  # by the identity of the members' own data
    method = ""
    jobs = []
    for member in member_jobs(job):
        draft = member.config.draft
        key = id(member.dataset)
        if key not in cut:
            spec = member.require_data().spec
            data = read_unsplit(spec, draft.loss, machine.free_memory(), home())
            try:
                cut[key] = folds.fold_datasets(data, count)
            except DataError as error:
                raise ConfigError.of(list(map(draft.located, error.diagnostics))) from error
            if not method:
                method = folds.method_of(data)
                findings = (item for dataset in cut[key] for item in dataset.warnings)
                for finding in (*folds.rare_classes(data, count), *findings):
                    listener.warned(finding)
        own = (planned(redrafted(member.config), dataset) for dataset in cut[key])
        jobs.append([replace(fold, member=member.member) for fold in own])
    return method, jobs


def _survivors(ended: list[tuple[Task, Outcome]], listener: Listener) -> list[tuple[Task, Outcome]]:
    """Leave out a fold's members that diverged, or raise the first one's error if all did."""
    survivors = [(task, outcome) for task, outcome in ended if not outcome.error]
    for task, outcome in ended:
        if error := outcome.error:
            first = error.diagnostics[0]
            if survivors:
                listener.warned(warning("", f"{task.name} is left out: {first.message}"))
                continue
            error.diagnostics = [replace(first, message=f"{task.name}: {first.message}")]
            raise error
    return survivors


def _scored(members: list[tuple[Task, Outcome]], backend: Backend) -> tuple[Fold, str]:
    """Score a fold's model on the part that it held out. Return that part's identity too."""
    trained = [(task.job, outcome.model) for task, outcome in members if outcome.model]
    job, model = trained[0]
    if len(trained) > 1:
        ensemble = joined(trained, backend)
        job = ensemble.job
        model = ensemble.model
    dataset = job.require_data()
    samples = split_samples(dataset, model.config, model.scalers)["test"]
    scorer = scorer_for(model, backend, model.config, samples)
    results = [outcome.result for _, outcome in members if outcome.result]
    seconds = sum(result.train_seconds for result in results)
    histories = [found.checkpoint.progress.history for _, found in members if found.checkpoint]
    history = mean_rows(histories, seconds)
    fold = Fold(
        scores=scorer.score(),
        sizes=dataset.sizes,
        origin=_origin(dataset),
        epochs=max(result.epochs for result in results),
        best_epoch=max(result.best_epoch for result in results),
        train_seconds=seconds,
        history=history[:: ceil(len(history) / _KEPT_EPOCHS) or 1],
        trace=None if model.config.loss.for_classes else fold_trace(scorer),
    )
    return fold, identity_of(model, samples)


def _origin(dataset: Dataset) -> str | None:
    """Return the last time that a fold's first forecast sees, or else its row, from 1."""
    main = dataset.main
    if not (main.windows and main.timeline and splits.is_by_time(main)):
        return None
    rows = dataset.split.test + main.windows.window - 1
    times = main.timeline.times
    series = main.timeline.series
    if times is not None:
        return times[rows[[times.instants[rows].argmin()]]].written()[0]
    start = 0 if series is None else series.searchsorted(series[rows[0]])
    return f"row {rows[0] - start - main.timeline.padding + 1:,}"
