"""A run as one HTML page that needs no other file, no script and no network."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from trainnet.common.wording import counted
from trainnet.models.model_file import Model
from trainnet.models.scoring.scores import Scores
from trainnet.models.scoring.skill import skill
from trainnet.netcfg.layers.base import leaves
from trainnet.training.checkpoint import Row
from trainnet.workflows.report import charts, classes, markup, summaries
from trainnet.workflows.report.markup import Html, tag
from trainnet.workflows.report.review import Review

_MAX_EPOCHS = 1000  # points of a curve
_OPEN_ROWS, _MAX_ROWS = 15, 500


def render(model: Model, history: Sequence[Row], review: Review | str) -> str:
    """In place of a review, text says why there is none."""
    return markup.page(f"{model.config.name}: report", _sections(model, history, review))


def _sections(model: Model, history: Sequence[Row], review: Review | str) -> Iterator[Html]:
    config, kept = model.config, _kept_epoch(model, history)
    total = sum(layer.parameter_count for layer in leaves(config.layers))
    facts = [counted(total, "parameter")]
    if history:
        last = history[-1]
        length = f"{counted(int(last['epoch']), 'epoch')}, {counted(int(last['step']), 'step')}"
        facts += [f"{length} in {summaries.figure(last['seconds'])} s"]
    yield tag("h1", config.name)
    yield tag("p", "; ".join(facts + [f"kept epoch {kept}"] * bool(kept)), class_="aside")
    if isinstance(review, str):
        yield tag("p", f"The model was not scored: {review}", class_="verdict")
    else:
        yield from _headline(review)
    if history:
        yield tag("h2", "Training")
        yield tag("div", *_curves(history, kept), class_="charts")
    if isinstance(review, Review):
        yield from (classes.sections if config.loss.for_classes else _amounts)(model, review)
    yield tag("h2", "Layers")
    yield markup.table(summaries.LAYER_TITLES, summaries.layer_rows(config), numbers=1)
    yield tag("h2", "Config")
    yield tag("pre", config.to_yaml())


def _kept_epoch(model: Model, history: Sequence[Row]) -> int:
    """0 without validation."""
    monitor = model.config.train.monitor
    ranks = np.array([row.get(f"validation_{monitor}", np.nan) for row in history])
    if not np.isfinite(ranks).any():
        return 0
    return int(history[int(np.nanargmin(-ranks if monitor == "accuracy" else ranks))]["epoch"])


def _headline(review: Review) -> Iterator[Html]:
    first, *rest = summaries.score_lines(review.scores)
    yield tag("p", f"On {review.split}: ", tag("b", first), class_="verdict")
    for line in rest:
        yield tag("p", f"{line[0].upper()}{line[1:]}.")


def _chart(description: str, draw: Callable[..., None], *arguments: Any) -> Html:
    return markup.image(charts.svg(draw, *arguments), "svg+xml", description)


def _curves(history: Sequence[Row], kept: int) -> Iterator[Html]:
    rows = history[:: -(-len(history) // _MAX_EPOCHS)]
    columns = {name: np.array([row[name] for row in rows]) for name in rows[0]}
    if not np.ptp(columns["learning_rate"]):
        del columns["learning_rate"]
    for title, sources in {
        "Loss": {"training": "train_loss", "validation": "validation_loss"},
        "Accuracy": {"validation": "validation_accuracy"},
        "RMSE": {"validation": "validation_rmse"},
        "Learning rate": {"training": "learning_rate"},
    }.items():
        if lines := {label: columns[name] for label, name in sources.items() if name in columns}:
            yield _chart(f"{title} by epoch", charts.by_epoch, title, columns["epoch"], lines, kept)


def _amounts(model: Model, review: Review) -> Iterator[Html]:
    scores = review.scores
    if review.lines:
        yield tag("h2", "Forecast against the truth")
        about = "The naive forecast repeats the last value that the model saw"
        about += ", and the seasonal one the value a season back" * (
            "seasonal_naive_rmse" in scores
        )
        about += f". These are the last windows of {review.split}."
        about += " Series are ranked against their naive forecasts." * ("by_series" in scores)
        yield tag("p", about, class_="aside")
        lines = (_chart(f"{t.target}, {t.title}", charts.over_time, t) for t in review.lines)
        yield tag("div", *lines, class_="charts wide")
        yield tag("h2", "Error by horizon")
        if by_step := scores.get("by_step"):
            chart = _chart("RMSE by steps ahead", charts.by_horizon, by_step)
            yield tag("div", chart, class_="charts wide")
        lead = str(getattr(model.config.data, "lead", 1))
        yield from _breakdown("steps ahead", list((by_step or {lead: scores}).items()))
    else:
        yield tag("h2", "Predictions against the truth")
        yield tag("p", "The naive prediction is the training mean.", class_="aside")
        dots = (_chart(f"{t.target}, predicted", charts.against_truth, t) for t in review.dots)
        yield tag("div", *dots, class_="charts")
    if by_target := scores.get("by_target"):
        yield tag("h2", "Scores by target")
        yield from _breakdown("target", list(by_target.items()))
    if by_series := scores.get("by_series"):
        wins = sum(skill(part) < 1 for part in by_series.values())
        about = f"The model beats the naive forecast on {wins:,} of {len(by_series):,} series."
        yield tag("h2", "Scores by series")
        yield tag("p", f"{about} The weakest come first.", class_="aside")
        yield from _breakdown("series", sorted(by_series.items(), key=lambda part: -skill(part[1])))


def _breakdown(kind: str, parts: list[tuple[str, Scores]]) -> Iterator[Html]:
    keys = [key for key in summaries.SCORE_TITLES if key in parts[0][1]]

    def table(parts: Iterable[tuple[str, Scores]]) -> Html:
        rows = (
            (name, *(f"{s[k]:.1%}" if k == "coverage" else summaries.figure(s[k]) for k in keys))
            for name, s in parts
        )
        return markup.table(
            (kind, *(summaries.SCORE_TITLES[key] for key in keys)), rows, numbers=len(keys)
        )

    yield table(parts[:_OPEN_ROWS])
    if rest := parts[_OPEN_ROWS:_MAX_ROWS]:
        label = f"{len(rest):,} more"
        label += f"; `trainnet test --json` has all {len(parts):,}" * (len(parts) > _MAX_ROWS)
        yield tag("details", tag("summary", label), table(rest))
