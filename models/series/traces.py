"""Forecasts beside the true values, as lines to draw. Each has a bounded number of points."""

from dataclasses import dataclass, field

import numpy as np

from trainnet.backends.interface import Array
from trainnet.common.wording import counted
from trainnet.data.raw_data import RawData
from trainnet.data.series.times import SECOND, Times
from trainnet.models.forward import median_weights, quantiles_of
from trainnet.netcfg.sections.loss import LossSpec

MAX_PANELS = 12
_MAX_POINTS = 2000


@dataclass(frozen=True)
class Band:
    label: str
    low: Array
    high: Array


@dataclass(frozen=True)
class Trace:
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
    """`amounts` is [points, quantiles]."""
    shares = quantiles_of(loss)
    label = f"{100 * min(shares):g}% to {100 * max(shares):g}%"
    band = Band(label, amounts[:, 0], amounts[:, -1]) if len(shares) > 1 else None
    return amounts @ median_weights(loss), band


def axis_of(times: Times) -> Array:
    return times.wall.view("datetime64[us]") if times.are_dates else times.instants / SECOND


def places_of(raw_data: RawData, rows: Array) -> Array:
    """Where rows of one series lie on a time axis."""
    timeline = raw_data.timeline
    assert timeline
    if timeline.times is not None:
        return axis_of(timeline.times[rows])
    return rows - _first_row(raw_data, int(rows[0]))


def _first_row(raw_data: RawData, row: int) -> int:
    series = raw_data.timeline.series if raw_data.timeline else None
    return 0 if series is None else int(np.searchsorted(series, series[row]))


def in_own_units(raw_data: RawData, row: int, target: int, values: Array) -> Array:
    """Undoes the scaling that this row's series had for itself."""
    timeline = raw_data.timeline
    if not timeline or timeline.scales is None or timeline.center is None:
        return values
    assert timeline.spread is not None
    place = timeline.scales[row], target
    raw: Array = values * timeline.spread[place] + timeline.center[place]
    return raw


def truth_of(raw_data: RawData, rows: Array, target: int) -> Array:
    values = in_own_units(raw_data, int(rows[0]), target, raw_data.targets[rows, target])
    if raw_data.filled is None:
        return values
    return np.where(raw_data.filled[rows, target], np.nan, values)


def target_name(raw_data: RawData, target: int) -> str:
    if raw_data.columns:
        return raw_data.columns.targets[target]
    return "value" if raw_data.windows else f"y{target}" if raw_data.targets[0].size > 1 else "y"


def title_of(raw_data: RawData, row: int, about: str) -> str:
    timeline = raw_data.timeline
    if not timeline or timeline.series is None:
        return about
    return f"{timeline.names[timeline.series[row]]}: {about}"


@dataclass(frozen=True)
class ForecastPlot:
    """What `predict` made of a series, before it became a table."""

    raw_data: RawData
    loss: LossSpec
    origins: Array  # the last row that each forecast saw
    numbers: Array  # [origins, steps, targets, quantiles]
    is_past_the_end: bool
    times: Times | None = None  # of each origin's steps, past the end

    @property
    def _groups(self) -> list[Array]:
        """The forecasts of each series."""
        timeline, numbers = self.raw_data.timeline, np.arange(len(self.origins))
        if not timeline or timeline.series is None:
            return [numbers]
        return np.split(numbers, np.flatnonzero(np.diff(timeline.series[self.origins])) + 1)

    @property
    def panels(self) -> int:
        return len(self._groups) * int(self.numbers.shape[2])

    def traces(self) -> list[Trace]:
        """The first panels."""
        draw = self._ahead if self.is_past_the_end else self._along
        targets = range(self.numbers.shape[2])
        pairs = [(group, target) for group in self._groups[:MAX_PANELS] for target in targets]
        return [draw(*pair) for pair in pairs[:MAX_PANELS]]

    def _ahead(self, group: Array, target: int) -> Trace:
        raw_data, number, steps = self.raw_data, int(group[0]), self.numbers.shape[1]
        assert raw_data.windows
        last, lead = int(self.origins[number]), raw_data.windows.lead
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

    def _along(self, group: Array, target: int) -> Trace:
        raw_data, shown = self.raw_data, group[-_MAX_POINTS:]
        assert raw_data.windows
        rows = self.origins[shown] + raw_data.windows.lead
        about = f"{counted(raw_data.windows.lead, 'step')} ahead"
        about += f", the last {len(shown):,} of {len(group):,}" * (len(shown) < len(group))
        at = places_of(raw_data, rows)
        return Trace(
            title_of(raw_data, int(rows[0]), about),
            target_name(raw_data, target),
            at,
            truth_of(raw_data, rows, target),
            at,
            *median_and_band(self.loss, self.numbers[shown, 0, target]),
        )
