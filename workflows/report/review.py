"""What a report shows of a model on its data. None of it grows with the rows."""

from collections import Counter
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from trainnet.backends.interface import Array, Backend
from trainnet.backends.shortage import batch_advice
from trainnet.common import machine
from trainnet.common.listener import Listener
from trainnet.common.wording import counted
from trainnet.data.raw_data import RawData
from trainnet.data.samples import Samples
from trainnet.models.forward import probabilities
from trainnet.models.model_file import Model
from trainnet.models.scoring.scores import Scorer, Scores
from trainnet.models.scoring.skill import skill
from trainnet.models.series import traces
from trainnet.models.series.traces import Trace
from trainnet.models.test import own_data, samples_to_score, scorer_for
from trainnet.netcfg.config import Config

_MISTAKES = 18
_WINDOWS = 200  # the last ones, along a series
_DOTS = 500
_TARGETS = 6


@dataclass(frozen=True)
class Mistake:
    sample: str
    truth: int
    guess: int
    probability: float  # that the model gave its guess
    inputs: Array  # [real steps or 1, *the input's other axes], in the data's units


@dataclass(frozen=True)
class Review:
    split: str  # in words
    scores: Scores
    confusion: Counter[tuple[int, int]] = field(default_factory=Counter)  # (truth, guess)
    mistakes: list[Mistake] = field(default_factory=list)
    lines: list[Trace] = field(default_factory=list)  # of a series
    dots: list[Trace] = field(default_factory=list)  # of separate samples: `at` is the truth


def review(model: Model, backend: Backend, data: Path | None, listener: Listener) -> Review:
    split, config, samples = _held_out(model, data, listener)
    with batch_advice(None):
        scorer = scorer_for(model, backend, config, samples)
    found = Review(split, scorer.score())
    with np.errstate(all="ignore"):
        if config.loss.for_classes:
            confusion, mistakes = _of_classes(scorer)
            return replace(found, confusion=confusion, mistakes=mistakes)
        if samples.raw_data.windows:
            return replace(found, lines=_along_series(scorer, found.scores))
        return replace(found, dots=_against_truth(scorer))


def _held_out(model: Model, data: Path | None, listener: Listener) -> tuple[str, Config, Samples]:
    """`data`; or else the test split, or the nearest thing to one that the run has."""
    if data:
        return data.name, *samples_to_score(model, data, listener)
    dataset = own_data(model, machine.free_memory(), listener)
    if dataset.test:
        return "the test set", *samples_to_score(model, dataset.test, Listener())
    config, samples = samples_to_score(model, dataset.main, Listener())
    part = next(part for part in ("test", "validation", "train") if dataset.sizes[part])
    name = "the training samples, as none were held out" if part == "train" else f"the {part} split"
    return name, config, replace(samples, ids=getattr(dataset.split, part))


def _of_classes(scorer: Scorer) -> tuple[Counter[tuple[int, int]], list[Mistake]]:
    samples, classes = scorer.samples, len(scorer.config.classes)
    confusion = Counter[tuple[int, int]]()
    worst: list[tuple[float, int, int, int, int, float]] = []
    for ids, outputs in scorer.forward.outputs(samples.ids):
        is_real, shares = samples.is_real(ids)[..., 0], probabilities(outputs)
        truth, guess = np.where(is_real, samples.truth(ids)[..., 0], 0), outputs.argmax(-1)
        pairs, counts = np.unique((truth * np.int64(classes) + guess)[is_real], return_counts=True)
        for pair, count in zip(pairs.tolist(), counts.tolist(), strict=True):
            confusion[divmod(pair, classes)] += count
        margins = outputs.max(-1) - np.take_along_axis(outputs, truth[..., None], -1)[..., 0]
        margins = np.where(is_real & (truth != guess), np.nan_to_num(margins), -1)
        for at in np.argsort(-margins.max(1), kind="stable")[:_MISTAKES]:
            place = at, (step := int(margins[at].argmax()))
            if margins[place] >= 0:
                about = int(truth[place]), int(guess[place]), float(shares[place].max())
                worst.append((-float(margins[place]), int(ids[at]), step, *about))
        worst = sorted(worst)[:_MISTAKES]
    return confusion, [_mistake(scorer, *entry[1:]) for entry in worst]


def _mistake(
    scorer: Scorer, sample: int, step: int, truth: int, guess: int, share: float
) -> Mistake:
    raw_data, config = scorer.samples.raw_data, scorer.config
    inputs = raw_data.samples(np.array([sample])).reshape(-1, *config.input.dims)
    if raw_data.lengths is not None and config.input.is_sequence:
        inputs = inputs[: raw_data.lengths[sample]]
    name = _name_of(raw_data, sample) + f", step {step}" * config.output.is_sequence
    return Mistake(name, truth, guess, share, inputs)


def _name_of(raw_data: RawData, sample: int) -> str:
    if raw_data.windows and raw_data.timeline:
        row, times = sample + raw_data.windows.first_target, raw_data.timeline.times
        when = f"row {row}" if times is None else times[row : row + 1].written()[0]
        return traces.title_of(raw_data, row, when)
    kind, keys = raw_data.keys or ("row", range(raw_data.rows))
    return (
        "/".join(Path(str(keys[sample])).parts[-2:]) if kind == "file" else f"{kind} {keys[sample]}"
    )


def _amounts(scorer: Scorer, ids: Array) -> tuple[Array, dict[str, Array]]:
    """[samples, steps, targets, quantiles], and the naive forecasts, without the last axis."""
    scaler, forward = scorer.scalers.targets, scorer.forward
    assert scaler
    amounts = np.concatenate([forward.amounts(*part, scaler) for part in forward.outputs(ids)])
    naive = scorer.naive_forecasts(scaler, ids)
    return amounts, {name: np.broadcast_to(v, amounts.shape[:-1]) for name, v in naive.items()}


def _shown_series(samples: Samples, scores: Scores) -> dict[str, Array]:
    """A remark, and the windows, of the weakest, a typical and the strongest series."""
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
    raw_data, lines = scorer.samples.raw_data, []
    windows = raw_data.windows
    assert windows
    shown = _shown_series(scorer.samples, scores)
    for remark, ids in shown.items():
        ids = ids[-_WINDOWS:]
        amounts, naive = _amounts(scorer, ids)
        for target in range(min(amounts.shape[2], _TARGETS // len(shown))):
            for step in sorted({0, windows.horizon - 1}):
                rows = ids + windows.first_target + step
                row, at = int(rows[0]), traces.places_of(raw_data, rows)
                numbers, *guesses = (
                    traces.in_own_units(raw_data, row, target, values[:, step, target])
                    for values in (amounts, *naive.values())
                )
                about = f"{counted(windows.lead + step, 'step')} ahead{remark}"
                trace = Trace(
                    traces.title_of(raw_data, row, about),
                    traces.target_name(raw_data, target),
                    at,
                    traces.truth_of(raw_data, rows, target),
                    at,
                    *traces.median_and_band(scorer.config.loss, numbers),
                    dict(zip(naive, guesses, strict=True)),
                )
                lines.append(trace)
    return lines


def _evenly(items: Array) -> Array:
    return items[:: -(-len(items) // _DOTS) or 1]


def _against_truth(scorer: Scorer) -> list[Trace]:
    samples, dots = scorer.samples, []
    ids = _evenly(samples.ids)
    amounts, naive = _amounts(scorer, ids)
    truth, is_real = (
        a.reshape(amounts.shape[:-1]) for a in (samples.truth(ids), samples.is_real(ids))
    )
    for target in range(min(amounts.shape[2], _TARGETS)):
        true, numbers, mean = (
            _evenly(values[:, :, target][is_real[..., target]])
            for values in (truth, amounts, naive["naive"])
        )
        name = traces.target_name(samples.raw_data, target)
        forecast = traces.median_and_band(scorer.config.loss, numbers)
        dots.append(Trace(name, name, true, true, true, *forecast, {"naive": mean}))
    return dots
