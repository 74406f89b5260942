"""Ranks runs by a score, beside their times and settings. `trainnet compare` starts here."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

from trainnet.backends.interface import Backend
from trainnet.common.errors import Diagnostic, InputError, warning
from trainnet.common.listener import Listener
from trainnet.common.wording import comma_list, listing
from trainnet.models.model_file import FOLDS_FILE, MODEL_FILE, runs_within
from trainnet.models.scoring.monitor import Monitor
from trainnet.netcfg.fields import choices
from trainnet.netcfg.sections.scores import ScoreName
from trainnet.workflows.run_summary import SPLITS, RunSummary, summary_of

_UNCOMPARED_KEYS = ("version", "name", "input")


@dataclass(frozen=True)
class Ranking:
    """Runs that were scored on the same samples, best first."""

    runs: list[RunSummary]
    split: str | None  # None for a run that has no scores
    score: str | None


@dataclass(frozen=True)
class Comparison:
    rankings: list[Ranking]
    differences: dict[str, dict[str, Any]]  # for each run, the keys on which the runs differ
    warnings: list[Diagnostic]

    def to_json(self) -> dict[str, Any]:
        runs = [
            {
                "run": run.run,
                "set": number,
                "rank": rank,
                "ranked_by": ranking.split and f"{ranking.split}.{ranking.score}",
                **{split: run.scores.get(split) for split in SPLITS},
                "epochs": run.epochs,
                "train_seconds": run.train_seconds,
                "parameters": run.parameters,
                "keys": self.differences[run.run],
            }
            for number, ranking in enumerate(self.rankings, 1)
            for rank, run in enumerate(ranking.runs, 1)
        ]
        return {
            "runs": runs,
            "comparable": not self.warnings,
            "warnings": [item.to_json() for item in self.warnings],
        }


def compare(
    runs: Sequence[Path],
    by: str | None,
    data: Path | None,
    open_backend: Callable[[], Backend],
    listener: Listener,
) -> Comparison:
    """Score each run on its held-out samples, or else on `data`, and rank the runs."""
    if not runs:
        raise InputError("there are no runs to compare", help="give the folders of two or more")
    by = by and by.lower()
    if by and by not in choices(ScoreName):
        raise InputError(f"there is no score `{by}`", help=f"use {listing(choices(ScoreName))}")
    backend = cache(open_backend)
    single = dict.fromkeys(run for given in runs for run in _runs_meant_by(given))
    summaries = [summary_of(run, data, backend, listener) for run in single]
    rankings = [_ranked(alike, by) for alike in _alike(summaries)]
    if by and all(ranking.score != by for ranking in rankings):
        raise InputError(f"these runs have no `{by}`", help="leave out `--by`, or name another")
    warnings = list(_doubts(rankings))
    for finding in warnings:
        listener.warned(finding)
    return Comparison(rankings, _differences(summaries), warnings)


def _runs_meant_by(given: Path) -> list[Path]:
    """Return the runs in a folder that is no run itself, such as a sweep's, or else `given`."""
    is_run = (given / MODEL_FILE).exists() or (given / FOLDS_FILE).exists()
    return [given] if is_run else runs_within(given) or [given]


def _shared_split(runs: Sequence[RunSummary]) -> str | None:
    """Return the first split in which all the runs have the same samples."""
    return next((split for split in SPLITS if _have_same(split, runs)), None)


def _have_same(split: str, runs: Sequence[RunSummary]) -> bool:
    identities = {run.identities.get(split) for run in runs}
    return len(identities) == 1 and None not in identities


def _alike(runs: Sequence[RunSummary]) -> list[list[RunSummary]]:
    """Sort the runs into sets that share a split."""
    sets: list[list[RunSummary]] = []
    for run in runs:
        fitting = next((alike for alike in sets if _shared_split([*alike, run])), None)
        if fitting:
            fitting.append(run)
        else:
            sets.append([run])
    return sets


def _ranked(runs: list[RunSummary], by: str | None) -> Ranking:
    """Rank by `by`, or else by the score that all the runs monitor, or else by the usual one."""
    split = _shared_split(runs)
    if not split:
        return Ranking(runs, None, None)
    monitors = {run.config["train"]["monitor"] for run in runs}
    monitor = monitors.pop() if len(monitors) == 1 and "loss" not in monitors else None
    wanted = (name for name in (by, monitor, "accuracy", "rmse", "loss") if name)
    score = next(name for name in wanted if all(name in run.scores[split] for run in runs))

    def cost(run: RunSummary) -> float:
        quantiles = run.config["loss"].get("quantiles", (0.5,))
        return Monitor.named(score, quantiles).cost(run.scores[split][score])

    return Ranking(sorted(runs, key=cost), split, score)


def _doubts(rankings: list[Ranking]) -> Iterator[Diagnostic]:
    """Yield a warning for each way in which the scores are not comparable."""
    advice = "give the runs the same `data`, or score them all on one file with `--data FILE`"
    if any(ranking.split == "folds" for ranking in rankings):
        advice = "folds compare only with other folds, of the same `data` and `--folds`"
    if len(rankings) > 1:
        firsts = comma_list((ranking.runs[0].run for ranking in rankings), 4)
        message = f"the scores are not comparable: {firsts} were scored on different samples"
        yield warning("", f"{message}, and are ranked apart", advice)
    for ranking in rankings:
        for split in SPLITS:
            scored = [run for run in ranking.runs if split in run.scores]
            if scored and not _have_same(split, scored):
                message = f"the {split} scores are not comparable: their samples differ"
                yield warning("", f"{message}, so the {ranking.split} scores rank the runs", advice)
        losses = [run.config["loss"] for run in ranking.runs]
        if ranking.score == "loss" and any(loss != losses[0] for loss in losses):
            message = "the losses are not comparable: the runs' `loss` sections differ"
            yield warning("", message, "rank by another score with `--by`")


def _differences(runs: Sequence[RunSummary]) -> dict[str, dict[str, Any]]:
    """Return each run's value of each key on which the runs do not all agree."""
    configs = [config for run in runs for config in (run.config, *run.member_configs)]
    layers_line_up = len({_layer_types(config["layers"]) for config in configs}) == 1
    names = {tuple(layer.get("name") for layer in config["layers"]) for config in configs}
    settings = [_settings(run, layers_line_up, len(names) == 1) for run in runs]
    keys = dict.fromkeys(key for own in settings for key in own)
    differing = [key for key in keys if any(s.get(key) != settings[0].get(key) for s in settings)]
    return {
        run.run: {key: own.get(key) for key in differing}
        for run, own in zip(runs, settings, strict=True)
    }


def _settings(run: RunSummary, with_layer_keys: bool, with_names: bool) -> dict[str, Any]:
    """Return a run's dotted keys. One on which its members differ has a list of their values."""

    def dotted(config: dict[str, Any]) -> dict[str, Any]:
        config = {key: value for key, value in config.items() if key not in _UNCOMPARED_KEYS}
        if not with_layer_keys:
            config["layers"] = _layer_types(config["layers"])
        elif not with_names:  # the layers then go by their positions
            config["layers"] = [
                {key: value for key, value in layer.items() if key != "name"}
                for layer in config["layers"]
            ]
        return dict(_dotted("", config))

    settings = dotted(run.config)
    members = list(map(dotted, run.member_configs))
    for key in dict.fromkeys(key for member in members for key in member):
        values = list({repr(member.get(key)): member.get(key) for member in members}.values())
        if len(values) > 1 and key != "train.seed":
            settings[key] = values
    return settings


def _layer_types(layers: list[dict[str, Any]]) -> str:
    return "-".join(layer["type"] for layer in layers)


def _dotted(prefix: str, value: Any) -> Iterator[tuple[str, Any]]:
    """Yield the keys under `value` as `--set` spells them, with their values."""
    if isinstance(value, dict):
        parts = list(value.items())
    elif isinstance(value, list) and value and all(isinstance(item, dict) for item in value):
        parts = [(item.get("name", at), item) for at, item in enumerate(value)]
    elif prefix.endswith(".branches"):
        parts = list(enumerate(value))
    else:
        yield prefix, value
        return
    for name, part in parts:
        yield from _dotted(f"{prefix}.{name}" if prefix else str(name), part)
