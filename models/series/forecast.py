"""Forecasts of a series model: past the end of a file, or from each of its windows."""

from pathlib import Path

import numpy as np
import pandas as pd

from trainnet.backends.interface import Array, Backend
from trainnet.common.errors import DataError, InputError, warning
from trainnet.common.listener import Listener
from trainnet.common.wording import counted, listing
from trainnet.data import fitting
from trainnet.data.dataset import require_samples
from trainnet.data.raw_data import chunks
from trainnet.data.series.times import Times
from trainnet.data.tables import encoding
from trainnet.data.tables.encoding import Reading
from trainnet.data.tables.rows import Rows, require_whole
from trainnet.data.tables.series import Series, read_series
from trainnet.models.forward import median_weights
from trainnet.models.model_file import Model
from trainnet.models.predictions import Column, Predictions, laid_out, results_of
from trainnet.models.series.traces import ForecastPlot
from trainnet.models.series.windows import forecast_windows
from trainnet.netcfg.sections.data import SeriesSpec

MAX_FORECAST_ROWS = 10_000_000


def forecast(
    model: Model,
    backend: Backend,
    source: Path | pd.DataFrame,
    listener: Listener,
    steps: int | None,
    every_window: bool,
) -> Predictions:
    if steps and every_window:
        raise InputError("`--all` predicts the model's horizon, so it takes no `--steps`")
    table, reading = model.new_data.open_table(source, needs_targets=True)
    series = read_series(table, reading, latest_only=not every_window)
    forecaster = Forecaster(model, backend, series, reading)
    if every_window:
        require_samples(series.raw_data)
    predictions = forecaster.every_window() if every_window else forecaster.past_the_end(steps)
    for finding in dict.fromkeys(table.notes):
        listener.warned(finding)
    return predictions


class Forecaster:
    def __init__(self, model: Model, backend: Backend, series: Series, reading: Reading) -> None:
        assert isinstance(reading.spec, SeriesSpec)
        assert series.raw_data.columns
        self.model, self.backend, self.series, self.reading = model, backend, series, reading
        self.spec, self.columns = reading.spec, series.raw_data.columns
        self.raw_data, self.history = series.raw_data, series.history

    def _scales(self, last_rows: Array) -> tuple[Array, Array] | None:
        return fitting.scales_at(self.raw_data, last_rows) if self.columns.series else None

    def every_window(self) -> Predictions:
        raw_data, spec, parts = self.raw_data, self.spec, []
        ids = raw_data.sample_ids
        for part in chunks(ids, spec.window * raw_data.row_size // 16 + 1):
            x, last = (
                raw_data.samples(part).reshape(len(part), spec.window, -1),
                part + spec.window - 1,
            )
            parts.append(self._run(x, raw_data.targets[last], self._scales(last)))
        numbers = np.concatenate(parts)
        origins = np.repeat(ids + spec.window - 1, spec.horizon)
        steps = np.tile(spec.lead + np.arange(spec.horizon), len(ids))
        rows, truth = origins + steps, dict[str, Column]()
        for at, name in enumerate(spec.target):
            values = raw_data.targets[rows, at].astype(object)
            if raw_data.filled is not None:
                values[raw_data.filled[rows, at]] = ""
            truth[f"{self.history.spelled[name]}_true"] = values
        times = self.history.times
        origin: Column = self.history.source[origins]
        if times is not None:
            written = np.array(times.written(), object)
            origin, stamps = written[origins], written[rows]
        columns = self._columns(
            numbers, self.history.series[rows], steps, None if times is None else stamps, origin
        )
        flat = numbers.reshape(len(ids), -1)
        plot_data = ForecastPlot(
            raw_data, self.model.config.loss, ids + spec.window - 1, numbers, False
        )
        return Predictions(flat, columns | laid_out(truth, own=columns), plot_data)

    def _run(self, x: Array, levels: Array, scales: tuple[Array, Array] | None) -> Array:
        return forecast_windows(self.model, self.backend, x, levels, scales, self.columns)

    def past_the_end(self, steps: int | None) -> Predictions:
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
        rows = self._extended(last_rows, ahead)
        later = spec.lead + spec.horizon - 1
        x = encoding.encoded(rows, self.columns.inputs, self.reading.memory, later)
        x = x.astype(self.raw_data.dtype).reshape(len(last_rows), spec.window + ahead, -1)
        scales, levels = self._scales(last_rows), self.raw_data.targets[last_rows]
        numbers = self._run(x[:, : spec.window], levels, scales)
        while (done := numbers.shape[1]) < steps:
            medians = numbers @ median_weights(self.model.config.loss)
            for place, target in self.columns.target_inputs.items():
                x[:, spec.window : spec.window + done, place] = medians[..., target]
            # The last round starts early, so that it needs no row past the last step.
            start = min(done, steps - spec.horizon)
            more = self._run(x[:, start : start + spec.window], medians[:, start - 1], scales)
            numbers = np.concatenate([numbers, more[:, done - start :]], axis=1)
        numbers, step_numbers = numbers[:, :steps], spec.lead + np.arange(steps)
        first = np.arange(len(last_rows)) * (spec.window + ahead) + spec.window - 1
        picked = (first[:, None] + step_numbers).ravel()
        stamps = None if rows.times is None else rows.times.written()
        times = None if stamps is None else [stamps[row] for row in picked]
        steps_column = np.tile(step_numbers, len(last_rows))
        columns = self._columns(numbers, rows.series[picked], steps_column, times)
        when = None if rows.times is None else rows.times[picked]
        plot_data = ForecastPlot(
            self.raw_data, self.model.config.loss, last_rows, numbers, True, when
        )
        return Predictions(numbers.reshape(len(picked), -1), columns, plot_data)

    def _require_feedback(self, steps: int) -> None:
        spec = self.spec
        others = [name for name in self.reading.seen if name not in (*spec.target, *spec.known)]
        if steps <= spec.horizon:
            return
        if others:
            cause = f"the future of {listing(others, 5)} is not known"
        elif spec.lead > 1 or self.model.config.loss.for_classes:
            cause = f"its `lead` is {spec.lead}" if spec.lead > 1 else "it predicts classes"
        else:
            return
        raise InputError(
            f"`--steps {steps}` goes past the model's horizon of {spec.horizon}, and its "
            f"predictions cannot be fed back: {cause}",
            help=f"train with `data.horizon: {steps}`, or with only targets and `known` columns",
        )

    def _origins(self) -> Array:
        """The last row of each series that has a whole window at its end."""
        history, window, table = self.history, self.spec.window, self.history.table
        raw = self.series.unmended
        if self.spec.missing != "fill":  # a dropped row must not quietly move the origin back
            recent = raw[np.arange(len(raw)) > np.repeat(raw.last_rows, raw.extents[1]) - window]
            advice = f"a forecast needs the last {counted(window, 'row')} whole: mend it"
            require_whole(recent, list(raw.values), self.reading.keys, advice)
        ends = history.last_rows
        assert self.raw_data.timeline
        sizes = ends + 1 - self.raw_data.timeline.stretch_starts(ends)
        if sizes.max() < window:
            raise DataError(
                f"a forecast needs the last {counted(window, 'row')} of a series, and "
                f"{table.origin} has {sizes.max():,}",
                help="give the history too, not only the newest rows",
                file=table.origin,
            )
        kept = set(history.series[ends[sizes >= window]].tolist())
        short = [name for at, name in enumerate(history.names) if at not in kept]
        table.notes.extend(fitting.skipped(short, window))
        last_rows: Array = ends[sizes >= window]
        return last_rows

    def _extended(self, last_rows: Array, ahead: int) -> Rows:
        """For each series, its last window and then `ahead` rows of the future."""
        history, future, window = self.history, self.series.future, self.spec.window
        series = history.series[last_rows]
        starts, stops = (np.searchsorted(future.series, series, side) for side in ("left", "right"))
        offsets = np.arange(1 - window, ahead + 1)
        rows = history[(last_rows[:, None] + np.minimum(offsets, 0)).ravel()]
        is_ahead = np.tile(offsets > 0, len(last_rows))
        if self.spec.known:
            given = future[(starts[:, None] + np.arange(ahead)).ravel()]
            advice = "a `known` column needs its value in each row of the future"
            require_whole(given, self.spec.known, self.reading.keys, advice)
            for name in self.spec.known:
                rows.values[name][is_ahead] = given.values[name]
        if history.times is None or rows.times is None:
            return rows
        instants, zones = rows.times.instants, rows.times.offsets
        firsts = np.searchsorted(history.series, series)
        for at, (first, last, start, stop) in enumerate(
            zip(firsts, last_rows, starts, stops, strict=True)
        ):
            times = self._times_ahead(history.times[first : last + 1], start, stop, ahead)
            place = np.s_[(at + 1) * len(offsets) - ahead : (at + 1) * len(offsets)]
            instants[place] = times.instants
            if zones is not None:
                zones[place] = times.offsets
        return rows

    def _times_ahead(self, past: Times, start: int, stop: int, ahead: int) -> Times:
        """The file's own future rows have the last word, since they know of holidays."""
        listed = self.series.future.times
        if listed is not None and stop - start >= ahead:
            return listed[start : start + ahead]
        return past.following(ahead, self.columns.rhythm, self.columns.weekdays)

    def _with_future(self, last_rows: Array, ahead: int) -> Array:
        """Those whose series has the `known` rows that its forecast needs."""
        history, series = self.history, self.history.series[last_rows]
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
        spec, spelled = self.spec, self.history.spelled
        names = [spelled[name] for name in spec.target]
        results = results_of(self.model, numbers.reshape(len(steps), *numbers.shape[2:]), names)
        who = {spelled[spec.id]: np.array(self.history.names, object)[series]} if spec.id else {}
        when: dict[str, Column] = {}
        if times is not None and spec.time:
            when = {spelled[spec.time[0]] if len(spec.time) == 1 else "time": times}
        ours: dict[str, Column] = ({} if origin is None else {"origin": origin}) | {"step": steps}
        ours = {name + "_" * (name in (*who, *when)): cells for name, cells in ours.items()}
        return laid_out({**who}, ours, when, own=results)
