"""Forecasts from a table of a series: past its end, or from each of its windows."""

from functools import cached_property, partial
from pathlib import Path

import numpy as np
import pandas as pd

from trainnet.backends.interface import Array
from trainnet.common.errors import DataError, InputError, warning
from trainnet.common.listener import Listener
from trainnet.common.wording import counted, listing
from trainnet.data import fitting
from trainnet.data.dataset import require_samples
from trainnet.data.raw_data import Windows
from trainnet.data.series.scales import scales_at
from trainnet.data.series.trained_rows import were_trained_on
from trainnet.data.tables import encoding
from trainnet.data.tables.reading import Reading
from trainnet.data.tables.rows import Rows, require_whole
from trainnet.data.tables.series import Series, read_series
from trainnet.data.times import Times
from trainnet.models.forecast_windows import Scales, WindowNetwork
from trainnet.models.forward import median_weights, source_layout
from trainnet.models.input_range import InputRange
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
from trainnet.models.series.caveats import caveats
from trainnet.models.series.levels import check_levels
from trainnet.models.series.traces import MAX_PANELS, ForecastPlot
from trainnet.netcfg.sections.data import SeriesSpec
from trainnet.network.plan import scoring_plan

MAX_FORECAST_ROWS = 10_000_000
_WORTH_COMPILING = 2e10  # multiplications, which take a core about as long as compiling does


def forecast(
    predictor: Predictor,
    source: Path | pd.DataFrame,
    listener: Listener,
    steps: int | None,
    every_window: bool,
) -> Predictions:
    """Read the history in `source`, and forecast `steps` past its end or from every window."""
    if steps and every_window:
        raise InputError("`--all` predicts the model's horizon, so it takes no `--steps`")
    table, reading = predictor.model.new_data.open_table(source, needs_targets=True)
    series = read_series(table, reading, latest_only=not every_window)
    forecaster = Forecaster(predictor, series, reading, listener)
    if every_window:
        require_samples(series.raw_data)
    predictions = forecaster.every_window() if every_window else forecaster.past_the_end(steps)
    for finding in dict.fromkeys(table.notes):
        listener.warned(finding)
    return predictions


def _part(scales: Scales | None, part: slice) -> Scales | None:
    return scales and (scales[0][part], scales[1][part])


class Forecaster:
    """Makes forecasts from a history that has been read."""

    def __init__(
        self, predictor: Predictor, series: Series, reading: Reading, listener: Listener
    ) -> None:
        assert isinstance(reading.spec, SeriesSpec)
        assert series.raw_data.columns
        self.predictor = predictor
        self.series = series
        self.reading = reading
        self.model = predictor.model
        self.listener = listener
        self.spec = reading.spec
        self.columns = series.raw_data.columns
        self.raw_data = series.raw_data
        self.history = series.history

    def _scales(self, last_rows: Array) -> Scales | None:
        return scales_at(self.raw_data, last_rows) if self.columns.series else None

    def every_window(self) -> Predictions:
        """Forecast from each window of the history, with the true values alongside."""
        raw_data = self.raw_data
        spec = self.spec
        network = self._network()
        ids = raw_data.sample_ids
        covering = np.append(ids[:: spec.window], ids[-1])
        InputRange(self.model).check(raw_data, covering, self.listener)
        scales = self._scales(ids + spec.window - 1)

        def compute(part: slice) -> Batch:
            last = ids[part] + spec.window - 1
            x = raw_data.samples(ids[part]).reshape(len(last), spec.window, -1)
            with np.errstate(all="ignore"):
                numbers = network(x, raw_data.targets[last], _part(scales, part))
            columns = partial(self._beside_truth, last, numbers)
            return Batch(numbers.reshape(len(last), -1), len(last) * spec.horizon, columns)

        batches = partial(
            in_batches, self.model, len(ids), sample_values(self.model.config), compute
        )

        def plot_data() -> ForecastPlot:
            shape = (-1, spec.horizon, len(spec.target), self.model.config.loss.outputs_each)
            first_steps = [batch.numbers.reshape(shape)[:, :1].copy() for batch in batches()]
            return ForecastPlot(
                raw_data,
                self.model.config.loss,
                ids + spec.window - 1,
                np.concatenate(first_steps),
                is_past_the_end=False,
            )

        return Predictions(batches(), plot_data)

    def _beside_truth(self, last_rows: Array, numbers: Array) -> dict[str, Column]:
        """Make the columns for the windows that end at `last_rows`."""
        raw_data = self.raw_data
        spec = self.spec
        origins = np.repeat(last_rows, spec.horizon)
        steps = np.tile(spec.lead + np.arange(spec.horizon), len(last_rows))
        rows = origins + steps
        truth: dict[str, Column] = {}
        for at, name in enumerate(spec.target):
            values = raw_data.targets[rows, at].astype(object)
            if raw_data.filled is not None:
                values[raw_data.filled[rows, at]] = ""
            truth[f"{self.history.spelled[name]}_true"] = values
        origin: Column = self.history.source[origins]
        stamps = None
        if self._written_times is not None:
            origin = self._written_times[origins]
            stamps = self._written_times[rows]
        columns = self._columns(numbers, self.history.series[rows], steps, stamps, origin)
        if self._were_trained_on is not None:
            truth["trained"] = self._were_trained_on[rows].astype(int)
        return columns | merge_columns(truth, own=columns)

    @cached_property
    def _were_trained_on(self) -> Array | None:
        return were_trained_on(self.raw_data, self.columns.trained)

    @cached_property
    def _written_times(self) -> Array | None:
        times = self.history.times
        return None if times is None else np.array(times.written(), object)

    def _network(self, batch: int | None = None) -> WindowNetwork:
        return WindowNetwork(self.predictor, self.columns, self.raw_data.dtype, batch)

    def past_the_end(self, steps: int | None) -> Predictions:
        """Forecast after each series' last row. Beyond the horizon, medians are fed back."""
        spec = self.spec
        steps = steps or spec.horizon
        self._require_feedback(steps)
        last_rows = self._origins()
        if len(last_rows) * steps > MAX_FORECAST_ROWS:
            raise InputError(
                f"a forecast can have {MAX_FORECAST_ROWS:,} rows at most", help="lower `--steps`"
            )
        ahead = spec.lead - 1 + max(steps, spec.horizon)
        last_rows = self._with_future(last_rows, ahead)
        self._check_inputs(last_rows, ahead)
        self.history.table.notes.extend(caveats(self.raw_data, self.model.config, last_rows, steps))
        network = self._network(self._batch_for(len(last_rows), rounds=steps // spec.horizon))
        scales = self._scales(last_rows)

        def forecasts(part: slice) -> tuple[Array, Rows, Array]:
            """Return the numbers, the extended rows, and each step's place among those rows."""
            origins = last_rows[part]
            rows = self._extended(origins, ahead)
            later = spec.lead + spec.horizon - 1
            x = encoding.encoded(rows, self.columns, self.reading.memory, later)
            x = x.astype(self.raw_data.dtype).reshape(len(origins), spec.window + ahead, -1)
            levels = self.raw_data.targets[origins]
            with np.errstate(all="ignore"):
                numbers = self._in_rounds(network, x, levels, _part(scales, part), steps)
            first = np.arange(len(x)) * x.shape[1] + spec.window - 1 + spec.lead
            return numbers, rows, (first[:, None] + np.arange(steps)).ravel()

        def compute(part: slice) -> Batch:
            numbers, rows, places = forecasts(part)
            columns = partial(self._future_columns, numbers, rows, places)
            return Batch(numbers.reshape(len(places), -1), len(places), columns)

        def plot_data() -> ForecastPlot:
            numbers, rows, places = forecasts(slice(MAX_PANELS))
            times = None if rows.times is None else rows.times[places]
            loss = self.model.config.loss
            return ForecastPlot(
                self.raw_data, loss, last_rows, numbers, is_past_the_end=True, times=times
            )

        row_values = max(self.raw_data.row_size, self.model.config.output.size // spec.horizon)
        batches = in_batches(
            self.model, len(last_rows), (spec.window + ahead) * row_values, compute
        )
        return Predictions(batches, plot_data)

    def _check_inputs(self, last_rows: Array, ahead: int) -> None:
        """Refuse gaps in the future's `known` values, and warn of inputs unlike training's."""
        known = self.spec.known
        input_range = InputRange(self.model)
        if known:
            future = self._future(last_rows, ahead)
            advice = "a `known` column needs its value in each row of the future"
            require_whole(future, known, advice)
            values = {name: future.values[name] for name in known}
            input_range.check_future(self.raw_data.origin, values, self.listener)
        if not input_range.check(self.raw_data, last_rows - self.spec.window + 1, self.listener):
            check_levels(self.model, self.raw_data, last_rows, self.listener)

    def _future_columns(self, numbers: Array, rows: Rows, places: Array) -> dict[str, Column]:
        stamps = None if rows.times is None else rows.times.written()
        times = None if stamps is None else [stamps[row] for row in places]
        steps = np.tile(self.spec.lead + np.arange(numbers.shape[1]), len(numbers))
        return self._columns(numbers, rows.series[places], steps, times)

    def _in_rounds(
        self, network: WindowNetwork, x: Array, levels: Array, scales: Scales | None, steps: int
    ) -> Array:
        """Forecast a horizon at a time from `x` [series, window + future rows, inputs].

        Each round's medians are written into `x`, where the next round sees them.
        """
        window = self.spec.window
        horizon = self.spec.horizon
        first = network(x[:, :window], levels, scales)
        if steps <= horizon:
            return first[:, :steps]
        numbers = np.empty((len(x), steps, *first.shape[2:]))
        numbers[:, :horizon] = first
        medians = np.empty(numbers.shape[:3])
        weights = median_weights(self.model.config.loss)
        target_inputs = self.columns.target_inputs
        for done in range(horizon, steps, horizon):
            newest = np.s_[done - horizon : done]
            medians[:, newest] = numbers[:, newest] @ weights
            for place, target in target_inputs.items():
                x[:, window + done - horizon : window + done, place] = medians[:, newest, target]
            # The last round starts early, so that it needs no row past the last step.
            start = min(done, steps - horizon)
            more = network(x[:, start : start + window], medians[:, start - 1], scales)
            numbers[:, done : start + horizon] = more[:, done - start :]
        return numbers

    def _batch_for(self, series: int, rounds: int) -> int:
        """Choose training's batch, unless its empty rows cost more than compiling a narrow one."""
        batch = self.model.batch
        plan = scoring_plan(self.model.config, 1, source_layout(self.model.config, self.raw_data))
        wasted = rounds * (batch - series) * sum(op.multiplies for op in plan.ops)
        return series if wasted > _WORTH_COMPILING else batch

    def _require_feedback(self, steps: int) -> None:
        """Refuse to go past the horizon unless the predictions can serve as inputs."""
        spec = self.spec
        foreseen = (*spec.target, *spec.known, *spec.static)
        others = [name for name in self.reading.seen if name not in foreseen]
        if steps <= spec.horizon:
            return
        if others:
            cause = f"the future of {listing(others, 5)} is not known"
        elif spec.lead > 1:
            cause = f"its `lead` is {spec.lead}"
        elif self.model.config.loss.for_classes:
            cause = "it predicts classes"
        else:
            return
        raise InputError(
            f"`--steps {steps}` goes past the model's horizon of {spec.horizon}, and its "
            f"predictions cannot be fed back: {cause}",
            help=f"train with `data.horizon: {steps}`, or with only targets and `known` columns",
        )

    def _origins(self) -> Array:
        """Return the last row of each series that has a whole window at its end."""
        history = self.history
        table = self.history.table
        window = self.spec.window
        raw = self.series.unmended
        if self.spec.missing != "fill":  # a dropped row must not quietly move the origin back
            recent = raw[np.arange(len(raw)) > np.repeat(raw.last_rows, raw.extents[1]) - window]
            advice = f"a forecast needs the last {counted(window, 'row')} whole: mend it"
            require_whole(recent, advice=advice)
        ends = history.last_rows
        assert self.raw_data.timeline
        sizes = ends + 1 - self.raw_data.timeline.segment_starts(ends)
        if sizes.max() < window:
            raise DataError(
                f"a forecast needs the last {counted(window, 'row')} of a series, and "
                f"{table.origin} has {sizes.max():,}",
                help="give the history too, not only the newest rows",
                file=table.origin,
            )
        kept = set(history.series[ends[sizes >= window]].tolist())
        short = [name for at, name in enumerate(history.names) if at not in kept]
        if short and self.spec.pad:
            message = f"skipped {len(short):,} series with too little history: {listing(short, 20)}"
            advice = f"a forecast needs a row with `{self.spec.target[0]}`, and no gap near the end"
            table.notes.append(warning("data.id", message, advice))
        else:
            table.notes.extend(fitting.skipped(short, window))
        last_rows: Array = ends[sizes >= window]
        return last_rows

    def _extended(self, last_rows: Array, ahead: int) -> Rows:
        """Return, for each series, its last window and then `ahead` rows of the future."""
        history = self.history
        future = self.series.future
        window = self.spec.window
        series = history.series[last_rows]
        starts, stops = (np.searchsorted(future.series, series, side) for side in ("left", "right"))
        offsets = np.arange(1 - window, ahead + 1)
        rows = history[(last_rows[:, None] + np.minimum(offsets, 0)).ravel()]
        is_ahead = np.tile(offsets > 0, len(last_rows))
        if self.spec.known:
            given = self._future(last_rows, ahead)
            for name in self.spec.known:
                rows.values[name][is_ahead] = given.values[name]
        if history.times is None or rows.times is None:
            return rows
        instants = rows.times.instants
        zones = rows.times.offsets
        firsts = np.searchsorted(history.series, series) + Windows.of(self.spec).padding
        for at, (first, last, start, stop) in enumerate(
            zip(firsts, last_rows, starts, stops, strict=True)
        ):
            times = self._times_ahead(history.times[first : last + 1], start, stop, ahead)
            place = np.s_[(at + 1) * len(offsets) - ahead : (at + 1) * len(offsets)]
            instants[place] = times.instants
            if zones is not None:
                zones[place] = times.offsets
        return rows

    def _future(self, last_rows: Array, ahead: int) -> Rows:
        """Return the first `ahead` rows that the file lists after each of `last_rows`."""
        future = self.series.future
        starts = np.searchsorted(future.series, self.history.series[last_rows])
        return future[(starts[:, None] + np.arange(ahead)).ravel()]

    def _times_ahead(self, past: Times, start: int, stop: int, ahead: int) -> Times:
        """Return the next `ahead` times. Those in the file come first, as they know holidays."""
        listed = self.series.future.times
        if listed is not None and stop - start >= ahead:
            return listed[start : start + ahead]
        return past.following(ahead, self.columns.rhythm, self.columns.weekdays)

    def _with_future(self, last_rows: Array, ahead: int) -> Array:
        """Keep the last rows of those series whose `known` columns reach `ahead` rows on."""
        history = self.history
        series = history.series[last_rows]
        counts = np.bincount(self.series.future.series, minlength=series[-1] + 1)[series]
        if not self.spec.known or counts.min() >= ahead:
            return last_rows
        need = f"{listing(self.spec.known)} for the next {counted(ahead, 'step')}"
        advice = f"add those rows at the end, with `{self.spec.target[0]}` left blank"
        if counts.max() < ahead:
            given = f"{history.table.origin} has {counted(int(counts.max()), 'row')} of the future"
            raise DataError(
                f"the forecast needs {need}, and {given}", help=advice, file=history.table.origin
            )
        names = [history.names[at] for at in series[counts < ahead]]
        message = f"skipped {len(names):,} series without {need}: {listing(names, 20)}"
        history.table.notes.append(warning("data.known", message, advice))
        kept: Array = last_rows[counts >= ahead]
        return kept

    def _columns(
        self,
        numbers: Array,
        series: Array,
        steps: Array,
        times: Column | None,
        origin: Column | None = None,
    ) -> dict[str, Column]:
        spec = self.spec
        spelled = self.history.spelled
        names = [spelled[name] for name in spec.target]
        results = result_columns(self.model, numbers.reshape(len(steps), *numbers.shape[2:]), names)
        id_column: dict[str, Column] = {name: ids[series] for name, ids in self.history.ids.items()}
        when: dict[str, Column] = {}
        if times is not None and spec.time:
            when = {spelled[spec.time[0]] if len(spec.time) == 1 else "time": times}
        added: dict[str, Column] = {}
        for name, cells in (("origin", origin), ("step", steps)):
            if cells is not None:
                is_taken = name in id_column or name in when
                added[f"{name}_" if is_taken else name] = cells
        return merge_columns(id_column, added, when, own=results)
