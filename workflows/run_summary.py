"""Sums up a run, a model file or an evaluation: its scores, its time and its config."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import yaml

from trainnet.backends.interface import Backend
from trainnet.backends.shortage import batch_advice
from trainnet.common.errors import DataError, Diagnostic, InputError, warning
from trainnet.common.home import digest
from trainnet.common.listener import Listener
from trainnet.data.samples import Samples
from trainnet.models.model_file import Model, load_model
from trainnet.models.scoring.identity import identity_of
from trainnet.models.scoring.scores import Scores
from trainnet.models.test import own_data, samples_of_split, samples_to_score, scorer_for
from trainnet.netcfg.config import Config
from trainnet.netcfg.draft import read_draft
from trainnet.training.checkpoint import Row
from trainnet.training.metrics_log import kept_row, read_metrics
from trainnet.training.run_folder import CONFIG_FILE
from trainnet.workflows.evaluation_file import Evaluation, load_evaluation

SPLITS = ("folds", "validation", "test")  # in the order in which they are trusted to choose


@dataclass(frozen=True)
class RunSummary:
    run: str
    config: dict[str, Any]  # resolved
    member_configs: list[dict[str, Any]]  # of an ensemble's model
    scores: dict[str, Scores]  # by split
    identities: dict[str, str]  # of each split's samples
    parameters: int
    epochs: int | None
    train_seconds: float | None


def summary_of(
    run: Path, data: Path | None, backend: Callable[[], Backend], listener: Listener
) -> RunSummary:
    """Score a run's model on its validation and test splits, or else on the file `data`."""
    if evaluation := load_evaluation(run, data):
        return _of_evaluation(run, evaluation)
    model = load_model(run).for_scoring
    history = read_metrics(run) if run.is_dir() else []
    scores = {}
    identities = {}
    try:
        for split, config, samples in _held_out(model, data, _Naming(run, listener)):
            with batch_advice(None):
                scores[split] = scorer_for(model, backend(), config, samples).score()
            identities[split] = identity_of(model, samples)
    except DataError as error:
        if data:
            error.diagnostics = [
                replace(d, message=f"{run}: {d.message}") for d in error.diagnostics
            ]
            raise
        message = f"{run} is not scored again: {error.diagnostics[0].message}"
        listener.warned(warning("", message, "only the validation scores of its log are shown"))
        scores, identities = _as_logged(model, history)
    return RunSummary(
        run=str(run),
        config=_config_of(run, model),
        member_configs=[yaml.safe_load(member.config.to_yaml()) for member in model.members],
        scores=scores,
        identities=identities,
        parameters=model.parameter_count,
        epochs=int(history[-1]["epoch"]) if history else None,
        train_seconds=history[-1]["seconds"] if history else None,
    )


def _config_of(run: Path, model: Model) -> dict[str, Any]:
    """Return a run's resolved config. An ensemble's model has the seed of one of its members."""
    config: dict[str, Any] = yaml.safe_load(model.config.to_yaml())
    if model.members and run.is_dir():
        with suppress(InputError):
            if train := read_draft(run / CONFIG_FILE).train:
                config["train"] |= {"seed": train.seed, "members": train.members}
    return config


def _of_evaluation(run: Path, evaluation: Evaluation) -> RunSummary:
    return RunSummary(
        run=str(run),
        config=yaml.safe_load(evaluation.config),
        member_configs=list(map(yaml.safe_load, evaluation.member_configs)),
        scores={"folds": evaluation.mean},
        identities={"folds": evaluation.identity},
        parameters=evaluation.parameters,
        epochs=max(fold.epochs for fold in evaluation.folds),
        train_seconds=sum(fold.train_seconds for fold in evaluation.folds),
    )


def _held_out(
    model: Model, data: Path | None, listener: Listener
) -> Iterator[tuple[str, Config, Samples]]:
    if data:
        yield "test", *samples_to_score(model, data, listener)
        return
    dataset = own_data(model, listener)
    for split in ("validation", "test"):
        if dataset.sizes[split]:
            yield split, *samples_of_split(model, dataset, split)


def _as_logged(model: Model, history: list[Row]) -> tuple[dict[str, Scores], dict[str, str]]:
    """Return the kept epoch's validation scores, and an identity that holds without the data."""
    row = kept_row(model.config, history)
    if not row or not model.config.data:
        return {}, {}
    scores = {
        name.removeprefix("validation_"): value
        for name, value in row.items()
        if name.startswith("validation_")
    }
    identity = digest(repr((model.fingerprint, model.config.data.split)))
    return {"validation": scores}, {"validation": identity}


class _Naming(Listener):
    """Says of each warning which run it is about."""

    def __init__(self, run: Path, listener: Listener) -> None:
        self._run = run
        self._listener = listener

    def fetching(self, place: str) -> None:
        self._listener.fetching(place)

    def warned(self, warning: Diagnostic) -> None:
        self._listener.warned(replace(warning, message=f"{self._run}: {warning.message}"))
