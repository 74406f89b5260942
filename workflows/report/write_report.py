"""Writes a run's report.html. `trainnet report` starts here."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from trainnet.backends.interface import Backend
from trainnet.common.errors import DataError
from trainnet.common.listener import Listener
from trainnet.common.writing import write_atomically
from trainnet.models.model_file import load_model
from trainnet.training import run_folder
from trainnet.training.metrics_log import read_metrics
from trainnet.workflows.evaluation_file import load_evaluation
from trainnet.workflows.report.folds_page import render_folds
from trainnet.workflows.report.page import render
from trainnet.workflows.report.review import Review, review

REPORT_FILE = "report.html"


def write_report(
    run: Path, data: Path | None, open_backend: Callable[[], Backend], listener: Listener
) -> Path:
    """Score a run on `data`, or else on its held-out samples, and return the page's path.

    If the run's own data is gone, a first report still shows the network and its curves.
    """
    folder = run_folder.folder_of(run)
    path = folder / REPORT_FILE
    if evaluation := load_evaluation(folder, data):
        write_atomically(path, render_folds(evaluation).encode())
        return path
    model = load_model(folder).for_scoring
    history = read_metrics(folder)
    review_or_reason: Review | str
    try:
        review_or_reason = review(model, open_backend(), data, listener)
    except DataError as error:
        if data or path.exists():  # never replace a report with a poorer one
            raise
        for diagnostic in error.diagnostics:
            listener.warned(replace(diagnostic, severity="warning"))
        review_or_reason = error.diagnostics[0].message
    write_atomically(path, render(model, history, review_or_reason).encode())
    return path
