"""A trained model, applied to a file or a DataFrame of any kind that suits it."""

from pathlib import Path
from typing import TYPE_CHECKING

from trainnet.backends.interface import Backend
from trainnet.backends.native import host
from trainnet.data.dataset import require_samples
from trainnet.data.new_data import NewData
from trainnet.netcfg.errors import InputError
from trainnet.netcfg.sources import WindowedSpec
from trainnet.training.loop import Listener
from trainnet.training.model import Model
from trainnet.training.predicting import Predictions, predict_samples

if TYPE_CHECKING:
    import pandas as pd

    from trainnet.training.forecasting import Forecaster


def new_data(model: Model) -> NewData:
    return NewData(model.config, model.columns, model.scalers.inputs, host.free_memory())


def forecaster_for(
    model: Model, backend: Backend, source: "Path | pd.DataFrame", latest_only: bool
) -> "Forecaster":
    from trainnet.data.tables.series import read_series
    from trainnet.training.forecasting import Forecaster

    table, reading = new_data(model).open_table(source, needs_targets=True)
    return Forecaster(model, backend, read_series(table, reading, latest_only), reading)


def predict(
    model: Model,
    backend: Backend,
    source: "Path | pd.DataFrame",
    listener: Listener,
    steps: int | None = None,
    every_window: bool = False,
) -> Predictions:
    if not isinstance(model.config.data, WindowedSpec):
        if steps:
            raise InputError("`--steps` is for a model of a series", help="leave it out")
        recording = new_data(model).read(source, needs_targets=False)
        for finding in recording.warnings:
            listener.warned(finding)
        return predict_samples(model, backend, recording)
    if steps and every_window:
        raise InputError("`--all` predicts the model's horizon, so it takes no `--steps`")
    forecaster = forecaster_for(model, backend, source, latest_only=not every_window)
    if every_window:
        require_samples(forecaster.recording)
    predictions = forecaster.every_window() if every_window else forecaster.past_the_end(steps)
    for finding in dict.fromkeys(forecaster.history.table.notes):
        listener.warned(finding)
    return predictions
