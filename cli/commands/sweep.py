"""The command that searches a config's `sweep` section."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from trainnet.cli import options, output
from trainnet.cli.options import PATH, Options
from trainnet.common.errors import ConfigError, InputError
from trainnet.common.extras import require_extra

if TYPE_CHECKING:
    from trainnet.training.job import Job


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
@click.option("--storage", metavar="URL", help="A database. Default: a journal in the folder.")
@options.tuning()
@click.option("--weights", type=PATH, metavar="FILE", help="Start each trial from these tensors.")
@click.option("--out", type=PATH, metavar="DIR", help="Default: this sweep's own under runs/.")
@options.computing
@options.reporting
def sweep(config: Path, trials: int, storage: str | None, **given: Any) -> None:
    """Search a config's `sweep` section for the best values.

    The same command again goes on where it stopped, or shares the work if it is still running.
    """
    from trainnet.training.ranks import launcher

    chosen, place = Options(**given), launcher.place()
    job = chosen.job(config)
    _require_sweep(job, chosen)
    require_extra("sweep", "`sweep`")

    from trainnet.cli import sweep_views
    from trainnet.workflows.sweep.locks import locked
    from trainnet.workflows.sweep.search import Search
    from trainnet.workflows.sweep.space import Space
    from trainnet.workflows.sweep.stores import storage_failures

    if not place.rank:
        output.report(job.config.warnings)
    with storage_failures():
        search = Search(Space(job, chosen.weights), chosen.open_backend(), chosen.out, storage)
        with sweep_views.following(search, trials, is_first=not place.rank) as view:
            search.run(trials, view.trial_ended, view.waiting)
        if place.rank:
            return
        with locked(search.folder):
            sweep_views.write_table(search)
            winner = search.winner()
        sweep_views.sum_up(search, winner, chosen.as_json)


def _require_sweep(job: "Job", chosen: Options) -> None:
    draft = job.config.draft
    if not draft.sweep:
        raise ConfigError(
            "the config has no `sweep` section",
            help="add one, such as `sweep: {solver.learning_rate: [0.001, 0.01, 0.1]}`",
            key="sweep",
            file=draft.source.name,
        )
    swept = {dimension.key: dimension for dimension in draft.sweep}
    for override in chosen.overrides():
        if override.key in swept:
            raise InputError(
                f"`{override.option}` sets `{override.key}`, which the sweep searches",
                help="leave out the option, or remove the key from `sweep`",
                key=f"sweep.{override.key}",
                span=swept[override.key].node.place,
            )
