"""`trainnet load-dataset` fills the cache with a built-in data set."""

from pathlib import Path

import click

from trainnet.cli import options, output, summaries
from trainnet.cli.options import PATH


@click.command("load-dataset", epilog="Example: trainnet load-dataset fashion --from Downloads")
@click.argument("name", type=click.Choice(["mnist", "fashion"], case_sensitive=False))
@click.option("--from", "source", type=PATH, metavar="DIR", help="A folder with the IDX files.")
@options.reporting
def load_dataset(name: str, source: Path | None, as_json: bool) -> None:
    """Check a built-in data set, and fetch it if need be."""
    from trainnet.common.home import home
    from trainnet.data.readers.fetching import fetch

    # MNIST's files come with trainnet, so checking them fetches nothing.
    on_fetch = summaries.fetching if name == "fashion" else lambda place: None
    folder = fetch(name, home(), on_fetch, source)
    if as_json:
        output.say_result({"dataset": name, "folder": str(folder)})
    else:
        output.fact("ready", f"{name}, checked, in {folder}")
