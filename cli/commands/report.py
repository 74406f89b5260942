"""`trainnet report` writes a run's page."""

from pathlib import Path
from typing import Any

import click

from trainnet.cli import options, output
from trainnet.cli.options import PATH, Options


@click.command(epilog="Example: trainnet report runs/my-run")
@click.argument("run", type=PATH)
@click.option("--data", type=PATH, metavar="FILE", help="Score this file, not the test split.")
@options.computing
@options.reporting
def report(run: Path, data: Path | None, **shared: Any) -> None:
    """Write a run's curves, scores and mistakes as report.html."""
    from trainnet.cli.progress import Progress
    from trainnet.workflows.report.write_report import write_report

    given = Options(**shared)
    with Progress() as progress:
        path = write_report(run, data, lambda: progress.watch(given.open_backend()), progress)
    if given.as_json:
        output.say_result({"report": str(path)})
    else:
        output.fact("report", str(path))
