"""Scores a saved model: on its config's test split, or on every sample of a file."""

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from trainnet.backends.cache import home
from trainnet.backends.interface import Backend
from trainnet.backends.native import host
from trainnet.data.dataset import Dataset, open_dataset
from trainnet.data.recording import Recording
from trainnet.data.samples import Samples, samples_of
from trainnet.netcfg.config import Config
from trainnet.netcfg.draft import read_draft
from trainnet.netcfg.errors import DataError, InputError, ModelFileError
from trainnet.netcfg.fields import warning
from trainnet.training.applying import new_data
from trainnet.training.engine import Engine
from trainnet.training.job import fetch_missing
from trainnet.training.loop import Listener
from trainnet.training.model import MODEL_FILE, Model, load_model
from trainnet.training.predicting import fitted_config
from trainnet.training.run_folder import RUNS, known_models
from trainnet.training.scores import Scorer, Scores

if TYPE_CHECKING:
    import pandas as pd


def samples_to_score(
    model: Model, data: "Path | pd.DataFrame | Recording | None", listener: Listener
) -> tuple[Config, Samples]:
    """Every sample of `data`, or else the config's test split; and the config that fits them."""
    ids = None
    if data is None:
        dataset = own_data(model, host.free_memory(), listener)
        recording, ids = (
            (dataset.test, None) if dataset.test else (dataset.main, dataset.split.test)
        )
        if not dataset.sizes["test"]:
            raise InputError(
                "this model's config has no test split",
                help="give the samples to score with `--data FILE`",
            )
    else:
        recording = data if isinstance(data, Recording) else new_data(model).read(data, True)
        for note in recording.warnings:
            listener.warned(note)
    config = fitted_config(model.config, recording)
    samples = samples_of(recording, config, model.scalers)
    return config, samples if ids is None else replace(samples, ids=ids)


def scorer_for(
    model: Model, backend: Backend, config: Config, samples: Samples, batch: int | None = None
) -> Scorer:
    engine = Engine(backend, model.scalers.inputs)
    batch = min(batch, len(samples)) if batch else model.batch
    scorer = Scorer(engine, config, model.scalers, samples, batch)
    engine.load(scorer.forward.plan.parameters, model.state)
    return scorer


def score_model(
    model: Model,
    backend: Backend,
    data: "Path | pd.DataFrame | Recording | None",
    batch: int | None,
    listener: Listener,
) -> Scores:
    return scorer_for(model, backend, *samples_to_score(model, data, listener), batch).score()


def own_data(model: Model, memory: int, listener: Listener) -> Dataset:
    assert model.config.data
    fetch_missing(model.config, listener.fetching)
    try:
        dataset = open_dataset(model.config.data, model.config.loss, memory, home(), model.columns)
    except DataError as error:
        advice = "the model's config names this data; score another file with `--data FILE`"
        error.diagnostics = [replace(item, help=advice) for item in error.diagnostics]
        raise
    changes = dataset.changes_since(model.fingerprint)
    if dataset.test and "test_path" in changes:
        listener.warned(warning("data.test_path", changes["test_path"]))
    elif not dataset.test and changes:
        advice = "its test split is drawn anew, and may hold samples that the model trained on"
        listener.warned(warning("data.path", changes["path"], advice))
    return dataset


def newest_run(config_path: Path) -> Path:
    """The latest model, in `runs` or beside it, trained from this file or from a copy of it."""
    draft = read_draft(config_path)
    draft.report.require_no_errors()
    if (config_path.parent / MODEL_FILE).is_file() and config_path.name == "config.yaml":
        return config_path.parent
    for file in known_models():
        try:
            model = load_model(file)
        except InputError:
            continue
        origin = Path(model.origin)
        if origin == config_path.resolve() or (
            model.config.name == draft.name
            and (not origin.is_file() or origin.read_bytes() == config_path.read_bytes())
        ):
            return file.parent
    raise ModelFileError(
        f"there is no run of `{draft.name}` under {RUNS.resolve()}",
        help="train it first, or give a run folder or model file with `--file`",
    )
