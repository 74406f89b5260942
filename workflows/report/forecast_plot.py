"""Draws the history and the forecast for `predict --plot`."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from trainnet.common.destinations import require_writable
from trainnet.common.errors import InputError
from trainnet.common.writing import write_atomically
from trainnet.models.model_file import Model
from trainnet.models.predictions import Predictions
from trainnet.models.series.traces import MAX_PANELS


def require_plottable(model: Model, inputs: Sequence[Path], path: Path) -> None:
    """Refuse a plot that cannot be drawn or saved, before anything is predicted."""
    data = model.config.data
    if not (data and data.is_series) or model.config.loss.for_classes:
        raise InputError(
            "`--plot` draws a series' numbers, and this model does not forecast any",
            help="leave it out; `trainnet report RUN` shows any model's results",
        )
    require_writable("--plot", path, (".png", ".svg", ".pdf"), inputs)


def write_plot(parts: Sequence[Predictions], inputs: Sequence[Path], path: Path) -> tuple[int, int]:
    """Draw each input's predictions. Return the number of panels drawn, and of those wanted."""
    from trainnet.workflows.report import charts

    pairs = zip(inputs, parts, strict=True)
    plots = [(file, part.plot_data()) for file, part in pairs if part.plot_data]
    if not plots:
        advice = "give the series itself, as a table or as [rows, inputs]"
        raise InputError("`--plot` draws a history, not separate windows", help=advice)
    traces = [
        replace(trace, title=f"{file.name}, {trace.title}") if len(inputs) > 1 else trace
        for file, plot in plots[:MAX_PANELS]
        for trace in plot.traces()
    ][:MAX_PANELS]
    write_atomically(path, charts.forecasts(traces, path.suffix.lower()[1:]))
    return len(traces), sum(plot.panels for _, plot in plots)
