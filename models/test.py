"""Scores a saved model: on its config's test split, or on every sample of a file."""

from dataclasses import replace

from trainnet.backends.interface import Backend
from trainnet.common import machine
from trainnet.common.errors import DataError, InputError, warning
from trainnet.common.home import home
from trainnet.common.listener import Listener
from trainnet.data.dataset import Dataset, open_dataset
from trainnet.data.raw_data import RawData
from trainnet.data.readers.fetching import fetch_missing
from trainnet.data.samples import Samples, samples_of
from trainnet.data.targets import fitted_to_loss, without_targets
from trainnet.models import array_inputs
from trainnet.models.array_inputs import Scorable
from trainnet.models.engine import Engine
from trainnet.models.ensemble_forward import EnsembleForward
from trainnet.models.forward import Forward
from trainnet.models.model_file import Model
from trainnet.models.predictions import fitted_config
from trainnet.models.scoring.classes import never_found
from trainnet.models.scoring.scores import Scorer, Scores
from trainnet.netcfg.config import Config


def samples_to_score(model: Model, data: Scorable, listener: Listener) -> tuple[Config, Samples]:
    """Return a config that fits the samples of `data`, and all of those samples."""
    if given := array_inputs.of_series_file(model, data):
        data = array_inputs.to_score(model, given, str(data))
    raw_data = data if isinstance(data, RawData) else model.new_data.read(data, needs_targets=True)
    for note in raw_data.warnings:
        listener.warned(note)
    if model.config.reconstructs:
        raw_data = without_targets(raw_data)
    return _fitted(model, fitted_to_loss(raw_data, model.config.loss))


def samples_of_split(model: Model, dataset: Dataset, split: str) -> tuple[Config, Samples]:
    """Return a config that fits the model's own data, and the samples of one of its splits."""
    if split == "test" and dataset.test:
        return _fitted(model, dataset.test)
    config, samples = _fitted(model, dataset.main)
    return config, replace(samples, ids=getattr(dataset.split, split))


def _fitted(model: Model, raw_data: RawData) -> tuple[Config, Samples]:
    config = fitted_config(model.config, raw_data)
    return config, samples_of(raw_data, config, model.scalers)


def scorer_for(
    model: Model, backend: Backend, config: Config, samples: Samples, batch: int | None = None
) -> Scorer:
    batch = min(batch, len(samples)) if batch else model.batch
    if model.members:
        mean = EnsembleForward(model, backend, config, samples.raw_data, batch)
        return Scorer(mean, model.scalers, samples)
    engine = Engine(backend, model.scalers.inputs)
    forward = Forward(engine, config, samples.raw_data, batch)
    engine.load(forward.plan.parameters, model.state)
    return Scorer(forward, model.scalers, samples)


def score_model(
    model: Model,
    backend: Backend,
    data: "Scorable | None",
    batch: int | None,
    listener: Listener,
) -> Scores:
    """Score a model on every sample of `data`, or without it on the config's test split."""
    if data is None:
        dataset = own_data(model, listener)
        if not dataset.sizes["test"]:
            advice = "give the samples to score with `--data FILE`"
            raise InputError("this model's config has no test split", help=advice)
        config, samples = samples_of_split(model, dataset, "test")
    else:
        config, samples = samples_to_score(model, data, listener)
    scores = scorer_for(model, backend, config, samples, batch).score()
    where = "the test split" if data is None else "these samples"
    for finding in never_found(model.config, scores, where):
        listener.warned(finding)
    return scores


def own_data(model: Model, listener: Listener) -> Dataset:
    """Open the data that a model's config names, and warn if it has changed since training."""
    assert model.config.data
    fetch_missing(model.config, listener.fetching)
    try:
        spec = model.config.data.as_trained()
        dataset = open_dataset(
            spec, model.config.loss, machine.free_memory(), home(), model.columns
        )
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
