"""`trainnet devices` lists the CPU and the GPUs."""

from dataclasses import asdict

import click

from trainnet.cli import options, output
from trainnet.common.wording import byte_size


@click.command(epilog="Example: trainnet devices")
@options.reporting
def devices(as_json: bool) -> None:
    """Show what can run here, and why not."""
    from trainnet.models.devices import survey

    found = survey()
    if as_json:
        output.say_result({"devices": list(map(asdict, found))})
        return
    for device in found:
        label = device.backend if device.device is None else f"{device.backend} {device.device}"
        if device.available:
            output.fact(label, f"{device.description}; {byte_size(device.free_bytes or 0)} free")
        else:
            output.fact(label, f"not available: {device.description}")
            output.fact("", f"help: {device.help}")
