"""The part of a report about predicted numbers: charts against the truth, and scores by step,
target and series."""

from collections.abc import Mapping
from dataclasses import dataclass

from trainnet.models.model_file import Model
from trainnet.models.scoring.scores import Scores
from trainnet.models.scoring.skill import skill
from trainnet.workflows.report import charts
from trainnet.workflows.report.elements import Image, Table, chart
from trainnet.workflows.report.review import Review
from trainnet.workflows.report.summaries import BREAKDOWN_SCORES, SCORE_NAMES, score_text

_OPEN_ROWS = 15
_MAX_ROWS = 500


@dataclass(frozen=True)
class Breakdown:
    """Scores with a row for each step, target or series. Later rows are folded away."""

    open: Table
    folded: Table
    count: int

    @property
    def is_cut(self) -> bool:
        return self.count > _MAX_ROWS


@dataclass(frozen=True)
class RegressionSections:
    charts: list[Image]
    horizon_chart: Image | None
    by_horizon: Breakdown | None  # only a forecast has one
    by_target: Breakdown | None
    by_series: Breakdown | None
    series_won: int  # on this many series, the model beats the naive forecast


def regression_sections(model: Model, review: Review) -> RegressionSections:
    scores = review.scores
    horizon_chart = by_horizon = None
    if review.lines:
        images = [
            chart(f"{trace.target}, {trace.title}", charts.over_time, trace)
            for trace in review.lines
        ]
        by_step = scores.get("by_step")
        if by_step:
            horizon_chart = chart("RMSE by steps ahead", charts.by_horizon, by_step)
        lead = str(getattr(model.config.data, "lead", 1))
        by_horizon = _breakdown("steps ahead", by_step or {lead: scores})
    else:
        images = [
            chart(f"{trace.target}, predicted", charts.against_truth, trace)
            for trace in review.dots
        ]
    by_series = scores.get("by_series", {})
    weakest_first = sorted(by_series, key=lambda name: -skill(by_series[name]))
    return RegressionSections(
        charts=images,
        horizon_chart=horizon_chart,
        by_horizon=by_horizon,
        by_target=_breakdown("target", scores.get("by_target", {})),
        by_series=_breakdown("series", {name: by_series[name] for name in weakest_first}),
        series_won=sum(skill(part) < 1 for part in by_series.values()),
    )


def _breakdown(title: str, parts: Mapping[str, Scores]) -> Breakdown | None:
    if not parts:
        return None
    names = list(parts)[:_MAX_ROWS]
    keys = [key for key in BREAKDOWN_SCORES if key in parts[names[0]]]
    titles = (title, *(SCORE_NAMES[key] for key in keys))
    rows = [(name, *(score_text(key, parts[name][key]) for key in keys)) for name in names]
    return Breakdown(
        open=Table(titles, rows[:_OPEN_ROWS], number_columns=len(keys)),
        folded=Table(titles, rows[_OPEN_ROWS:], number_columns=len(keys)),
        count=len(parts),
    )
