"""Networks and scores, put into words."""

from typing import TYPE_CHECKING

from trainnet.cli import output
from trainnet.netcfg.errors import byte_size, counted

if TYPE_CHECKING:
    from trainnet.training.job import Job
    from trainnet.training.scores import Scores


def network(job: "Job", *, err: bool = False) -> None:
    from trainnet.netcfg.layers.base import leaves

    config, layers = job.config, list(leaves(job.config.layers))
    kind = "sequence" if config.input.is_sequence else ""
    rows = [("input", kind, str(config.input), "")]
    for layer in layers:
        count = f"{layer.parameter_count:,}" if layer.parameter_count else ""
        frozen = " (frozen)" if getattr(layer.spec, "frozen", False) else ""
        rows.append((layer.name, layer.spec.type + frozen, str(layer.output), count))
    output.table(("layer", "type", "output", "parameters"), rows, numbers=1, err=err)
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


def fetching(place: str) -> None:
    output.fact("fetching", place, err=True)


def scores(label: str, scores: "Scores") -> None:
    samples = counted(int(scores["samples"]), "sample")
    if "accuracy" in scores:
        line = f"accuracy {scores['accuracy']:.2%}, loss {scores['loss']:.4g} on {samples}"
    else:
        naive = scores["naive_rmse"]
        verdict = "" if scores["rmse"] < naive else ": the model is not better"
        line = f"RMSE {scores['rmse']:.4g}, MAE {scores['mae']:.4g} on {samples}"
        line += f" (naive RMSE {naive:.4g}{verdict})"
    output.fact(label, line)
