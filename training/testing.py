"""Scores a saved model: on its config's test split, or on every sample of a file."""

from dataclasses import replace

from trainnet.backends.cache import home
from trainnet.backends.interface import Backend
from trainnet.backends.native import host
from trainnet.data.dataset import Dataset, open_dataset
from trainnet.data.recording import Recording
from trainnet.data.samples import Samples, samples_of
from trainnet.netcfg.config import Config
from trainnet.netcfg.errors import DataError, InputError
from trainnet.netcfg.fields import warning
from trainnet.training import array_inputs
from trainnet.training.array_inputs import Scorable
from trainnet.training.engine import Engine
from trainnet.training.job import fetch_missing
from trainnet.training.listener import Listener
from trainnet.training.model import Model
from trainnet.training.predicting import fitted_config
from trainnet.training.scores import Scorer, Scores


def samples_to_score(
    model: Model, data: "Scorable | None", listener: Listener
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
        if given := array_inputs.of_series_file(model, data):
            data = array_inputs.to_score(model, given, str(data))
        recording = data if isinstance(data, Recording) else model.new_data.read(data, True)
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
    data: "Scorable | None",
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
