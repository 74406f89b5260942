"""Forecasts from windows that are given whole, as arrays in the data's own units."""

from collections.abc import Sequence
from functools import partial
from math import prod

import numpy as np

from trainnet.backends.interface import Array
from trainnet.data import labels
from trainnet.data.columns import Columns
from trainnet.data.series.scales import measured_inputs, window_scales
from trainnet.models.predictions import (
    Batch,
    Column,
    Predictions,
    in_batches,
    merge_columns,
    result_columns,
    sample_values,
)
from trainnet.models.predictor import Predictor
from trainnet.models.series.finishing import finished, minimum_of
from trainnet.models.series.windows import WindowLayout
from trainnet.network.feed import SourceLayout

Scales = tuple[Array, Array]  # centers and spreads, each [windows, own inputs + targets]


def predict_windows(predictor: Predictor, x: Array, names: Sequence[str] | None) -> Predictions:
    """Forecast from each window of `x`, with numbers [batch, outputs] as the ONNX graph's."""
    model = predictor.model
    layout = WindowLayout.of(model)
    network = NamedWindows(predictor, x.dtype.name, names or [None] * len(x))

    def columns_of(part: slice, numbers: Array) -> dict[str, Column]:
        rows, steps = np.indices(numbers.shape[:2]).reshape(2, -1)
        by_row = numbers.reshape(-1, *numbers.shape[2:])
        places: dict[str, Column] = {"row": part.start + rows, "step": layout.spec.lead + steps}
        return merge_columns(places, own=result_columns(model, by_row, layout.columns.targets))

    def compute(part: slice) -> Batch:
        with np.errstate(all="ignore"):
            numbers = network(x[part], part)
        flat = numbers.reshape(len(numbers), -1)
        return Batch(flat, prod(numbers.shape[:2]), partial(columns_of, part, numbers))

    return Predictions(in_batches(model, len(x), sample_values(model.config), compute))


class WindowNetwork:
    """A series model's network, with each series' own scaling around it."""

    def __init__(
        self, predictor: Predictor, columns: Columns, dtype: str, batch: int | None = None
    ) -> None:
        layout = WindowLayout.of(predictor.model)
        self._is_relative = layout.spec.relative
        self._has_amounts = layout.has_amounts
        config = predictor.model.config
        band = predictor.model.scalers.band
        self._finished = partial(finished, config=config, band=band, least=minimum_of(config))
        self._own = np.array(columns.own_scale, np.intp)
        relative = tuple(columns.target_inputs) if self._is_relative else None
        source = SourceLayout(dtype, len(columns.inputs), 0, has_lengths=False, relative=relative)
        self._network = predictor.network(config, source, batch, layout.spec.window)

    def __call__(self, x: Array, levels: Array | None, scales: Scales | None) -> Array:
        """Run the model on `x` [windows, steps, inputs].

        `levels` has each window's last targets, which `relative` needs. `scales` are for a model
        that scales each series separately. The result is [windows, horizon, targets, quantiles],
        or [windows, 1, classes].
        """
        numbers = self._unfinished(x, levels, scales)
        return self._finished(numbers) if self._has_amounts else numbers

    def _unfinished(self, x: Array, levels: Array | None, scales: Scales | None) -> Array:
        if not self._is_relative:
            levels = None
        if not scales:
            return self._network(x, None, levels)
        center, spread = scales
        width = len(self._own)
        own = (x.take(self._own, 2) - center[:, None, :width]) / spread[:, None, :width]
        x = x.copy()
        x[..., self._own] = own
        if not self._has_amounts:
            return self._network(x)
        center = center[:, width:]
        spread = spread[:, width:]
        numbers = self._network(x, None, None if levels is None else (levels - center) / spread)
        restored: Array = numbers * spread[:, None, :, None] + center[:, None, :, None]
        return restored


class NamedWindows:
    """Forecasts from windows that are all there is to know of their series.

    `names` has each window's series. A window with no name, or with one that training never saw, is
    scaled by its own values.
    """

    def __init__(
        self,
        predictor: Predictor,
        dtype: str,
        names: Sequence[str | None],
        batch: int | None = None,
    ) -> None:
        layout = WindowLayout.of(predictor.model)
        targets = layout.required_target_places() if layout.needs_past_targets else []
        self._targets = np.array(targets, np.intp) if layout.spec.relative else None
        self._measured = np.array(measured_inputs(layout.columns) + targets, np.intp)
        self._network = WindowNetwork(predictor, layout.columns, dtype, batch)
        self._saved: Scales | None = None
        self._is_new: Array | None = None  # [windows, 1], unless training saw every series
        if saved := layout.columns.series:
            places = np.full(len(names), -1)
            if names[0] is not None:
                places = np.array(labels.positions(list(map(str, names)), saved.names))
            fitted = saved.values[places, :, : len(self._measured)]
            self._saved = fitted[:, 0], fitted[:, 1]
            if (places < 0).any():
                self._is_new = places[:, None] < 0

    def __call__(self, x: Array, part: slice | None = None) -> Array:
        """Forecast from `x`, which has all the windows or only this part of them."""
        scales = self._saved
        is_new = self._is_new
        if scales and part:
            scales = scales[0][part], scales[1][part]
            is_new = None if is_new is None else is_new[part]
        if scales and is_new is not None:
            center, spread = window_scales(x.take(self._measured, 2))
            scales = np.where(is_new, center, scales[0]), np.where(is_new, spread, scales[1])
        levels = None if self._targets is None else x[:, -1].take(self._targets, 1)
        return self._network(x, levels, scales)
