"""The commands that score a saved model."""

from pathlib import Path
from typing import Any

import click

from trainnet.cli import options, output, summaries
from trainnet.cli.options import PATH, F, Options
from trainnet.netcfg.shipped import shipped_config


def _scoring(function: F) -> F:
    about = "Score every sample of this file, not the test split."
    function = options.reading(options.computing(options.reporting(function)))
    function = click.option(
        "-b",
        "--batch-size",
        "batch",
        type=click.IntRange(1),
        metavar="N",
        help="Samples at a time. Default: as in training.",
    )(function)
    return click.option("--data", type=PATH, metavar="FILE", help=about)(function)


def _test(path: Path, data: Path | None, batch: int | None, given: Options) -> None:
    from trainnet.backends.shortage import batch_advice
    from trainnet.cli.progress import Progress
    from trainnet.models.model_file import load_model, reading_as
    from trainnet.models.test import score_model

    model, backend = reading_as(load_model(path), given.settings), given.open_backend()
    output.fact("model", f"{model.config.name}, from {path}", err=True)
    summaries.device(backend)
    with Progress(backend) as progress, batch_advice("lower `--batch-size`"):
        scores = score_model(model, backend, data, batch, progress)
    if given.as_json:
        output.say_json({"ok": True, **scores})
    else:
        summaries.scores("test", scores)
        summaries.breakdown(scores)


@click.command(epilog="Example: trainnet test runs/my-run --data more.npz")
@click.argument("model", type=PATH)
@_scoring
def test(model: Path, data: Path | None, batch: int | None, **given: Any) -> None:
    """Score a run folder or a model file."""
    _test(model, data, batch, Options(**given))


@click.command("test", epilog="Example: trainnet rnn test --file net.yaml")
@click.option(
    "--file",
    type=PATH,
    metavar="CONFIG|MODEL",
    help="A config stands for its newest run. Default: the Mackey-Glass config.",
)
@_scoring
def rnn_test(file: Path | None, data: Path | None, batch: int | None, **given: Any) -> None:
    """Score a recurrent model."""
    from trainnet.training.newest_run import newest_run

    file = file or shipped_config("mackey-glass")
    is_config = file.suffix.lower() in (".yaml", ".yml")
    _test(newest_run(file) if is_config else file, data, batch, Options(**given))
