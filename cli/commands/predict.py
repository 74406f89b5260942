"""`trainnet predict` applies a model to new data."""

from pathlib import Path
from typing import Any

import click

from trainnet.cli import options, output
from trainnet.cli.options import PATH, Options
from trainnet.common.destinations import require_writable
from trainnet.common.wording import counted


@click.command(epilog="Example: trainnet predict runs/my-run sales.csv --steps 14")
@click.argument("model", type=PATH)
@click.argument("inputs", metavar="INPUT...", nargs=-1, required=True, type=PATH)
@click.option("-o", "--output", "path", type=PATH, metavar="FILE", help="CSV, or .npy for numbers.")
@click.option("--steps", type=click.IntRange(1), metavar="N", help="How far to forecast a series.")
@click.option("--all", "every", is_flag=True, help="Predict every window, with the true values.")
@click.option(
    "--plot", type=PATH, metavar="FILE", help="Draw history and forecast, as .png, .svg or .pdf."
)
@options.reading
@options.computing
@options.reporting
def predict(
    model: Path,
    inputs: tuple[Path, ...],
    path: Path | None,
    steps: int | None,
    every: bool,
    plot: Path | None,
    **shared: Any,
) -> None:
    """Predict classes, numbers or a series' future, as CSV.

    An INPUT is a table, a picture or sound, a folder of those, or a file of arrays or sequences.
    """
    from trainnet.cli.progress import Progress
    from trainnet.models import prediction_file
    from trainnet.models.model_file import load_to_predict, reading_as
    from trainnet.models.predict import predict
    from trainnet.models.predictions import Predictions
    from trainnet.models.predictor import Predictor
    from trainnet.workflows.report.forecast_plot import require_plottable, write_plot

    given = Options(**shared)
    if path:
        require_writable("--output", path, prediction_file.SUFFIXES, inputs)
    loaded = reading_as(load_to_predict(model, Progress()), given.settings)
    if plot:
        require_plottable(loaded, inputs, plot)
    with Progress() as progress:
        predictor = Predictor(loaded, progress.watch(given.open_backend()))
        parts = [predict(predictor, file, progress, steps, every) for file in inputs]
    predictions = Predictions.joined(parts, [str(file) for file in inputs])
    if plot:
        drawn, wanted = write_plot(parts, inputs, plot)
        cut = f", with the first {drawn} of {wanted:,} series and targets" if drawn < wanted else ""
        output.fact("drew", f"{plot}{cut}", err=True)
    drawn_to = {"plot": str(plot)} if plot else {}
    if path:
        rows = prediction_file.save_predictions(predictions, path)
        if given.as_json:
            output.say_result({"rows": rows, "output": str(path), **drawn_to})
        else:
            output.fact("wrote", f"{counted(rows, 'row')} to {path}", err=True)
    elif given.as_json:
        output.say_rows("predictions", prediction_file.json_pieces(predictions), drawn_to)
    else:
        for _, text in prediction_file.csv_pieces(predictions):
            output.write(text)
