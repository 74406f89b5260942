"""Networks and scores, put into words."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

from trainnet.cli import output
from trainnet.netcfg.errors import byte_size, counted
from trainnet.training.skill import skill

if TYPE_CHECKING:
    from trainnet.backends.interface import Backend
    from trainnet.netcfg.config import Config
    from trainnet.training.job import Job
    from trainnet.training.scores import Scores

LAYER_TITLES = ("layer", "type", "output", "parameters")
SCORE_TITLES = {
    "rmse": "RMSE",
    "mae": "MAE",
    "naive_rmse": "naive RMSE",
    "seasonal_naive_rmse": "seasonal naive RMSE",
    "coverage": "inside the band",
}
_BREAKDOWN_ROWS = 8


def layer_rows(config: "Config") -> list[tuple[str, ...]]:
    from trainnet.netcfg.layers.base import leaves

    kind = "sequence" if config.input.is_sequence else ""
    rows: list[tuple[str, ...]] = [("input", kind, str(config.input), "")]
    for layer in leaves(config.layers):
        count = f"{layer.parameter_count:,}" if layer.parameter_count else ""
        frozen = " (frozen)" if getattr(layer.spec, "frozen", False) else ""
        rows.append((layer.name, layer.spec.type + frozen, str(layer.output), count))
    return rows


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


def score_lines(scores: "Scores") -> Iterator[str]:
    samples = counted(int(scores["samples"]), "sample")
    if "accuracy" in scores:
        yield f"accuracy {scores['accuracy']:.2%}, loss {scores['loss']:.4g} on {samples}"
        return
    yield f"RMSE {figure(scores['rmse'])}, MAE {figure(scores['mae'])} on {samples}"
    naive = (key for key in SCORE_TITLES if "naive" in key and key in scores)
    listed, gain = (
        ", ".join(f"{SCORE_TITLES[k]} {figure(scores[k])}" for k in naive),
        1 - skill(scores),
    )
    verdict = f"{gain:.{int(gain < 0.1)}%} better" if gain > 0 else "not better"
    yield f"{listed}: the model is {verdict}"
    if "coverage" in scores:
        yield f"{scores['coverage']:.1%} of the true values lie inside the band"


def figure(value: float) -> str:
    return f"{value:,.0f}" if 1e4 <= value < 1e12 else f"{value:.4g}"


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
