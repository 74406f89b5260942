"""A series model's forecasts for windows that are handed to it whole, in their own units."""

import numpy as np

from trainnet.backends.interface import Array, Backend
from trainnet.data.columns import Columns
from trainnet.data.recording import Recording, Windows
from trainnet.netcfg.sources import WindowedSpec
from trainnet.training.model import Model
from trainnet.training.predicting import run_model


def forecast_windows(
    model: Model,
    backend: Backend,
    x: Array,
    levels: Array,
    scales: tuple[Array, Array] | None,
    columns: Columns | None,
) -> Array:
    """x is [windows, steps, inputs], and `levels` has each window's last targets. `scales` are each
    window's centers and spreads, when the model scales each series for itself.

    Gives [windows, horizon, targets, quantiles], or [windows, 1, classes].
    """
    assert isinstance(model.config.data, WindowedSpec)
    count, window, _ = x.shape
    x, has_amounts = x.copy(), not model.config.loss.for_classes
    if scales and columns:
        own, (center, spread) = list(columns.own_scale), scales
        x[..., own] = (x[..., own] - center[:, None, : len(own)]) / spread[:, None, : len(own)]
        center, spread = center[:, len(own) :], spread[:, len(own) :]
        levels = (levels - center) / spread if has_amounts else levels
    # Laid end to end, they are a series like the one that training read.
    recording = Recording.of(
        "the windows",
        x.reshape(count * window, -1),
        np.repeat(levels, window, axis=0),
        windows=Windows.of(model.config.data),
        columns=columns,
    )
    numbers = run_model(model, backend, model.config, recording, np.arange(count) * window)
    if scales and has_amounts:
        numbers = numbers * spread[:, None, :, None] + center[:, None, :, None]
    return numbers
