"""`trainnet resume` continues a run."""

from pathlib import Path
from typing import Any

import click

from trainnet.cli import options
from trainnet.cli.options import PATH, Options


@click.command(epilog="Example: trainnet resume runs/my-run --epochs 20")
@click.argument("run", type=PATH)
@click.option("--epochs", metavar="N", help="The new total; the schedule stretches to it.")
@click.option("--data", type=PATH, metavar="PATH", help="Where the data has moved to.")
@click.option("-l", "--learning-rate", metavar="RATE", help="A new rate for the schedule to scale.")
@options.setting("Change a limit, such as train.patience=20. Repeatable.")
@options.tensorboard
@options.computing
@options.reporting
def resume(run: Path, data: Path | None, **shared: Any) -> None:
    """Continue a run from its checkpoint."""
    from trainnet.cli.running import show_run
    from trainnet.training.resume import resume

    given = Options(**shared)
    show_run(lambda setup: resume(run, given.overrides(), setup, data), given)
