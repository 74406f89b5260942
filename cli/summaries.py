"""Prints a network, its device and its scores."""

from typing import TYPE_CHECKING

from trainnet.cli import output
from trainnet.common.wording import byte_size, comma_list, counted
from trainnet.models.scoring.skill import skill
from trainnet.workflows.report.summaries import (
    BREAKDOWN_SCORES,
    CLASS_TITLES,
    LAYER_TITLES,
    SCORE_NAMES,
    class_row,
    layer_rows,
    score_lines,
    score_text,
    spread_line,
    weakest_line,
)

if TYPE_CHECKING:
    from trainnet.backends.interface import Backend
    from trainnet.models.scoring.scores import Scores
    from trainnet.training.ensembles.trainer import EnsembleResult
    from trainnet.training.job import Job
    from trainnet.training.result import Result

_BREAKDOWN_ROWS = 8


def network(job: "Job", *, err: bool = False) -> None:
    """Print the table of layers, and a line each for the network, the data and the solver."""
    config = job.config
    output.table(LAYER_TITLES, layer_rows(config), numbers=1, err=err)
    output.say(err=err)
    total = counted(config.parameter_count, "parameter")
    memory = f"{byte_size(job.nbytes)} to train in batches of {job.plan.batch:,}"
    output.fact("network", f"{config.name}: {total}, {memory}", err=err)
    if job.dataset:
        parts = [f"{size:,} {name}" for name, size in job.dataset.sizes.items() if size]
        if config.classes:
            parts.append(f"{len(config.classes):,} classes")
        parts.append(byte_size(job.dataset.nbytes))
        output.fact("data", f"{job.dataset.spec.source}: {', '.join(parts)}", err=err)
    solver = config.solver
    rule = f"{solver.type} at rate {solver.learning_rate:g}"
    if solver.schedule != "fixed":
        rule += f", {solver.schedule}"
    output.fact("solver", f"{rule}; loss {config.loss.type}", err=err)


def device(backend: "Backend") -> None:
    output.fact("device", f"{backend.name}: {backend.describe()}", err=True)


def fetching(place: str) -> None:
    output.fact("fetching", place, err=True)


def scores(label: str, scores: "Scores") -> None:
    for number, line in enumerate(score_lines(scores)):
        output.fact("" if number else label, line)


def held_out_scores(result: "Result") -> None:
    """Print a run's scores on the validation and test splits, where it has them."""
    if result.validation:
        scores("validation", result.validation)
    if result.test:
        scores("test", result.test)
    for line in weakest_line(result.test or result.validation or {}):
        output.fact("", line)


def members(result: "EnsembleResult", monitor: str) -> None:
    """Print which members an ensemble has, and its score beside theirs on each held-out split."""
    trained = [member for member in result.members if not member["error"]]
    kept = [member for member in trained if member["kept"]]
    text = f"the model is the mean of {len(kept):,}"
    if len(kept) == 1 < len(trained):
        number = kept[0]["member"]
        text = f"the model is member {number}, which validation picked from {len(trained):,}"
    elif len(kept) < len(trained):
        numbers = comma_list([str(member["member"]) for member in kept], _BREAKDOWN_ROWS)
        text += f" that validation picked from {len(trained):,}: {numbers}"
    if left_out := [str(member["member"]) for member in result.members if member["error"]]:
        text += f"; left out, as they diverged: {comma_list(left_out, _BREAKDOWN_ROWS)}"
    output.fact("members", text)
    for split, together in (("validation", result.validation), ("test", result.test)):
        if together:
            line = spread_line(together, [member[split] for member in trained], monitor)
            output.fact("", f"{split} {line}")


def breakdown(scores: "Scores") -> None:
    """Print a short table each of the scores by class, target, step and series.

    `--json` has every row.
    """
    if "by_class" in scores:
        _class_table(scores)
    keys = [key for key in BREAKDOWN_SCORES if key in scores and key != "coverage"]
    for kind in ("target", "step", "series"):
        parts = list(scores.get(f"by_{kind}", {}).items())
        if not parts:
            continue
        title = kind
        if len(parts) > _BREAKDOWN_ROWS and kind == "step":  # evenly spaced, from first to last
            gaps = _BREAKDOWN_ROWS - 1
            parts = [parts[at * (len(parts) - 1) // gaps] for at in range(_BREAKDOWN_ROWS)]
        elif len(parts) > _BREAKDOWN_ROWS:
            title = f"{kind} (the weakest of {len(parts):,})"
            parts = sorted(parts, key=lambda part: -skill(part[1]))[:_BREAKDOWN_ROWS]
        rows = [(name, *(score_text(key, part[key]) for key in keys)) for name, part in parts]
        output.say()
        output.table((title, *(SCORE_NAMES[key] for key in keys)), rows, numbers=len(keys))


def _class_table(scores: "Scores") -> None:
    from trainnet.models.scoring.classes import weakest_classes

    classes = weakest_classes(scores)
    title = "class"
    if len(classes) > _BREAKDOWN_ROWS:
        title = f"class (the weakest of {len(classes):,})"
    rows = [class_row(*item) for item in classes[:_BREAKDOWN_ROWS]]
    output.say()
    output.table((title, *CLASS_TITLES[1:]), rows, numbers=len(CLASS_TITLES) - 1)
