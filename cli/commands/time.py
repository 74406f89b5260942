"""`trainnet time` times a training step or prints its plan."""

from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from trainnet.cli import options, output, summaries
from trainnet.cli.diagnostics import show_diagnostics
from trainnet.cli.options import PATH, Options

if TYPE_CHECKING:
    from trainnet.backends.interface import Backend
    from trainnet.training.job import Job
    from trainnet.workflows.list_plan import ListedOp

# The table shows what flows through an op, and `--json` has every tensor.
_FLOWING = {
    "forward": ("input_x", "x", "gates", "weight", "y", "pool_y", "pooling_y"),
    "backward": ("pool_dy", "dy", "weight", "dgates", "y", "dx", "pooling_dx"),
    "update": ("x", "weight"),
}


@click.command(epilog="Example: trainnet time net.yaml --batch-size 64")
@click.argument("config", type=PATH)
@click.option("--plan", is_flag=True, help="List the step's ops in order, without timing them.")
@options.tuning()
@options.computing
@options.reporting
def time(config: Path, plan: bool, **shared: Any) -> None:
    """Time a training step, and each layer of it.

    Uses random data when the config has no `data`.
    """
    from trainnet.netcfg.draft import read_draft
    from trainnet.training.job import runnable_job

    given = Options(**shared)
    job = runnable_job(read_draft(config, given.overrides()), summaries.fetching)
    backend = given.open_backend()
    show_diagnostics(job.config.warnings)
    summaries.device(backend)
    if plan:
        _show_plan(job, backend, given.as_json)
    else:
        _show_times(job, backend, given.as_json)


def _show_plan(job: "Job", backend: "Backend", as_json: bool) -> None:
    from trainnet.workflows.list_plan import list_plan

    ops = list_plan(job.plan, backend)
    if as_json:
        output.say_result({"backend": backend.name, "plan": list(map(asdict, ops))})
        return
    rows = [(op.layer, op.direction, op.op, _shapes(op), " + ".join(op.fused)) for op in ops]
    output.table(("layer", "direction", "op", "tensors", "fused"), rows, numbers=0)


def _shapes(op: "ListedOp") -> str:
    shown = [name for name in _FLOWING[op.direction] if name in op.tensors]
    return " ".join(f"{name}[{','.join(map(str, op.tensors[name]))}]" for name in shown)


def _show_times(job: "Job", backend: "Backend", as_json: bool) -> None:
    from trainnet.cli.progress import Progress
    from trainnet.workflows.timing import time_step

    with Progress() as progress:
        times = time_step(job, progress.watch(backend))
    if as_json:
        output.say_result(asdict(times))
        return
    layers = times.layers
    total = sum(layer.forward_us + layer.backward_us for layer in layers)
    rows = [
        (
            layer.name,
            layer.type,
            _duration(layer.forward_us),
            _duration(layer.backward_us),
            f"{(layer.forward_us + layer.backward_us) / total:.0%}",
        )
        for layer in layers
    ]
    output.table(("layer", "type", "forward us", "backward us", "share"), rows, numbers=3)
    output.say("\nEach layer is timed alone. A `-` is no work, or work fused into a neighbour.")
    samples = job.plan.batch * job.config.solver.accumulate
    speed = f"{samples / times.us_per_step * 1e6:,.0f} a second"
    output.fact("step", f"{times.us_per_step:,.1f} us for {samples:,} samples; {speed}")


def _duration(microseconds: float) -> str:
    return f"{microseconds:,.1f}" if microseconds else "-"
