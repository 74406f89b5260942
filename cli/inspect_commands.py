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
