"""What `evaluate` keeps in its folder, for `report` and `compare` to read."""

import json
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np

from trainnet.backends.interface import Array
from trainnet.common.errors import InputError, ModelFileError
from trainnet.common.writing import write_atomically
from trainnet.models.model_file import FOLDS_FILE
from trainnet.models.scoring.scores import Scores
from trainnet.models.series.traces import Band, Trace
from trainnet.training.checkpoint import Row


@dataclass(frozen=True)
class Fold:
    scores: Scores  # on the part that it held out
    sizes: dict[str, int]  # the samples of each split
    origin: str | None  # of a series: the last time, or row, that training and validation saw
    epochs: int
    best_epoch: int
    train_seconds: float
    history: list[Row]
    trace: Trace | None  # some of its predictions of amounts


@dataclass(frozen=True)
class Evaluation:
    name: str
    config: str  # resolved, as YAML
    member_configs: list[str]  # likewise, if each fold is an ensemble
    method: str  # how the folds were made, in words
    parameters: int
    identity: str  # of the held-out samples
    folds: list[Fold]

    @property
    def mean(self) -> Scores:
        return {name: float(values.mean()) for name, values in self._by_score().items()}

    @property
    def deviation(self) -> Scores:
        """Return each score's sample standard deviation over the folds."""
        return {
            name: float(values.std(ddof=1)) if len(values) > 1 else np.nan
            for name, values in self._by_score().items()
        }

    @property
    def pooled(self) -> Scores:
        """Return the mean scores, with the samples and each class's recall over all the folds."""
        scores = self.mean
        scores["samples"] = sum(fold.scores["samples"] for fold in self.folds)
        for name in self.folds[0].scores.get("by_class", ()):
            parts = [fold.scores["by_class"][name] for fold in self.folds]
            samples = sum(part["samples"] for part in parts)
            found = sum(part["samples"] * (part["recall"] or 0) for part in parts)
            recall = found / samples if samples else None
            scores.setdefault("by_class", {})[name] = {"samples": samples, "recall": recall}
        return scores

    def _by_score(self) -> dict[str, Array]:
        """Return the folds' values of each single score, without those that are undefined."""
        names = [name for name in self.folds[0].scores if not name.startswith("by_")]
        columns = {name: np.array([f.scores[name] for f in self.folds], float) for name in names}
        return {
            name: values if np.isnan(values).all() else values[~np.isnan(values)]
            for name, values in columns.items()
        }

    def save(self, folder: Path) -> None:
        text = json.dumps(asdict(self), default=_listed)
        without_nan = json.loads(text, parse_constant=lambda _: None)
        write_atomically(folder / FOLDS_FILE, json.dumps(without_nan).encode())


def _listed(values: Array) -> list[Any]:
    return list(values.astype(str) if values.dtype.kind == "M" else values.tolist())


def load_evaluation(folder: Path, data: Path | None) -> Evaluation | None:
    """Read the evaluation in `folder`, if it holds one. No `data` can be scored with it."""
    path = folder / FOLDS_FILE
    if not path.is_file():
        return None
    if data:
        message = f"{folder} holds the scores of folds, and no model to score on `--data`"
        raise InputError(message, help="leave out `--data`", file=folder)
    try:
        fields = json.loads(path.read_bytes())
        return Evaluation(**fields | {"folds": list(map(_fold, fields["folds"]))})
    except (ValueError, TypeError, KeyError) as error:
        advice = "run `trainnet evaluate` again"
        raise ModelFileError(f"{path} is damaged", help=advice, file=path) from error


def _fold(fields: dict[str, Any]) -> Fold:
    restored: dict[str, Any] = {
        "scores": _with_nan(fields["scores"]),
        "history": list(map(_with_nan, fields["history"])),
        "trace": fields["trace"] and _trace(fields["trace"]),
    }
    return Fold(**fields | restored)


def _with_nan(numbers: dict[str, Any]) -> dict[str, Any]:
    return {name: np.nan if value is None else value for name, value in numbers.items()}


def _trace(fields: dict[str, Any]) -> Trace:
    band = fields["band"]
    lines = {name: _array(fields[name]) for name in ("true_at", "truth", "at", "forecast")}
    return Trace(
        fields["title"],
        fields["target"],
        band=band and Band(band["label"], _array(band["low"]), _array(band["high"])),
        naive={name: _array(values) for name, values in fields["naive"].items()},
        **lines,
    )


def _array(items: list[Any]) -> Array:
    if items and isinstance(items[0], str):
        return np.array(items, "datetime64[us]")
    return np.array(items, float if None in items else None)
