"""Lets a sweep go on when trainnet would now read its table differently than at its start.

Trials compare only on the same inputs. So the table is read as the sweep's winner read it.
"""

from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from trainnet.common.errors import InputError, note
from trainnet.common.listener import Listener
from trainnet.models.model_file import load_model, runs_within
from trainnet.netcfg.draft import with_values
from trainnet.netcfg.parsing.diagnostics import Diagnostics
from trainnet.netcfg.sections.data import PATH_KEYS, ColumnsSpec
from trainnet.training import run_folder
from trainnet.training.job import Job, open_data, planned
from trainnet.workflows.sweep.folder import study_in
from trainnet.workflows.sweep.space import Space


def as_begun(job: Job, out: Path | None) -> Job:
    """Return the job of a stored sweep that differs from `job` only in its reading, or `job`."""
    columns = job.require_data().main.columns
    if not columns or any(swept.key.startswith("data.") for swept in job.config.draft.sweep):
        return job
    folders = [out] if out else sorted(run_folder.RUNS.glob("*sweep-*"))
    studies = {folder: study for folder in folders if (study := study_in(folder))}
    if not studies or Space(job, Listener()).study_name() in studies.values():
        return job
    for folder, study in studies.items():
        with suppress(InputError):  # that sweep is of other data
            earlier = _read_as_in(folder, job)
            if earlier and Space(earlier, Listener()).study_name() == study:
                return earlier
    return job


def _read_as_in(folder: Path, job: Job) -> Job | None:
    """Return the job with the columns of a sweep's winner, if that has the same `data` keys."""
    runs = runs_within(folder)
    if not runs:
        return None
    model = load_model(runs[0])
    data = job.config.data
    trained = model.config.data
    if not (isinstance(data, ColumnsSpec) and isinstance(trained, ColumnsSpec)):
        return None
    draft = job.config.draft
    has_features = getattr(with_values(draft, {}).data, "features", None) is not None
    if not has_features and set(data.features or ()) < set(trained.features or ()):
        data = data.model_copy(update={"features": trained.features})
    is_alike = data.model_dump(exclude={*PATH_KEYS}) == trained.model_dump(exclude={*PATH_KEYS})
    if not is_alike or model.columns in (None, job.require_data().main.columns):
        return None
    draft = replace(draft, data=data, diagnostics=Diagnostics())
    dataset = open_data(draft, model.columns)
    draft.diagnostics.add(note(f"the table's columns are read as when {folder} began"))
    return planned(draft, dataset)
