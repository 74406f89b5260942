"""`trainnet mnist` trains a shipped config on MNIST."""

from typing import Any

import click

from trainnet.cli import options
from trainnet.cli.options import RECIPE, Options
from trainnet.netcfg.shipped import shipped_config


@click.command(epilog="Example: trainnet mnist conv --batch-size 10")
@click.argument("recipe", type=RECIPE)
@options.training()
def mnist(recipe: str, **shared: Any) -> None:
    """Train a shipped network on MNIST's digits."""
    from trainnet.cli.running import show_new_run

    show_new_run(shipped_config(recipe), Options(**shared))
