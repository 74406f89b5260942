"""`trainnet fashion` trains a shipped config on Fashion-MNIST."""

from typing import Any

import click

from trainnet.cli import options
from trainnet.cli.options import RECIPE, Options
from trainnet.netcfg.shipped import shipped_config


@click.command(epilog="Example: trainnet fashion lenet")
@click.argument("recipe", type=RECIPE)
@options.training()
def fashion(recipe: str, settings: tuple[str, ...], **shared: Any) -> None:
    """Train a shipped network on Fashion-MNIST's clothes.

    They are fetched on first use.
    """
    from trainnet.cli.running import show_new_run

    settings = ("data.source=fashion", f"name=fashion-{recipe}", *settings)
    config = shipped_config("fashion-best" if recipe == "best" else recipe)
    show_new_run(config, Options(settings=settings, **shared))
