"""Scores a model on its data, and collects what a report shows. None of it grows with the rows."""

from collections import Counter
from dataclasses import dataclass, field, replace
from math import ceil
from pathlib import Path
from typing import NamedTuple

import numpy as np

from trainnet.backends.interface import Array, Backend
from trainnet.backends.shortage import batch_advice
from trainnet.common.listener import Listener
from trainnet.common.wording import counted
from trainnet.data.raw_data import RawData
from trainnet.data.samples import Samples
from trainnet.models.decoding import probabilities
from trainnet.models.model_file import Model
from trainnet.models.scoring.amounts import naive_forecasts
from trainnet.models.scoring.classes import weakest_classes
from trainnet.models.scoring.scores import Scorer, Scores
from trainnet.models.scoring.skill import skill
from trainnet.models.series import traces
from trainnet.models.series.finishing import final_amounts
from trainnet.models.series.traces import Trace
from trainnet.models.test import own_data, samples_of_split, samples_to_score, scorer_for
from trainnet.netcfg.config import Config
from trainnet.workflows.report.probability_curves import ProbabilityCurves

_MISTAKES = 18
_WINDOWS = 200  # the last ones, along a series
_DOTS = 500
_TARGETS = 6
_ROC_CURVES = 4


@dataclass(frozen=True)
class Mistake:
    sample: str
    truth: int
    prediction: int
    probability: float  # that the model gave its prediction
    inputs: Array  # [real steps or 1, *the input's other axes], in the data's units


@dataclass(frozen=True)
class Review:
    split: str  # in words
    scores: Scores
    confusion: Counter[tuple[int, int]] = field(default_factory=Counter)  # (truth, prediction)
    mistakes: list[Mistake] = field(default_factory=list)
    curves: ProbabilityCurves | None = None  # of classes or labels
    lines: list[Trace] = field(default_factory=list)  # of a series
    dots: list[Trace] = field(default_factory=list)  # of separate samples: `at` is the truth


class _Candidate(NamedTuple):
    """A mistake that may be among the worst. The worst sorts first."""

    negative_margin: float
    sample: int
    step: int
    truth: int
    prediction: int
    probability: float


def review(model: Model, backend: Backend, data: Path | None, listener: Listener) -> Review:
    """Score the model on the file `data`, or else on the run's own held-out samples."""
    split, config, samples = _held_out(model, data, listener)
    with batch_advice(None):
        scorer = scorer_for(model, backend, config, samples)
    found = Review(split, scorer.score())
    with np.errstate(all="ignore"):
        if config.loss.for_classes:
            curves = ProbabilityCurves(_roc_labels(config.classes, found.scores))
            confusion, mistakes = _confusion_and_mistakes(scorer, curves)
            return replace(found, confusion=confusion, mistakes=mistakes, curves=curves)
        if config.has_labels:
            return replace(found, curves=_label_curves(scorer, found.scores))
        if samples.raw_data.windows:
            return replace(found, lines=_along_series(scorer, found.scores))
        return replace(found, dots=_against_truth(scorer))


def _held_out(model: Model, data: Path | None, listener: Listener) -> tuple[str, Config, Samples]:
    """Pick `data`, or else the first of the test, validation and training splits that exists."""
    if data:
        return data.name, *samples_to_score(model, data, listener)
    dataset = own_data(model, listener)
    names = {
        "test": "the test set" if dataset.test else "the test split",
        "validation": "the validation split",
        "train": "the training samples, as none were held out",
    }
    split = next(split for split in names if dataset.sizes[split])
    return names[split], *samples_of_split(model, dataset, split)


def _roc_labels(classes: tuple[str, ...], scores: Scores) -> list[int]:
    """Choose the second of two classes, or the weakest few of more."""
    if len(classes) == 2:
        return [1]
    return [classes.index(name) for name, _ in weakest_classes(scores)[:_ROC_CURVES]]


def _label_curves(scorer: Scorer, scores: Scores) -> ProbabilityCurves:
    """Collect the curves of yes-or-no labels, with a ROC for the weakest few."""
    names = list(scores["by_class"])
    weakest = weakest_classes(scores)[:_ROC_CURVES]
    curves = ProbabilityCurves([names.index(name) for name, _ in weakest])
    samples = scorer.samples
    assert scorer.scalers.targets
    for ids, outputs in scorer.forward.outputs(samples.ids):
        stated = scorer.forward.amounts(ids, outputs, scorer.scalers.targets)
        parts = stated, samples.truth(ids) > 0.5, samples.is_real(ids)
        curves.add_labels(*(part.reshape(-1, len(names)) for part in parts))
    return curves


def _confusion_and_mistakes(
    scorer: Scorer, curves: ProbabilityCurves
) -> tuple[Counter[tuple[int, int]], list[Mistake]]:
    """Go through the samples once, and add each to `curves` on the way."""
    samples = scorer.samples
    classes = len(scorer.config.classes)
    confusion = Counter[tuple[int, int]]()
    worst: list[_Candidate] = []
    for ids, outputs in scorer.forward.outputs(samples.ids):  # [samples, steps, classes]
        is_real = samples.is_real(ids)[..., 0]
        truth = np.where(is_real, samples.truth(ids)[..., 0], 0)
        prediction = outputs.argmax(-1)
        stated = probabilities(outputs)
        curves.add(stated[is_real], truth[is_real])
        confidence = stated.max(-1)
        pairs = (truth * np.int64(classes) + prediction)[is_real]
        pairs, counts = np.unique(pairs, return_counts=True)
        for pair, count in zip(pairs.tolist(), counts.tolist(), strict=True):
            confusion[divmod(pair, classes)] += count
        # A margin is how far the predicted class leads the true one. -1 marks no mistake.
        margins = outputs.max(-1) - np.take_along_axis(outputs, truth[..., None], -1)[..., 0]
        margins = np.where(is_real & (truth != prediction), np.nan_to_num(margins), -1)
        for row in np.argsort(-margins.max(1), kind="stable")[:_MISTAKES]:
            step = int(margins[row].argmax())
            if margins[row, step] >= 0:
                candidate = _Candidate(
                    negative_margin=-float(margins[row, step]),
                    sample=int(ids[row]),
                    step=step,
                    truth=int(truth[row, step]),
                    prediction=int(prediction[row, step]),
                    probability=float(confidence[row, step]),
                )
                worst.append(candidate)
        worst = sorted(worst)[:_MISTAKES]
    return confusion, [_mistake(scorer, candidate) for candidate in worst]


def _mistake(scorer: Scorer, candidate: _Candidate) -> Mistake:
    raw_data = scorer.samples.raw_data
    config = scorer.config
    inputs = raw_data.samples(np.array([candidate.sample])).reshape(-1, *config.input.dims)
    if raw_data.lengths is not None and config.input.is_sequence:
        inputs = inputs[: raw_data.lengths[candidate.sample]]
    name = _name_of(raw_data, candidate.sample)
    if config.output.is_sequence:
        name += f", step {candidate.step}"
    return Mistake(name, candidate.truth, candidate.prediction, candidate.probability, inputs)


def _name_of(raw_data: RawData, sample: int) -> str:
    if raw_data.windows and raw_data.timeline:
        row = sample + raw_data.windows.first_target
        times = raw_data.timeline.times
        when = f"row {row}" if times is None else times[row : row + 1].written()[0]
        return traces.title_of(raw_data, row, when)
    if raw_data.log:
        columns = raw_data.places(np.array([sample]))
        return ", ".join(f"{name} {cells[0]}" for name, cells in columns.items())
    kind, keys = raw_data.keys or ("row", range(raw_data.rows))
    if kind == "file":
        return "/".join(Path(str(keys[sample])).parts[-2:])
    return f"{kind} {keys[sample]}"


def _predictions(scorer: Scorer, ids: Array) -> tuple[Array, dict[str, Array]]:
    """Return the predictions, [samples, steps, targets, quantiles], and each naive forecast,
    [samples, steps, targets]."""
    scaler = scorer.scalers.targets
    forward = scorer.forward
    assert scaler
    parts = (final_amounts(forward, scorer.scalers, *part) for part in forward.outputs(ids))
    predictions = np.concatenate(list(parts))
    naive = naive_forecasts(scorer.samples, scaler, ids)
    return predictions, {
        name: np.broadcast_to(v, predictions.shape[:-1]) for name, v in naive.items()
    }


def _shown_series(samples: Samples, scores: Scores) -> dict[str, Array]:
    """Return the windows of a typical, the weakest and the strongest series, by title suffix."""
    timeline = samples.raw_data.timeline
    if not timeline or timeline.series is None or len(scores["by_series"]) < 2:
        return {"": samples.ids}
    names = sorted(scores["by_series"], key=lambda name: skill(scores["by_series"][name]))
    picked = {names[len(names) // 2]: "typical", names[-1]: "weakest", names[0]: "strongest"}
    series = timeline.series[samples.ids]
    return {
        f" ({rank})": samples.ids[series == timeline.names.index(name)]
        for name, rank in picked.items()
    }


def _along_series(scorer: Scorer, scores: Scores) -> list[Trace]:
    """Trace each shown series and target at the first and the last step ahead.

    A series with fewer windows than its horizon has steps gets one whole forecast instead.
    """
    raw_data = scorer.samples.raw_data
    lines = []
    windows = raw_data.windows
    assert windows
    shown = _shown_series(scorer.samples, scores)
    for suffix, ids in shown.items():
        ids = ids[-_WINDOWS:]
        predictions, naive = _predictions(scorer, ids)
        for target in range(min(predictions.shape[2], _TARGETS // len(shown))):
            if len(ids) < windows.horizon and raw_data.timeline:
                lines.append(_by_horizon(scorer, ids[-1:], target, suffix))
                continue
            for step in sorted({0, windows.horizon - 1}):
                rows = ids + windows.first_target + step
                about = f"{counted(windows.lead + step, 'step')} ahead{suffix}"
                shown_naive = {name: values[:, step, target] for name, values in naive.items()}
                forecasts = predictions[:, step, target]
                lines.append(_trace(scorer, about, target, rows, rows, forecasts, shown_naive))
    return lines


def fold_trace(scorer: Scorer) -> Trace:
    """Trace the first target: against its truth, or for the first series a horizon at a time."""
    ids = scorer.samples.ids
    windows = scorer.samples.raw_data.windows
    timeline = scorer.samples.raw_data.timeline
    with np.errstate(all="ignore"):
        if not (windows and timeline):
            return _against_truth(scorer)[0]
        if timeline.series is not None:
            ids = ids[timeline.series[ids] == timeline.series[ids[0]]]
        ids = ids[:: windows.horizon][: ceil(_WINDOWS / windows.horizon)]
        return _by_horizon(scorer, ids, 0)


def _by_horizon(scorer: Scorer, ids: Array, target: int, suffix: str = "") -> Trace:
    """Trace the whole forecasts of windows that lie a horizon apart, after some history."""
    windows = scorer.samples.raw_data.windows
    timeline = scorer.samples.raw_data.timeline
    assert windows
    assert timeline
    predictions, naive = _predictions(scorer, ids)
    rows = (ids[:, None] + windows.first_target + np.arange(windows.horizon)).ravel()
    first = max(
        rows[0] - max(len(rows) // 2, windows.first_target), *timeline.segment_starts(ids[:1])
    )
    about = f"{counted(windows.horizon, 'step')} at a time{suffix}"
    forecasts = predictions[:, :, target].reshape(len(rows), -1)
    shown_naive = {name: values[..., target].ravel() for name, values in naive.items()}
    true_rows = np.append(np.arange(first, rows[0]), rows)
    return _trace(scorer, about, target, true_rows, rows, forecasts, shown_naive)


def _trace(
    scorer: Scorer,
    about: str,
    target: int,
    true_rows: Array,
    rows: Array,
    forecasts: Array,
    naive: dict[str, Array],
) -> Trace:
    """Put one series' `forecasts` [rows, quantiles] and naive ones in its own units."""
    raw_data = scorer.samples.raw_data
    own = traces.in_own_units(raw_data, rows, target, forecasts)
    return Trace(
        traces.title_of(raw_data, int(rows[0]), about),
        traces.target_name(raw_data, target),
        traces.places_of(raw_data, true_rows),
        traces.truth_of(raw_data, true_rows, target),
        traces.places_of(raw_data, rows),
        *traces.median_and_band(scorer.config.loss, own),
        {name: traces.in_own_units(raw_data, rows, target, line) for name, line in naive.items()},
    )


def _thinned(items: Array) -> Array:
    """Return at most `_DOTS` of the items, evenly spaced."""
    return items[:: ceil(len(items) / _DOTS) or 1]


def _against_truth(scorer: Scorer) -> list[Trace]:
    """Trace each target's predictions against their true values."""
    samples = scorer.samples
    dots = []
    ids = _thinned(samples.ids)
    predictions, naive = _predictions(scorer, ids)
    truth = samples.truth(ids).reshape(predictions.shape[:-1])
    is_real = samples.is_real(ids).reshape(predictions.shape[:-1])
    means = naive["naive"]
    if scorer.config.reconstructs and not samples.raw_data.columns:  # all values make one chart
        predictions = predictions.reshape(len(ids), -1, 1, 1)
        truth = truth.reshape(predictions.shape[:-1])
        is_real = is_real.reshape(truth.shape)
        means = means.reshape(truth.shape)
    for target in range(min(predictions.shape[2], _TARGETS)):
        true, numbers, mean = (
            _thinned(values[:, :, target][is_real[..., target]])
            for values in (truth, predictions, means)
        )
        name = traces.target_name(samples.raw_data, target)
        forecast = traces.median_and_band(scorer.config.loss, numbers)
        dots.append(Trace(name, name, true, true, true, *forecast, {"naive": mean}))
    return dots
