"""Applies a trained model to a file or a DataFrame. `trainnet predict` starts here."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from trainnet.common.errors import InputError
from trainnet.common.listener import Listener
from trainnet.models import array_inputs
from trainnet.models.predictions import Predictions, predict_samples
from trainnet.models.predictor import Predictor
from trainnet.netcfg.sections.data import WindowedSpec

if TYPE_CHECKING:
    import pandas as pd


def predict(
    predictor: Predictor,
    source: "Path | pd.DataFrame",
    listener: Listener,
    steps: int | None = None,
    every_window: bool = False,
) -> Predictions:
    """Predict each sample of `source`, or for a series the `steps` after its end.

    With `every_window`, a series is instead predicted from each of its windows.
    """
    model = predictor.model
    given = array_inputs.of_series_file(model, source)
    if given:
        given.pop("y", None)
        return array_inputs.predict(predictor, given, listener, steps, every_window, str(source))
    if isinstance(model.config.data, WindowedSpec):
        from trainnet.models.forecast import forecast

        return forecast(predictor, source, listener, steps, every_window)
    if steps:
        raise InputError("`--steps` is for a model of a series", help="leave it out")
    raw_data = model.new_data.read(source, needs_targets=False)
    for finding in raw_data.warnings:
        listener.warned(finding)
    return predict_samples(predictor, raw_data, listener)


def predict_files(predictor: Predictor, files: Sequence[Any], listener: Listener) -> Predictions:
    """Predict for pictures or sounds. Each is a file, a folder, or one of Pillow's pictures."""
    raw_data = predictor.model.new_data.media.read_each(files, "the list")
    for finding in raw_data.warnings:
        listener.warned(finding)
    return predict_samples(predictor, raw_data, listener)
