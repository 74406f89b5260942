"""`trainnet sweep` searches a config's `sweep` section."""

from contextlib import suppress
from pathlib import Path
from typing import Any

import click

from trainnet.cli import options, output
from trainnet.cli.options import PATH, Options


@click.command(epilog="Example: trainnet sweep net.yaml --trials 50")
@click.argument("config", type=PATH)
@click.option(
    "--trials",
    type=click.IntRange(1),
    default=20,
    show_default=True,
    metavar="N",
    help="The total, with those of earlier and other processes.",
)
@click.option(
    "--at-once",
    type=click.IntRange(1),
    metavar="N",
    help="The most trials to train side by side. Default: half of them, or 10.",
)
@click.option("--storage", metavar="URL", help="A database. Default: a journal in the folder.")
@options.tuning()
@options.weights
@click.option("--out", type=PATH, metavar="DIR", help="Default: this sweep's own under runs/.")
@options.computing
@options.reporting
def sweep(
    config: Path, trials: int, at_once: int | None, storage: str | None, **shared: Any
) -> None:
    """Search a config's `sweep` section for the best values.

    The same command again goes on where it stopped, or shares the work if it is still running.
    """
    from trainnet.cli.sweep_view import SweepProgress, sum_up
    from trainnet.netcfg.parsing.document import read_source
    from trainnet.training.ranks import launcher
    from trainnet.workflows.sweep.run_sweep import run_sweep

    given = Options(**shared)
    place = launcher.place()
    with SweepProgress(is_first_rank=place.rank == 0) as progress, progress.interruptible():
        result = run_sweep(
            read_source(config),
            given.overrides(),
            lambda: progress.watch(given.open_backend()),
            progress,
            trials=trials,
            place=place,
            at_once=at_once,
            out=given.out,
            storage=storage,
        )
    if result and given.as_json:
        output.say_result(result.to_json())
    elif result:
        with suppress(BrokenPipeError):  # the sweep is saved, whether or not anyone reads on
            sum_up(result)
