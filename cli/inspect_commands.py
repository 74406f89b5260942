"""The commands that look at a config or at this machine."""

import json
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import click

from trainnet.cli import options, output, summaries
from trainnet.cli.options import PATH, Options
from trainnet.common.errors import Diagnostic, InputError
from trainnet.common.wording import byte_size, counted, inert


@click.command(epilog="Example: trainnet validate net.yaml")
@click.argument("configs", metavar="CONFIG...", nargs=-1, required=True, type=PATH)
@options.setting()
@options.reporting
def validate(configs: tuple[Path, ...], **given: Any) -> int:
    """Report every mistake in a config, or show its layers.

    Checks local data files too. Needs no GPU, download or compilation.
    """
    from trainnet.netcfg.layers.base import leaves
    from trainnet.training.job import read_job

    chosen = Options(**given)
    findings: list[Diagnostic] = []
    layers: list[dict[str, object]] = []
    for number, path in enumerate(configs):
        job = None
        try:
            job = read_job(path, chosen.overrides())
            found = job.config.warnings
        except InputError as error:
            found = error.diagnostics
        findings += [replace(item, file=item.file or str(path)) for item in found]
        if number and not chosen.as_json:
            output.say(err=job is None)
        output.report(found)
        if job is None:
            errors = counted(sum(item.severity == "error" for item in found), "error")
            output.say(f"\n{inert(str(path))}: {errors}", err=True)
            continue
        layers += [{"file": str(path), **layer.to_json()} for layer in leaves(job.config.layers)]
        if not chosen.as_json:
            summaries.network(job)
            doubts = sum(item.severity == "warning" for item in found)
            output.fact("ok", f"{path}" + f", with {counted(doubts, 'warning')}" * bool(doubts))
    failures = [item.to_json() for item in findings if item.severity == "error"]
    warnings = [item.to_json() for item in findings if item.severity != "error"]
    if chosen.as_json:
        output.say_json(
            {"ok": not failures, "errors": failures, "warnings": warnings, "layers": layers}
        )
    return InputError.exit_status if failures else 0


@click.command(epilog="Example: trainnet time net.yaml --batch-size 64")
@click.argument("config", type=PATH)
@options.tuning()
@options.computing
@options.reporting
def time(config: Path, **given: Any) -> None:
    """Time a training step, and each layer of it.

    Uses random data when the config has no `data`.
    """
    from trainnet.cli.progress import Progress
    from trainnet.workflows.timing import StepTimer, microseconds

    chosen = Options(**given)
    job = chosen.job(config)
    backend = chosen.open_backend()
    output.report(job.config.warnings)
    summaries.device(backend)
    with Progress(backend):
        timer = StepTimer(job, backend)
        step, layers = microseconds(timer.train, seconds=1), timer.layers()
    if chosen.as_json:
        output.say_json({"ok": True, "us_per_step": step, "layers": list(map(asdict, layers))})
        return
    total = sum(layer.forward_us + layer.backward_us for layer in layers)
    output.table(
        ("layer", "type", "forward us", "backward us", "share"),
        (
            (
                layer.name,
                layer.type,
                *(f"{us:,.1f}" if us else "-" for us in (layer.forward_us, layer.backward_us)),
                f"{(layer.forward_us + layer.backward_us) / total:.0%}",
            )
            for layer in layers
        ),
        numbers=3,
    )
    output.say("\nEach layer is timed alone. A `-` is no work, or work fused into a neighbour.")
    samples = job.plan.batch * job.config.solver.accumulate
    output.fact(
        "step", f"{step:,.1f} us for {samples:,} samples; {samples / step * 1e6:,.0f} a second"
    )


@click.command(epilog="Example: trainnet devices")
@options.reporting
def devices(as_json: bool) -> None:
    """Show what can run here, and why not."""
    from trainnet.models.devices import survey

    found = survey()
    if as_json:
        output.say_json({"ok": True, "devices": list(map(asdict, found))})
        return
    for device in found:
        label = device.backend if device.device is None else f"{device.backend} {device.device}"
        if device.available:
            output.fact(label, f"{device.description}; {byte_size(device.free_bytes or 0)} free")
        else:
            output.fact(label, f"not available: {device.description}")
            output.fact("", f"help: {device.help}")


@click.command(epilog="Example: trainnet schema > trainnet.schema.json")
@options.reporting
def schema(as_json: bool) -> None:
    """Print the config format as JSON Schema, for editors."""
    from trainnet.netcfg.schema import json_schema

    output.say(json.dumps(json_schema(), indent=None if as_json else 2))
