"""`predict`, and the CSV that it writes."""

import io
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from trainnet.cli import options, output
from trainnet.cli.options import PATH, Options
from trainnet.common.destinations import require_writable
from trainnet.common.errors import InputError
from trainnet.common.wording import counted

if TYPE_CHECKING:
    from trainnet.models.model_file import Model
    from trainnet.models.predictions import Predictions


def _lists(predictions: "Predictions") -> dict[str, list[Any]]:
    import numpy as np

    def plain(cells: Any) -> list[Any]:
        if isinstance(cells, np.ndarray):
            return list(cells.tolist())
        return [cell.item() if isinstance(cell, np.generic) else cell for cell in cells]

    return {name: plain(cells) for name, cells in predictions.columns.items()}


def _as_csv(predictions: "Predictions") -> str:
    columns = _lists(predictions)
    return output.as_csv(list(columns), zip(*columns.values(), strict=True))


def _save(predictions: "Predictions", path: Path) -> None:
    import numpy as np

    from trainnet.common.writing import write_atomically

    content = io.BytesIO()
    if path.suffix.lower() == ".npy":
        np.save(content, predictions.numbers)
    else:
        content.write(_as_csv(predictions).encode())
    write_atomically(path, content.getvalue())


def _plot(parts: list["Predictions"], inputs: tuple[Path, ...], path: Path) -> None:
    from trainnet.common.writing import write_atomically
    from trainnet.models.series.traces import MAX_PANELS
    from trainnet.workflows.report import charts

    plot_parts = [(file, p.plot_data) for file, p in zip(inputs, parts, strict=True) if p.plot_data]
    if not plot_parts:
        advice = "give the series itself, as a table or as [rows, inputs]"
        raise InputError("`--plot` draws a history, not separate windows", help=advice)
    traces = [
        replace(trace, title=f"{file.name}, {trace.title}") if len(inputs) > 1 else trace
        for file, plot_data in plot_parts[:MAX_PANELS]
        for trace in plot_data.traces()
    ][:MAX_PANELS]
    write_atomically(path, charts.forecasts(traces, path.suffix.lower()[1:]))
    total = sum(plot_data.panels for _, plot_data in plot_parts)
    cut = f", with the first {len(traces)} of {total:,} series and targets" * (total > len(traces))
    output.fact("drew", f"{path}{cut}", err=True)


def _require_forecaster(model: "Model") -> None:
    data = model.config.data
    if not (data and data.is_series) or model.config.loss.for_classes:
        raise InputError(
            "`--plot` draws a series' numbers, and this model does not forecast any",
            help="leave it out; `trainnet report RUN` shows any model's results",
        )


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
    **given: Any,
) -> None:
    """Predict classes, numbers or a series' future, as CSV.

    An INPUT is a table, a picture, a folder of pictures, or a file of arrays or sequences.
    """
    from trainnet.cli.progress import Progress
    from trainnet.models import predict
    from trainnet.models.model_file import load_model, reading_as
    from trainnet.models.predictions import Predictions

    chosen = Options(**given)
    if path:
        require_writable("--output", path, (".csv", ".txt", ".npy"), inputs)
    loaded, backend = reading_as(load_model(model), chosen.settings), chosen.open_backend()
    if plot:
        _require_forecaster(loaded)
        require_writable("--plot", plot, (".png", ".svg", ".pdf"), inputs)
    with Progress(backend) as progress:
        parts = [predict.predict(loaded, backend, file, progress, steps, every) for file in inputs]
    predictions = Predictions.joined(parts, [str(file) for file in inputs])
    count = len(next(iter(predictions.columns.values())))
    if plot:
        _plot(parts, inputs, plot)
    if path:
        _save(predictions, path)
    if chosen.as_json:
        columns = {} if path else _lists(predictions)
        rows = [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]
        result = {"output": str(path)} if path else {"predictions": rows}
        drawn = {"plot": str(plot)} if plot else {}
        output.say_json({"ok": True, "rows": count, **result, **drawn})
    elif path:
        output.fact("wrote", f"{counted(count, 'row')} to {path}", err=True)
    else:
        output.say(_as_csv(predictions).removesuffix("\n"))
