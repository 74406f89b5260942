"""Forecasts from windows that are given whole, as arrays in the data's own units."""

from collections.abc import Sequence

import numpy as np

from trainnet.backends.interface import Array, Backend
from trainnet.data import fitting, labels
from trainnet.data.columns import Columns
from trainnet.data.raw_data import RawData, Windows
from trainnet.models.model_file import Model
from trainnet.models.predictions import Predictions, merge_columns, result_columns, run_model
from trainnet.models.series.windows import WindowLayout
from trainnet.netcfg.sections.data import WindowedSpec


def predict_windows(
    model: Model, backend: Backend, x: Array, names: Sequence[str] | None
) -> Predictions:
    """Forecast from each window of `x`, with numbers [batch, outputs] as the ONNX graph's.

    `names` has each window's series. A window with no name, or with one that training never saw, is
    scaled by its own values.
    """
    layout = WindowLayout.of(model)
    count, window, _ = x.shape
    past = layout.past_targets(x, layout.needs_past_targets)
    saved = layout.columns.series
    scales = None
    if saved:
        last_rows = np.arange(count) * window + window - 1
        past = past.astype(np.float64)
        own = np.stack(fitting.history_scales(layout.end_to_end(x, past), last_rows), 1)
        places = np.array(labels.positions(names, saved.names) if names else [-1] * count)
        fitted = saved.values[places]
        both = np.where(places[:, None, None] < 0, own[..., : fitted.shape[2]], fitted)
        scales = both[:, 0], both[:, 1]
    numbers = forecast_windows(model, backend, x, past[:, -1], scales, model.columns)
    rows, steps = np.indices(numbers.shape[:2]).reshape(2, -1)
    results = result_columns(model, numbers.reshape(-1, *numbers.shape[2:]), layout.columns.targets)
    columns = merge_columns({"row": rows, "step": layout.spec.lead + steps}, own=results)
    return Predictions(numbers.reshape(count, -1), columns)


def forecast_windows(
    model: Model,
    backend: Backend,
    x: Array,
    levels: Array,
    scales: tuple[Array, Array] | None,
    columns: Columns | None,
) -> Array:
    """Run the model on `x` [windows, steps, inputs].

    `levels` has each window's last targets. `scales` has each window's centers and spreads, if the
    model scales each series separately. The result is [windows, horizon, targets, quantiles], or
    [windows, 1, classes].
    """
    assert isinstance(model.config.data, WindowedSpec)
    count, window, _ = x.shape
    x = x.copy()
    has_amounts = not model.config.loss.for_classes
    if scales and columns:
        own = list(columns.own_scale)
        center, spread = scales
        x[..., own] = (x[..., own] - center[:, None, : len(own)]) / spread[:, None, : len(own)]
        center, spread = center[:, len(own) :], spread[:, len(own) :]
        levels = (levels - center) / spread if has_amounts else levels
    # Laid end to end, they are a series like the one that training read.
    raw_data = RawData.of(
        "the windows",
        x.reshape(count * window, -1),
        np.repeat(levels, window, axis=0),
        windows=Windows.of(model.config.data),
        columns=columns,
    )
    numbers = run_model(model, backend, model.config, raw_data, np.arange(count) * window)
    if scales and has_amounts:
        numbers = numbers * spread[:, None, :, None] + center[:, None, :, None]
    return numbers
