"""`trainnet evaluate` scores a config by cross-validation."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from trainnet.cli import options, output, summaries
from trainnet.cli.options import PATH, Options
from trainnet.common.limits import MAX_FOLDS

if TYPE_CHECKING:
    from trainnet.training.ranks.roles import Leader
    from trainnet.workflows.evaluate import Evaluated


@click.command(epilog="Example: trainnet evaluate net.yaml --folds 5")
@click.argument("config", type=PATH)
@click.option(
    "--folds",
    type=click.IntRange(2, MAX_FOLDS),
    default=5,
    show_default=True,
    metavar="K",
    help="How many parts are held out in turn.",
)
@options.tuning()
@options.members
@options.weights
@click.option("--out", type=PATH, metavar="DIR", help="Default: a new folder under runs/.")
@options.computing
@options.reporting
def evaluate(config: Path, folds: int, **shared: Any) -> None:
    """Score a config by cross-validation, or backtest a forecast.

    The folds keep the classes in proportion, or the groups of `data.split.group` whole. A series is
    forecast from successive origins, each time after training on the rows before.
    """
    from trainnet.cli.progress import TrainingProgress
    from trainnet.netcfg.parsing.document import read_source
    from trainnet.training.ranks.run_on_ranks import run_on_ranks
    from trainnet.training.train import RunSetup
    from trainnet.workflows.evaluate import evaluate

    given = Options(**shared)

    def lead(leader: "Leader | None") -> None:
        with TrainingProgress() as progress:
            setup = RunSetup(given.open_backend, progress, leader=leader)
            source = read_source(config)
            overrides = given.overrides()
            result = evaluate(source, overrides, setup, folds, out=given.out)
        if given.as_json:
            output.say_result(result.to_json())
        else:
            _show(result)

    run_on_ranks(lead, given.open_backend)


def _show(result: "Evaluated") -> None:
    from trainnet.workflows.report.summaries import fold_table, weakest_line

    evaluation = result.evaluation
    titles, rows = fold_table(evaluation)
    output.say(err=True)
    output.table(titles, rows, numbers=len(titles) - 1)
    output.say()
    output.fact("folds", f"{len(evaluation.folds):,}, {evaluation.method}")
    summaries.scores("mean", evaluation.pooled)
    for line in weakest_line(evaluation.pooled):
        output.fact("", line)
    output.fact("run", str(result.folder))
    output.fact("next", f"trainnet report {output.quoted(result.folder)}")
