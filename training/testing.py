"""Scores a saved model: on its config's test split, or on every sample of a file."""

from dataclasses import replace
from math import prod
from pathlib import Path

from trainnet.backends.cache import home
from trainnet.backends.interface import Backend
from trainnet.backends.native import host
from trainnet.data.dataset import Dataset, describe, open_dataset, read_file
from trainnet.data.recording import Recording
from trainnet.data.samples import samples_of
from trainnet.data.sequences import is_sequence_file
from trainnet.netcfg.checking import Report
from trainnet.netcfg.config import Config, resolve
from trainnet.netcfg.draft import read_draft
from trainnet.netcfg.errors import ConfigError, DataError, InputError, ModelFileError
from trainnet.netcfg.fields import warning
from trainnet.netcfg.layers.base import leaves
from trainnet.netcfg.sections import InputSpec
from trainnet.training.engine import Engine
from trainnet.training.job import fetch_missing
from trainnet.training.loop import Listener
from trainnet.training.model import MODEL_FILE, Model, load_model
from trainnet.training.run_folder import RUNS, known_models
from trainnet.training.scores import Scorer, Scores


def score_model(
    model: Model, backend: Backend, data: Path | None, batch: int | None, listener: Listener
) -> Scores:
    ids, memory = None, host.free_memory()
    if data:
        max_length = getattr(model.config.data, "max_length", None)
        whole, own_test = read_file(data, is_sequence_file(data), max_length, memory)
        recording = own_test or whole
    else:
        dataset = _own_data(model, memory, listener)
        recording, ids = (
            (dataset.test, None) if dataset.test else (dataset.main, dataset.split.test)
        )
        if not dataset.sizes["test"]:
            raise InputError(
                "this model's config has no test split",
                help="give the samples to score with `--data FILE`",
            )
    for note in recording.warnings:
        listener.warned(note)
    config = _fitted(model.config, recording)
    samples = samples_of(recording, config, model.scalers)
    samples = samples if ids is None else replace(samples, ids=ids)
    engine = Engine(backend, model.scalers.inputs)
    batch = min(batch or config.train.batch_size, len(samples))
    scorer = Scorer(engine, config, model.scalers, samples, batch)
    engine.load(scorer.plan.parameters, model.state)
    return scorer.score()


def _own_data(model: Model, memory: int, listener: Listener) -> Dataset:
    assert model.config.data
    fetch_missing(model.config, listener.fetching)
    try:
        dataset = open_dataset(model.config.data, model.config.loss, memory, home())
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


def _fitted(config: Config, recording: Recording) -> Config:
    """The model's config for these samples, which may be sequences of other lengths."""
    assert config.facts
    shape, given = config.input, recording.sample_shape
    if config.facts.classes is None and recording.targets.dtype.kind in "US":
        raise DataError(
            f"the model predicts numbers, but the targets of {recording.origin} are words"
        )
    if shape.is_sequence and prod(given[1:]) == shape.step_size:
        axes = (given[0], *shape.dims)
    elif _squeezed(given) in (_squeezed(config.facts.input_shape), _squeezed(shape.axes)) or (
        given == (shape.size,)
    ):
        axes = shape.axes
    else:
        raise DataError(
            f"the samples of {recording.origin} are {list(given)}, but the model takes {shape}",
            help="channels come first, and the first axis of `x` counts the samples",
            file=recording.origin,
        )
    wanted = InputSpec(shape=axes, sequence=shape.is_sequence)
    facts = describe(recording, None, config.facts.classes)
    try:
        fitted = resolve(replace(config.draft, input=wanted, report=Report()), facts)
    except ConfigError as error:
        reason = next(item for item in error.diagnostics if item.severity == "error").message
    else:
        pairs = zip(leaves(config.layers), leaves(fitted.layers), strict=True)
        if all(ours.parameter_shapes == theirs.parameter_shapes for ours, theirs in pairs):
            return fitted
        reason = f"it needs sequences of exactly {shape.steps} steps, and these have {axes[0]}"
    raise DataError(f"the model does not fit {recording.origin}: {reason}", file=recording.origin)


def _squeezed(shape: tuple[int, ...]) -> tuple[int, ...]:
    return tuple(size for size in shape if size != 1)


def newest_run(config_path: Path) -> Path:
    """The latest model, in `runs` or beside it, trained from this file or from a copy of it."""
    draft = read_draft(config_path)
    if draft.report.errors:
        raise ConfigError.of(draft.report.in_file_order())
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
