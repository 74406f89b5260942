"""`report`."""

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from trainnet.cli import options, output
from trainnet.cli.options import PATH, Options
from trainnet.common.errors import DataError

if TYPE_CHECKING:
    from trainnet.workflows.report.review import Review

REPORT_FILE = "report.html"


@click.command(epilog="Example: trainnet report runs/my-run")
@click.argument("run", type=PATH)
@click.option("--data", type=PATH, metavar="FILE", help="Score this file, not the test split.")
@options.computing
@options.reporting
def report(run: Path, data: Path | None, **given: Any) -> None:
    """Write a run's curves, scores and mistakes as report.html."""
    from trainnet.cli.progress import Progress
    from trainnet.common import writing
    from trainnet.models.model_file import load_model
    from trainnet.training import run_folder
    from trainnet.training.metrics_log import read_metrics
    from trainnet.workflows.report.review import review

    chosen, folder = Options(**given), run_folder.folder_of(run)
    model, history, backend = load_model(folder), read_metrics(folder), chosen.open_backend()
    found: Review | str
    with Progress(backend) as progress:
        try:
            found = review(model, backend, data, progress)
        except DataError as error:
            if data or (folder / REPORT_FILE).exists():  # never replace a report with a poorer one
                raise
            output.report(replace(item, severity="warning") for item in error.diagnostics)
            found = error.diagnostics[0].message
    from trainnet.workflows.report.page import render

    path = folder / REPORT_FILE
    writing.write_atomically(path, render(model, history, found).encode())
    if chosen.as_json:
        output.say_json({"ok": True, "report": str(path)})
    else:
        output.fact("report", str(path))
