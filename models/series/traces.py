"""Turns forecasts and true values into lines to draw, each with a bounded number of points."""

from dataclasses import dataclass, field

import numpy as np

from trainnet.backends.interface import Array
from trainnet.common.wording import counted
from trainnet.data.raw_data import RawData
from trainnet.data.series.changes import series_of_rows
from trainnet.data.times import Times
from trainnet.models.forward import median_weights, quantiles_of
from trainnet.netcfg.sections.loss import LossSpec

MAX_PANELS = 12
_MAX_POINTS = 2000


@dataclass(frozen=True)
class Band:
    """The range between a forecast's lowest and highest quantile."""

    label: str
    low: Array
    high: Array


@dataclass(frozen=True)
class Trace:
    """The lines of one panel: one target of one series."""

    title: str
    target: str
    true_at: Array  # times, or row numbers
    truth: Array  # NaN where a value was filled in
    at: Array
    forecast: Array
    band: Band | None
    naive: dict[str, Array] = field(default_factory=dict)

    @property
    def is_future(self) -> bool:
        return bool(self.at[0] > self.true_at[-1])


def median_and_band(loss: LossSpec, amounts: Array) -> tuple[Array, Band | None]:
    """Split `amounts` [points, quantiles] into the median and, if there is one, the band."""
    quantiles = quantiles_of(loss)
    label = f"{100 * min(quantiles):g}% to {100 * max(quantiles):g}%"
    band = Band(label, amounts[:, 0], amounts[:, -1]) if len(quantiles) > 1 else None
    return amounts @ median_weights(loss), band


def axis_of(times: Times) -> Array:
    return (
        times.wall.view("datetime64[us]") if times.are_dates else times.instants / times.per_number
    )


def places_of(raw_data: RawData, rows: Array) -> Array:
    """Return where rows of one series lie on a time axis."""
    timeline = raw_data.timeline
    assert timeline
    if timeline.times is not None:
        return axis_of(timeline.times[rows])
    return rows - _first_row(raw_data, int(rows[0]))


def _first_row(raw_data: RawData, row: int) -> int:
    """Return the first row of this row's series, after any padding."""
    assert raw_data.timeline
    series = series_of_rows(raw_data)
    return int(np.searchsorted(series, series[row])) + raw_data.timeline.padding


def in_own_units(raw_data: RawData, rows: Array, target: int, values: Array) -> Array:
    """Undo the scaling that was fitted to each row's series alone. `values` is [rows, ...]."""
    scales = raw_data.target_scales
    if not scales:
        return values
    raw: Array = (values.T * scales.spread(rows)[:, target] + scales.center(rows)[:, target]).T
    return raw


def truth_of(raw_data: RawData, rows: Array, target: int) -> Array:
    values = in_own_units(raw_data, rows, target, raw_data.targets[rows, target])
    if raw_data.filled is None:
        return values
    return np.where(raw_data.filled[rows, target], np.nan, values)


def target_name(raw_data: RawData, target: int) -> str:
    if raw_data.columns:
        names = raw_data.columns.targets or raw_data.columns.inputs  # as in an autoencoder
        return str(names[target % len(names)])
    if raw_data.windows:
        return "value"
    return f"y{target}" if raw_data.targets[0].size > 1 else "y"


def title_of(raw_data: RawData, row: int, about: str) -> str:
    timeline = raw_data.timeline
    if not timeline or timeline.series is None:
        return about
    return f"{timeline.names[timeline.series[row]]}: {about}"


@dataclass(frozen=True)
class ForecastPlot:
    """The forecasts that `predict` made, in the form that a plot needs."""

    raw_data: RawData
    loss: LossSpec
    origins: Array  # the last row that each forecast saw
    # [origins, steps, targets, quantiles]. It may lack the steps and origins that are not drawn.
    numbers: Array
    is_past_the_end: bool
    times: Times | None = None  # of each origin's steps, past the end

    @property
    def _groups(self) -> list[Array]:
        """Return, for each series, the indices of its forecasts."""
        timeline = self.raw_data.timeline
        numbers = np.arange(len(self.origins))
        if not timeline or timeline.series is None:
            return [numbers]
        return np.split(numbers, np.flatnonzero(np.diff(timeline.series[self.origins])) + 1)

    @property
    def panels(self) -> int:
        return len(self._groups) * int(self.numbers.shape[2])

    def traces(self) -> list[Trace]:
        """Return the lines of the first `MAX_PANELS` panels."""
        draw = self._future_trace if self.is_past_the_end else self._history_trace
        targets = range(self.numbers.shape[2])
        pairs = [(group, target) for group in self._groups[:MAX_PANELS] for target in targets]
        return [draw(*pair) for pair in pairs[:MAX_PANELS]]

    def _future_trace(self, group: Array, target: int) -> Trace:
        raw_data = self.raw_data
        number = int(group[0])
        steps = self.numbers.shape[1]
        assert raw_data.windows
        last = int(self.origins[number])
        lead = raw_data.windows.lead
        shown = min(max(2 * raw_data.windows.window, 4 * (lead + steps), 36), _MAX_POINTS)
        rows = np.arange(max(last + 1 - shown, _first_row(raw_data, last)), last + 1)
        true_at = places_of(raw_data, rows)
        if self.times is None:
            at = true_at[-1] + lead + np.arange(steps)
        else:
            at = axis_of(self.times[number * steps : (number + 1) * steps])
        return Trace(
            title_of(raw_data, last, f"forecast of {counted(steps, 'step')}"),
            target_name(raw_data, target),
            true_at,
            truth_of(raw_data, rows, target),
            at,
            *median_and_band(self.loss, self.numbers[number, :, target]),
        )

    def _history_trace(self, group: Array, target: int) -> Trace:
        raw_data = self.raw_data
        shown = group[-_MAX_POINTS:]
        assert raw_data.windows
        rows = self.origins[shown] + raw_data.windows.lead
        about = f"{counted(raw_data.windows.lead, 'step')} ahead"
        if len(shown) < len(group):
            about += f", the last {len(shown):,} of {len(group):,}"
        at = places_of(raw_data, rows)
        return Trace(
            title_of(raw_data, int(rows[0]), about),
            target_name(raw_data, target),
            at,
            truth_of(raw_data, rows, target),
            at,
            *median_and_band(self.loss, self.numbers[shown, 0, target]),
        )
