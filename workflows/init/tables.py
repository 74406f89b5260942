"""`init` on a table: the task that it poses, and the keys that read it."""

from pathlib import Path
from typing import Any

import numpy as np

from trainnet.common.errors import DataError, note, warning
from trainnet.common.wording import comma_list, counted, listing
from trainnet.data import labels
from trainnet.data.raw_data import distinct
from trainnet.data.tables import choosing, dates, source
from trainnet.data.tables.encoding import Reading
from trainnet.data.tables.layout import Expected
from trainnet.data.tables.reading import read_table
from trainnet.data.tables.table import Table
from trainnet.data.times import NO_TIME, Times
from trainnet.netcfg.fields import word_for
from trainnet.netcfg.sections.data import ColumnsSpec, SequencesSpec, SeriesSpec, TableSpec
from trainnet.workflows.init import networks, roles, series
from trainnet.workflows.init.config_text import ConfigText, one_or_list

_SPECS: dict[str, type[ColumnsSpec]] = {
    "series": SeriesSpec,
    "sequences": SequencesSpec,
    "table": TableSpec,
}
_SERIES_KEYS = ("horizon", "window", "lead", "resample", "known", "calendar", "season", "relative")


def start_table(
    page: ConfigText, path: Path, wish: SeriesSpec, given: dict[str, Any], memory: int
) -> None:
    """Choose the task, the keys and the network for the table at `path`.

    `given` has the keys that the user set, and `wish` their checked values. The other keys of
    `wish` mean nothing.
    """
    named = wish.target if "target" in given else ()
    table = read_table(path, wish, Expected(named, wish.id or ()), memory)
    targets = tuple(table.find(name, None) for name in named)
    id = tuple(table.find(name, None) for name in wish.id or ())
    time = tuple(table.find(name, None) for name in wish.time or ())
    if "time" not in given:
        time = dates.find_time(table, (*targets, *id), id)
    times = dates.read_times(table, time, wish.time_format, None) if time else None
    if not id and times is not None:
        id = roles.series_id(table, times, (*time, *targets))
    elif not id and "time" not in given and (steps := dates.counters(table, targets)[:1]):
        # Steps that start again with each series are times only within one.
        id = roles.series_id(table, dates.read_times(table, steps, None, None), (*steps, *targets))
        time = dates.find_time(table, (*targets, *id), id) if id else ()
        if time:
            times = dates.read_times(table, time, None, None)
        else:
            id = ()
    target_reason = ""
    if not targets:
        taken = (*time, *id)
        targets = (roles.guess_target(table, taken),)
        if len(table.names) - len(taken) > 1:
            target_reason = "a guess; `--target` picks another column"
    kind, id = _task(table, given, targets, time, times, id)
    if kind == "series" and not id and times is not None and "resample" not in given:
        _require_one_series(table, times)
    page.data = {"source": (kind, ""), **page.data}
    page.choose("target", one_or_list(targets), target_reason)
    keys: dict[str, Any] = {"target": targets, "missing": "fill"}
    if kind != "table":
        keys |= {"time": time, "id": id}
        if id:
            page.choose(
                "id", one_or_list(id), counted(table.groups(id).max() + 1, "series", "series")
            )
        page.choose("time", one_or_list(time), "orders the rows" if time else "the file's order")
    elif time:
        advice = "to forecast, give `--horizon`, with `--every 1d` if times repeat"
        page.notes.append(
            note(f"`{time[0]}` does not step through time, so each row is a sample", advice)
        )
    _sentinels(page, table, [name for name in table.names if name not in (*time, *id)], given)
    spec_class = _SPECS[kind]
    chosen = {
        key: getattr(wish, key) for key in (*given, "window") if key in spec_class.model_fields
    }
    keys = chosen | keys | {"source": kind, "path": str(path)}
    spec = spec_class.model_construct(**keys)
    spec = choosing.settled(table, spec)
    if isinstance(spec, SeriesSpec):
        series.start_series(page, table, spec, given, memory)
    else:
        _start_samples(page, table, spec, memory)
    page.notes += table.notes


def _task(
    table: Table,
    given: dict[str, Any],
    targets: tuple[str, ...],
    time: tuple[str, ...],
    times: Times | None,
    id: tuple[str, ...],
) -> tuple[str, tuple[str, ...]]:
    """Return the data source that suits the table, and the column that groups its rows."""
    asked = given.get("source") or ("series" if set(given) & set(_SERIES_KEYS) else None)
    if asked == "series" and not id and times is None:
        id = roles.run_id(table, targets)
    if asked in ("series", "table"):
        return asked, id
    is_words = table.kind(targets[0]) == "word"
    run = id or roles.sequence_id(table, (*time, *targets))
    if asked or (run and (roles.is_fixed_within(table, targets[0], run) or (is_words and time))):
        return "sequences", run
    if times is None or is_words:
        others = [name for name in table.names if name not in targets]
        is_alone = not is_words and all(choosing.unusable(table, name) for name in others)
        return "series" if is_alone else "table", id
    ticks = distinct(times.instants[times.instants != NO_TIME])
    steps = np.diff(times.instants)
    is_ordered = max((steps >= 0).mean(), (steps <= 0).mean()) > 0.95 if len(steps) else True
    is_regular = Times(ticks, are_dates=times.are_dates).skips() < 0.25 * len(ticks)
    is_series = id or (len(ticks) > 0.75 * len(table) and (is_ordered or is_regular))
    if is_series:
        return "series", run
    return "table", ()


def _require_one_series(table: Table, times: Times) -> None:
    moments = len(distinct(times.instants))
    if moments < len(table) / 1.5:
        raise DataError(
            f"{table.origin} has {len(table):,} rows but only {moments:,} different times, and no "
            "one column tells them apart",
            help="for many series, join the columns that name one (such as store and item) into "
            "one; to add up each day's rows, give `--every 1d --set data.resample.how=sum`",
            file=table.origin,
        )


def _sentinels(page: ConfigText, table: Table, names: list[str], given: dict[str, Any]) -> None:
    """Warn of values like -9999, and count as gaps those that no column has as a real value."""
    sure = []
    for value, counts in roles.sentinels(table, names).items():
        others = (name for name in names if name not in counts and table.kind(name) == "number")
        is_sure = "missing_values" not in given and not any(
            (table.numbers(name) == value).any() for name in others
        )
        shown = word_for(value)
        where = listing(counts, 4)
        cells = counted(sum(counts.values()), "cell")
        message = f"{shown} looks like a stand-in for a gap, in {cells} of {where}"
        if is_sure:
            advice = "it is listed in `missing_values`; remove it there if it is a real value"
            sure.append(int(value) if value.is_integer() and abs(value) < 1e15 else value)
        else:
            advice = f"if it is one, add `missing_values: [{shown}]` to `data`"
        page.notes.append(warning("data.missing_values", message, advice))
    if sure:
        page.data["missing_values"] = sure, "they seem to stand for gaps"
        table.missing_values = [str(value) for value in sure]


def _start_samples(page: ConfigText, table: Table, spec: ColumnsSpec, memory: int) -> None:
    """Choose the keys and the network where each row, or each sequence, is a sample."""
    targets = spec.target or ()
    features = spec.features or ()
    has_classes = len(targets) == 1 and roles.has_classes(table, targets[0])
    has_classes &= "loss" not in page.sections
    reading = Reading(spec, None, has_classes, True, memory)
    lacking = series.gap_fraction(table, reading)
    if lacking is not None:
        policy = "drop" if lacking < 0.2 and not isinstance(spec, SequencesSpec) else "fill"
        how = "they are left out" if policy == "drop" else "each takes the value above it"
        page.choose("missing", policy, f"{lacking:.2%} of the rows have gaps; {how}")
        reading = Reading(
            spec.model_copy(update={"missing": policy}), None, has_classes, True, memory
        )
    raw_data = source.raw_data_of(table, reading)
    samples = raw_data.rows * 7 // 10  # in the training split
    what = listing(targets)
    if has_classes:
        page.facts.append(("classes", comma_list(labels.classes_of(raw_data), 10)))
        what = f"which of {len(raw_data.distinct_targets):,} classes {what} is"
        comment = "for amounts, write `mse`" if table.is_typed(targets[0]) else ""
        page.sections["loss"] = "cross_entropy", comment
    page.sections.setdefault("loss", ("mse", ""))
    if isinstance(spec, SequencesSpec):
        assert raw_data.columns
        per_step = raw_data.columns.per_step
        page.title = f"Tells {what}, for each {'step' if per_step else 'sequence'}."
        networks.for_sequences(page, samples, per_step)
        return
    page.title = f"Tells {what} from the rest of its row."
    if shape := roles.image_shape(table, features):
        page.sections["input"] = {"shape": shape}, "the columns are an image's pixels"
        networks.for_images(page, samples, shape)
    elif lags := roles.lags(table, features, targets[0]):
        page.choose("features", lags, "earlier values, oldest first")
        page.sections["input"] = {"shape": (len(lags), 1), "sequence": True}, "a step for each"
        networks.for_sequences(page, samples, per_step=False)
    else:
        networks.for_vectors(page, samples)
