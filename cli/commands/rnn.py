"""`trainnet rnn train` and `trainnet rnn test` are `train` and `test` as Juice spelled them."""

from pathlib import Path
from typing import Any

import click

from trainnet.cli import options, output
from trainnet.cli.commands.test import show_scores
from trainnet.cli.options import PATH, Options
from trainnet.common.errors import InputError
from trainnet.netcfg.shipped import shipped_config


@click.group(epilog="Example: trainnet rnn train")
def rnn() -> None:
    """Train or score a recurrent network."""


@rnn.command(epilog="Example: trainnet rnn train --file net.yaml")
@click.option("--file", type=PATH, metavar="CONFIG", help="Default: the Mackey-Glass config.")
@options.training(juice_spellings=True)
def train(file: Path | None, **shared: Any) -> None:
    """Train a recurrent config."""
    from trainnet.cli.running import show_new_run

    if file and not _is_config(file) and _is_meant_as_output(file):
        raise InputError(
            f"`--file` names the config to read, and {file} is not one",
            help=f"to say where the result goes, as Juice's `--file` did, write "
            f"`--out {output.quoted(file.with_suffix(''))}`",
            file=file,
        )
    show_new_run(file or shipped_config("mackey-glass"), Options(**shared))


@rnn.command(epilog="Example: trainnet rnn test --file net.yaml")
@click.option(
    "--file",
    type=PATH,
    metavar="CONFIG|MODEL",
    help="A config stands for its newest run. Default: the Mackey-Glass config.",
)
@options.scoring
def test(file: Path | None, data: Path | None, batch: int | None, **shared: Any) -> None:
    """Score a recurrent model."""
    from trainnet.training.newest_run import newest_run

    file = file or shipped_config("mackey-glass")
    model = newest_run(file) if _is_config(file) else file
    show_scores(model, data, batch, Options(**shared))


def _is_config(file: Path) -> bool:
    return file.suffix.lower() in (".yaml", ".yml")


def _is_meant_as_output(file: Path) -> bool:
    return not file.exists() or file.suffix.lower() in (".juice", ".capnp")
