"""The commands that train, and the one that fetches their data."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import click

from trainnet.cli import options, output, running, summaries
from trainnet.cli.options import PATH, Options
from trainnet.common.errors import InputError
from trainnet.netcfg.shipped import shipped_config

_RECIPES = click.Choice(["linear", "mlp", "conv", "lenet", "fast", "best"], case_sensitive=False)


@click.command(epilog="Example: trainnet train net.yaml --epochs 5 --set solver.schedule=cosine")
@click.argument("config", type=PATH)
@options.training()
def train(config: Path, **given: Any) -> None:
    """Train the network that a config describes."""
    running.train(config, Options(**given))


@click.command(epilog="Example: trainnet resume runs/my-run --epochs 20")
@click.argument("run", type=PATH)
@click.option("--epochs", metavar="N", help="The new total; the schedule stretches to it.")
@click.option("--data", type=PATH, metavar="PATH", help="Where the data has moved to.")
@click.option("-l", "--learning-rate", metavar="RATE", help="A new rate for the schedule to scale.")
@options.setting("Change a limit, such as train.patience=20. Repeatable.")
@options.logging
@options.computing
@options.reporting
def resume(run: Path, data: Path | None, **given: Any) -> None:
    """Continue a run from its checkpoint."""
    running.resume(run, data, Options(**given))


@click.command(epilog="Example: trainnet mnist conv --batch-size 10")
@click.argument("recipe", type=_RECIPES)
@options.training()
def mnist(recipe: str, **given: Any) -> None:
    """Train a shipped network on MNIST's digits."""
    running.train(shipped_config(recipe), Options(**given))


@click.command(epilog="Example: trainnet fashion lenet")
@click.argument("recipe", type=_RECIPES)
@options.training()
def fashion(recipe: str, **given: Any) -> None:
    """Train a shipped network on Fashion-MNIST's clothes.

    They are fetched on first use.
    """
    chosen = Options(**given)
    settings = ("data.source=fashion", f"name=fashion-{recipe}", *chosen.settings)
    config = shipped_config("fashion-best" if recipe == "best" else recipe)
    running.train(config, replace(chosen, settings=settings))


@click.command("load-dataset", epilog="Example: trainnet load-dataset fashion --from Downloads")
@click.argument("name", type=click.Choice(["mnist", "fashion"], case_sensitive=False))
@click.option("--from", "source", type=PATH, metavar="DIR", help="A folder with the IDX files.")
@options.reporting
def load_dataset(name: str, source: Path | None, as_json: bool) -> None:
    """Check a built-in data set, and fetch it if need be."""
    from trainnet.common.home import home
    from trainnet.data.readers.fetching import fetch

    on_fetch = summaries.fetching if name == "fashion" else lambda place: None
    folder = fetch(name, home(), on_fetch, source)
    if as_json:
        output.say_json({"ok": True, "dataset": name, "folder": str(folder)})
    else:
        output.fact("ready", f"{name}, checked, in {folder}")


@click.command("train", epilog="Example: trainnet rnn train --file net.yaml")
@click.option("--file", type=PATH, metavar="CONFIG", help="Default: the Mackey-Glass config.")
@options.training(juice_spellings=True)
def rnn_train(file: Path | None, **given: Any) -> None:
    """Train a recurrent config."""
    if file and file.suffix.lower() not in (".yaml", ".yml") and _is_an_output(file):
        raise InputError(
            f"`--file` names the config to read, and {file} is not one",
            help=f"to say where the result goes, as Juice's `--file` did, write "
            f"`--out {output.quoted(file.with_suffix(''))}`",
            file=file,
        )
    running.train(file or shipped_config("mackey-glass"), Options(**given))


def _is_an_output(file: Path) -> bool:
    return not file.exists() or file.suffix.lower() in (".juice", ".capnp")
