"""Networks and scores, put into words."""

from typing import TYPE_CHECKING

from trainnet.cli import output
from trainnet.common.wording import byte_size, counted
from trainnet.models.scoring.skill import skill
from trainnet.workflows.report.summaries import (
    LAYER_TITLES,
    SCORE_TITLES,
    figure,
    layer_rows,
    score_lines,
)

if TYPE_CHECKING:
    from trainnet.backends.interface import Backend
    from trainnet.models.scoring.scores import Scores
    from trainnet.training.job import Job

_BREAKDOWN_ROWS = 8


def network(job: "Job", *, err: bool = False) -> None:
    from trainnet.netcfg.layers.base import leaves

    config, layers = job.config, list(leaves(job.config.layers))
    output.table(LAYER_TITLES, layer_rows(config), numbers=1, err=err)
    output.say(err=err)
    total = counted(sum(layer.parameter_count for layer in layers), "parameter")
    memory = f"{byte_size(job.plan.nbytes)} to train in batches of {job.plan.batch:,}"
    output.fact("network", f"{config.name}: {total}, {memory}", err=err)
    if job.dataset:
        sizes = ", ".join(f"{size:,} {name}" for name, size in job.dataset.sizes.items() if size)
        classes = config.classes
        among = f", {len(classes):,} classes" if classes else ""
        source = job.dataset.spec.source
        output.fact("data", f"{source}: {sizes}{among}, {byte_size(job.dataset.nbytes)}", err=err)
    solver = config.solver
    schedule = "" if solver.schedule == "fixed" else f", {solver.schedule}"
    rule = f"{solver.type} at rate {solver.learning_rate:g}{schedule}"
    output.fact("solver", f"{rule}; loss {config.loss.type}", err=err)


def device(backend: "Backend") -> None:
    output.fact("device", f"{backend.name}: {backend.describe()}", err=True)


def fetching(place: str) -> None:
    output.fact("fetching", place, err=True)


def scores(label: str, scores: "Scores") -> None:
    for number, line in enumerate(score_lines(scores)):
        output.fact("" if number else label, line)


def breakdown(scores: "Scores") -> None:
    """Scores by target, step and series. `--json` has every row."""
    for kind in ("target", "step", "series"):
        parts = list(scores.get(f"by_{kind}", {}).items())
        if not parts:
            continue
        shown, about = parts, ""
        if len(parts) > _BREAKDOWN_ROWS and kind == "step":
            last = _BREAKDOWN_ROWS - 1
            shown = [parts[at * (len(parts) - 1) // last] for at in range(_BREAKDOWN_ROWS)]
        elif len(parts) > _BREAKDOWN_ROWS:
            parts.sort(key=lambda part: -skill(part[1]))
            shown, about = parts[:_BREAKDOWN_ROWS], f" (the weakest of {len(parts):,})"
        keys = {k: title for k, title in SCORE_TITLES.items() if k in scores and k != "coverage"}
        rows = [(name, *(figure(part[key]) for key in keys)) for name, part in shown]
        output.say()
        output.table((kind + about, *keys.values()), rows, numbers=len(keys))
