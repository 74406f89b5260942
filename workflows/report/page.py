"""Renders a run as one HTML page that needs no other file, no script and no network."""

from collections.abc import Sequence
from math import ceil

import numpy as np
from jinja2 import Environment, PackageLoader, StrictUndefined

from trainnet.common.wording import counted, escaped
from trainnet.models.model_file import Model, wants_refit
from trainnet.training.checkpoint import Row
from trainnet.training.metrics_log import kept_row
from trainnet.workflows.report import charts, summaries
from trainnet.workflows.report.classes import class_sections, label_sections
from trainnet.workflows.report.elements import Image, Table, chart
from trainnet.workflows.report.regression import regression_sections
from trainnet.workflows.report.review import Review

_MAX_CURVE_POINTS = 1000


def render(model: Model, history: Sequence[Row], review: Review | str) -> str:
    """Return the report's HTML. Text in place of a review says why the model was not scored."""
    config = model.config
    kept = None if model.members else kept_row(config, history)  # each member has its own
    kept_epoch = int(kept["epoch"]) if kept else None
    curves = (
        curve(name, history, kept_epoch) for name in (*summaries.SCORE_NAMES, "learning_rate")
    )
    score_lines: list[str] = []
    classes = regression = None
    if isinstance(review, Review):
        score_lines = [
            *summaries.score_lines(review.scores),
            *summaries.weakest_line(review.scores),
        ]
        if config.loss.for_classes:
            classes = class_sections(model, review)
        elif config.has_labels:
            classes = label_sections(review)
        else:
            regression = regression_sections(model, review)
    template = environment().get_template("report.html.jinja")
    return template.render(
        name=config.name,
        facts=_facts(model, history, kept_epoch),
        review=review,
        score_lines=score_lines,
        curves=list(filter(None, curves)),
        classes=classes,
        regression=regression,
        layers=Table(summaries.LAYER_TITLES, summaries.layer_rows(config), number_columns=1),
        config=config.to_yaml(),
    )


def environment() -> Environment:
    jinja = Environment(
        loader=PackageLoader("trainnet.workflows.report"),
        autoescape=True,
        finalize=_spell_out_controls,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    jinja.filters["thousands"] = "{:,}".format
    return jinja


def _spell_out_controls(value: object) -> object:
    """Make control characters in text visible, which HTML escaping leaves as they are."""
    if not isinstance(value, str) or hasattr(value, "__html__"):  # a macro's output is markup
        return value
    return "\n".join(escaped(line) for line in value.split("\n"))


def _facts(model: Model, history: Sequence[Row], kept_epoch: int | None) -> list[str]:
    facts = [counted(model.parameter_count, "parameter")]
    if model.members:
        count = len(model.members)
        facts.insert(0, f"the mean of {count:,} members" if count > 1 else "one member")
    if history:
        last = history[-1]
        length = f"{counted(int(last['epoch']), 'epoch')}, {counted(int(last['step']), 'step')}"
        facts.append(f"{length} in {summaries.figure(last['seconds'])} s")
    if kept_epoch:
        facts.append(f"kept epoch {kept_epoch}")
    if model.members:
        facts.append("the curves are means over all the members that trained")
    if wants_refit(model.config):
        facts.append("scored before its refit on every row")
    return facts


def curve(score: str, history: Sequence[Row], kept_epoch: int | None) -> Image | None:
    """Draw a score or the learning rate by epoch, unless there is nothing to draw."""
    rows = history[:: ceil(len(history) / _MAX_CURVE_POINTS) or 1]
    sources = {"training": f"train_{score}", "validation": f"validation_{score}"}
    if score == "learning_rate":
        sources = {"training": score} if len({row[score] for row in rows}) > 1 else {}
    lines = {
        label: np.array([row[name] for row in rows])
        for label, name in sources.items()
        if rows and name in rows[0]
    }
    if not lines:
        return None
    title = summaries.heading(score)
    epochs = np.array([row["epoch"] for row in rows])
    arguments = title, epochs, lines, kept_epoch, score in summaries.PERCENTAGES
    return chart(f"{title} by epoch", charts.by_epoch, *arguments)
