"""Renders an evaluation as one HTML page, which draws each of its folds."""

from dataclasses import dataclass

import numpy as np

from trainnet.common.wording import counted
from trainnet.workflows.evaluation_file import Evaluation, Fold
from trainnet.workflows.report import charts, summaries
from trainnet.workflows.report.elements import Image, Table, chart
from trainnet.workflows.report.page import curve, environment

_DRAWN_FOLDS = 12


@dataclass(frozen=True)
class FoldSection:
    title: str
    scores: str
    charts: list[Image]


def render_folds(evaluation: Evaluation) -> str:
    folds = evaluation.folds
    pooled = evaluation.pooled
    titles, rows = summaries.fold_table(evaluation)
    seconds = summaries.figure(sum(fold.train_seconds for fold in folds))
    members = len(evaluation.member_configs)
    drawn = enumerate(folds[:_DRAWN_FOLDS], 1)
    template = environment().get_template("folds.html.jinja")
    return template.render(
        name=evaluation.name,
        facts=[
            counted(evaluation.parameters, "parameter"),
            f"{len(folds):,} folds, {evaluation.method}",
            *([f"{members:,} members in each, whose mean the curves show"] if members else []),
            f"trained in {seconds} s",
        ],
        score_lines=[*summaries.score_lines(pooled), *summaries.weakest_line(pooled)],
        overview=_overview(evaluation),
        scores=Table(titles, rows, number_columns=len(titles) - 1),
        count=len(folds),
        sections=[_section(number, fold, is_ensemble=members > 0) for number, fold in drawn],
        config=evaluation.config,
    )


def _overview(evaluation: Evaluation) -> list[Image]:
    """Draw the main scores by fold, each beside that of a naive guess."""
    mean = evaluation.mean
    images = []
    for score, baselines in summaries.BASELINES.items():
        if score in mean:
            lines = {
                summaries.SCORE_NAMES[name]: np.array([f.scores[name] for f in evaluation.folds])
                for name in (score, *baselines)
                if name in mean
            }
            title = f"{summaries.heading(score)} by fold"
            images.append(
                chart(title, charts.by_fold, title, lines, score in summaries.PERCENTAGES)
            )
    return images


def _section(number: int, fold: Fold, is_ensemble: bool) -> FoldSection:
    kept_epoch = fold.best_epoch if fold.sizes["validation"] and not is_ensemble else None
    images = [curve(score, fold.history, kept_epoch) for score in ("loss", "accuracy")]
    if fold.trace:
        draw = charts.from_origin if "mase" in fold.scores else charts.against_truth
        images.insert(0, chart(f"Predictions of fold {number}", draw, fold.trace))
    title = f"Fold {number}, after {fold.origin}" if fold.origin else f"Fold {number}"
    lines = [*summaries.score_lines(fold.scores), *summaries.weakest_line(fold.scores)]
    return FoldSection(title, "; ".join(lines), list(filter(None, images)))
