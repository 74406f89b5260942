"""`trainnet train` trains any config."""

from pathlib import Path
from typing import Any

import click

from trainnet.cli import options
from trainnet.cli.options import PATH, Options


@click.command(epilog="Example: trainnet train net.yaml --epochs 5 --set solver.schedule=cosine")
@click.argument("config", type=PATH)
@options.training()
def train(config: Path, **shared: Any) -> None:
    """Train the network that a config describes."""
    from trainnet.cli.running import show_new_run

    show_new_run(config, Options(**shared))
