"""A series model's forecasts for windows that are handed to it whole, in their own units."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from trainnet.backends.interface import Array, Backend
from trainnet.common.errors import DataError
from trainnet.data import fitting, labels
from trainnet.data.columns import Columns, Input
from trainnet.data.raw_data import RawData, Timeline, Windows
from trainnet.models.model_file import Model
from trainnet.models.predictions import Predictions, laid_out, results_of, run_model
from trainnet.netcfg.sections.data import WindowedSpec


@dataclass(frozen=True)
class WindowLayout:
    """What the windows [batch, window, inputs] of a series model hold."""

    spec: WindowedSpec
    columns: Columns
    has_amounts: bool  # not classes

    @classmethod
    def of(cls, model: Model) -> "WindowLayout":
        assert isinstance(model.config.data, WindowedSpec)
        columns = model.columns or Columns(inputs=(Input("y"),), targets=("y",))  # Mackey-Glass
        return cls(model.config.data, columns, not model.config.loss.for_classes)

    @property
    def needs_past_targets(self) -> bool:
        return self.has_amounts and (self.spec.relative or bool(self.columns.series))

    @property
    def target_places(self) -> list[int] | None:
        """The input that each target is; None when one of them is no input."""
        places = {target: place for place, target in self.columns.target_inputs.items()}
        targets = range(len(self.columns.targets))
        return [places[at] for at in targets] if len(places) == len(targets) else None

    def past_targets(self, x: Array, is_needed: bool) -> Array:
        """[batch, window, targets]."""
        if (places := self.target_places) is not None:
            return x[..., places]
        if is_needed:
            raise DataError(
                "this needs the targets' past values, and they are not among the model's inputs",
                help="give a DataFrame with the columns that it was trained on",
            )
        return np.zeros((*x.shape[:2], len(self.columns.targets)))

    def end_to_end(self, x: Array, targets: Array) -> RawData:
        """Each of x [batch, rows, inputs] becomes a stretch, or a series, of its own."""
        count, rows, _ = x.shape
        series = np.arange(count).repeat(rows) if self.columns.series else None
        timeline = Timeline(edges=np.arange(count + 1) * rows, series=series)
        return RawData.of(
            "the windows",
            np.ascontiguousarray(x).reshape(count * rows, -1),
            targets.reshape(count * rows, -1),
            windows=Windows.of(self.spec),
            timeline=timeline,
            columns=self.columns,
        )


def predict_windows(
    model: Model, backend: Backend, x: Array, names: Sequence[str] | None
) -> Predictions:
    """The numbers are [batch, outputs], as the ONNX graph gives them. `names` has each window's
    series; one that is not given, or that training never saw, is scaled from the window."""
    layout, scales = WindowLayout.of(model), None
    past, (count, window, _) = layout.past_targets(x, layout.needs_past_targets), x.shape
    if saved := layout.columns.series:
        last_rows = np.arange(count) * window + window - 1
        past = past.astype(np.float64)
        own = np.stack(fitting.history_scales(layout.end_to_end(x, past), last_rows), 1)
        places = np.array(labels.positions(names, list(saved)) if names else [-1] * count)
        fitted = np.array(list(saved.values()))[places]
        both = np.where(places[:, None, None] < 0, own[..., : fitted.shape[2]], fitted)
        scales = both[:, 0], both[:, 1]
    numbers = forecast_windows(model, backend, x, past[:, -1], scales, model.columns)
    rows, steps = np.indices(numbers.shape[:2]).reshape(2, -1)
    results = results_of(model, numbers.reshape(-1, *numbers.shape[2:]), layout.columns.targets)
    columns = laid_out({"row": rows, "step": layout.spec.lead + steps}, own=results)
    return Predictions(numbers.reshape(count, -1), columns)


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
