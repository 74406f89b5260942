"""`trainnet test` scores a saved model."""

from pathlib import Path
from typing import Any

import click

from trainnet.cli import options, output, summaries
from trainnet.cli.options import PATH, Options


@click.command(epilog="Example: trainnet test runs/my-run --data more.npz")
@click.argument("model", type=PATH)
@options.scoring
def test(model: Path, data: Path | None, batch: int | None, **shared: Any) -> None:
    """Score a run folder or a model file."""
    show_scores(model, data, batch, Options(**shared))


def show_scores(path: Path, data: Path | None, batch: int | None, given: Options) -> None:
    from trainnet.backends.shortage import batch_advice
    from trainnet.cli.progress import Progress
    from trainnet.models.model_file import load_model, reading_as, wants_refit
    from trainnet.models.test import score_model

    model = reading_as(load_model(path).for_scoring, given.settings)
    backend = given.open_backend()
    stage = ", before its refit on every row" if wants_refit(model.config) else ""
    output.fact("model", f"{model.config.name}, from {path}{stage}", err=True)
    summaries.device(backend)
    with Progress() as progress, batch_advice("lower `--batch-size`"):
        scores = score_model(model, progress.watch(backend), data, batch, progress)
    if given.as_json:
        output.say_result(scores)
    else:
        summaries.scores("test", scores)
        summaries.breakdown(scores)
