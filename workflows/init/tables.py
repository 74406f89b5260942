"""`init` on a table: the task that it poses, and the keys that read it."""

import re
from pathlib import Path
from typing import Any

from trainnet.common.errors import DataError, note, warning
from trainnet.common.wording import counted, listing
from trainnet.data import labels
from trainnet.data.raw_data import distinct
from trainnet.data.tables import choosing, dates, source, wide
from trainnet.data.tables.encoding import Reading
from trainnet.data.tables.ids import id_without_times, may_be_id
from trainnet.data.tables.keys import (
    Keys,
    find_keys,
    require_no_stray_times,
    require_no_turning_back,
)
from trainnet.data.tables.layout import Expected
from trainnet.data.tables.reading import read_table
from trainnet.data.tables.table import Table
from trainnet.netcfg.fields import word_for
from trainnet.netcfg.sections.data import (
    ColumnsSpec,
    LogSpec,
    SequencesSpec,
    SeriesSpec,
    SplitSpec,
    TableSpec,
)
from trainnet.workflows.init import (
    groups,
    logs,
    losses,
    networks,
    roles,
    sequence_networks,
    series,
    summary,
)
from trainnet.workflows.init.config_text import ConfigText, one_or_list

_SPECS: dict[str, type[ColumnsSpec]] = {
    "series": SeriesSpec,
    "windows": LogSpec,
    "sequences": SequencesSpec,
    "table": TableSpec,
}
_FEW_WORDS = 5
_SERIES_KEYS = ("horizon", "window", "lead", "resample", "known", "calendar", "season", "relative")


def start_table(
    page: ConfigText, path: Path, wish: SeriesSpec | LogSpec, given: dict[str, Any], memory: int
) -> None:
    """Choose the task, the keys and the network for the table at `path`.

    `given` has the keys that the user set, and `wish` their checked values. The other keys of
    `wish` mean nothing.
    """
    named = wish.target if "target" in given else ()
    table = read_table(path, wish, Expected(named, wish.id or ()), memory)
    asked = given.get("source") or ("series" if set(given) & set(_SERIES_KEYS) else None)
    if asked in ("series", None) and len(named) < 2:
        table = _lengthened(table, named, wish, asked, memory)
    if table.was_wide:
        named = (table.names[-1],)
        asked = "series"
    targets = tuple(table.find(name, None) for name in named)
    time, id = (
        None if names is None else tuple(table.find(name, None) for name in names)
        for names in (wish.time, wish.id)
    )
    found = find_keys(
        table, targets, time, id, wish.time_format, wish.features or (), "resample" in given
    )
    time = found.time
    target_reason = ""
    if not targets:
        taken = (*time, *found.id)
        targets = (roles.guess_target(table, taken),)
        if len(table.names) - len(taken) > 1:
            target_reason = "a guess; `--target` picks another column"
    layout = logs.Layout(table, targets, time, found.times, found.id, is_id_final=id is not None)
    # A log has a window too, so that key alone does not ask for a forecast.
    may_be_log = not table.was_wide and set(given) & {"source", *_SERIES_KEYS} <= {"window"}
    if asked == "windows" or (may_be_log and layout.is_log()):
        if "time" not in given:
            layout = layout.with_counter()
            time = layout.time if layout.has_usable_time else ()
        kind, id = "windows", layout.id
    else:
        kind, id = _task(table, asked, targets, found)
    if kind != "table" and time and found.times is not None:
        dates.check_times(table, time, found.times, wish.time_format, "missing" not in given)
    if kind == "series":
        _check_series(table, found, targets, given)
    page.data = {"source": (kind, ""), **page.data}
    page.choose("target", one_or_list(targets), target_reason)
    keys: dict[str, Any] = {"target": targets, "missing": given.get("missing", "fill")}
    if kind != "table":
        keys |= {"time": time, "id": id}
        if id:
            parts = "recordings" if kind == "windows" else kind
            page.choose("id", one_or_list(id), f"tells the {parts} apart")
        page.choose("time", one_or_list(time), "orders the rows" if time else "the file's order")
    split = given.get("split")
    group = split.get("group") if isinstance(split, dict) else None
    if not group and kind in ("table", "sequences"):
        group = groups.keep_samples_together(page, table, (*targets, *time), id, kind)
    if group and isinstance(group, str):
        keys["split"] = SplitSpec(group=group)
    if kind == "table" and time and not asked:
        _rows_with_times(page, found, is_grouped=bool(group))
    _sentinels(page, table, [name for name in table.names if name not in (*time, *id)], given)
    spec_class = _SPECS[kind]
    chosen = {
        key: getattr(wish, key) for key in (*given, "window") if key in spec_class.model_fields
    }
    keys = chosen | keys | {"source": kind, "path": str(path)}
    spec = spec_class.model_construct(**keys)
    if "loss" not in page.sections:
        _require_readable_targets(table, targets)
    spec = choosing.settled(table, spec)
    _unread_words(page, table, spec, given)
    if isinstance(spec, SeriesSpec):
        series.start_series(page, table, spec, given, memory)
        logs.offer_windows(page, layout, spec)
    elif isinstance(spec, LogSpec):
        logs.start_log(page, layout, spec, given, memory)
    else:
        _start_samples(page, table, spec, memory)
    page.notes += table.notes


def _rows_with_times(page: ConfigText, found: Keys, is_grouped: bool) -> None:
    """Say why each row is a sample. Neighbours in time are alike, so they are not shuffled."""
    if not found.is_series:
        message = f"`{found.time[0]}` does not step through time, so each row is a sample"
        advice = "to forecast, give `--horizon`, with `--every 1d` if times repeat"
    else:
        message = "each row is a sample, which does not see the rows before it"
        advice = "to see them, give `--set data.source=windows`; to forecast, give `--horizon`"
        if not (is_grouped or found.id):
            page.set_split(shuffle=False)
            page.facts.append(("split", "in the file's order, as neighbours in time are alike"))
    page.notes.append(note(message, advice))


def _lengthened(
    table: Table, named: tuple[str, ...], wish: SeriesSpec | LogSpec, asked: str | None, memory: int
) -> Table:
    """Return a wide table as a long one, unless a column of it is to be told from the others."""
    times = wide.times_in(table.names) if table.has_header else {}
    if asked and named and table.match(named[0]) in times and "time" not in wish.model_fields_set:
        raise DataError(
            f"{table.origin} has a column for each time, so `{named[0]}` is no series",
            help="leave out `--target` to forecast each row, or set `data.time`",
            file=table.origin,
        )
    if not asked and not wide.are_surely_times(table.names):
        return table
    return wide.lengthened(table, named[0] if named else wide.VALUE, wish.time, memory)


def _task(
    table: Table, asked: str | None, targets: tuple[str, ...], found: Keys
) -> tuple[str, tuple[str, ...]]:
    """Return the data source that suits the table, and the columns that group its rows."""
    if asked == "series" and not found.time:
        return asked, found.id or id_without_times(table, targets, are_sequences=False)
    if asked in ("series", "table"):
        return asked, found.id
    is_words = table.kind(targets[0]) == "word"
    run = found.id or id_without_times(table, (*found.time, *targets), are_sequences=True)
    has_labels = run and (
        roles.is_fixed_within(table, targets[0], run) or (is_words and found.time)
    )
    if asked or has_labels:
        return "sequences", run
    if found.times is None or is_words:
        others = [name for name in table.names if name not in targets]
        is_alone = not is_words and all(choosing.unusable(table, name) for name in others)
        return "series" if is_alone else "table", found.id
    is_unread = found.times.is_lost.mean() > 0.5  # it is refused as a series' time
    if found.is_series or found.id or is_unread:
        return "series", run
    return "table", ()


def _check_series(
    table: Table, found: Keys, targets: tuple[str, ...], given: dict[str, Any]
) -> None:
    """Refuse a forecast whose keys are not proved, or say what is assumed in their place."""
    if "time" not in given:
        require_no_turning_back(table, found)
        require_no_stray_times(table, found)
    if found.times is None:
        if "time" not in given:
            table.notes.append(choosing.no_time_warning(table))
    elif "resample" in given:
        taken = (*found.time, *targets)
        words = [n for n in table.names if n not in taken and table.kind(n) == "word"]
        if not found.id and (labels := [name for name in words if may_be_id(table, name)]):
            message = f"rows are joined whatever their {listing(labels, 3)}"
            table.notes.append(note(message, "for a series of each, set `data.id`"))
    elif not found.is_proved and not {"time", "id"} <= set(given):
        moments = len(distinct(found.times.instants))
        raise DataError(
            f"{table.origin} has {len(table):,} rows but only "
            f"{counted(moments, 'different time')} in {listing(found.time)}, and no columns tell "
            "them apart",
            help="name the time in `data.time`, or the columns that name a series in `data.id`; "
            "to add up each day's rows, give `--every 1d --set data.resample.how=sum`",
            file=table.origin,
        )


def _require_readable_targets(table: Table, targets: tuple[str, ...]) -> None:
    """Refuse amounts such as `12 kWh`, which would pass for hundreds of classes."""
    for name in targets:
        words = table.words(name).names if table.kind(name) == "word" else ()
        if len(words) > max(labels.FEW, len(table) / 5) and re.search(r"\d", words[0]):
            advice = "write its amounts as plain numbers; for classes, set `loss: cross_entropy`"
            raise table.unread_fault(table.unread(name), name, "a number", advice)


def _unread_words(page: ConfigText, table: Table, spec: ColumnsSpec, given: dict[str, Any]) -> None:
    """List as gaps the few words that stand among numbers, such as `offline`. Text with digits is
    a value that was not understood, and is refused."""
    listed = list(table.missing_values)
    for name in dict.fromkeys([*(spec.target or ()), *(spec.features or ())]):
        if "missing" in given or table.kind(name) != "number" or not table.unread(name).any():
            continue
        unread = table.unread(name)
        texts = [str(text).strip() for text in table.frame[name][unread].unique()]
        advice = "mend it, or list it in `data.missing_values`; `data.missing` makes gaps of all"
        fault = table.unread_fault(unread, name, "a number", advice)
        if len(texts) > _FEW_WORDS or re.search(r"\d", "".join(texts)) or "missing_values" in given:
            raise fault
        advice = f"{listing(texts)} will count as a gap, and is listed in `missing_values`"
        page.notes.append(warning("data.missing_values", str(fault), advice))
        listed += texts
    if len(listed) > len(table.missing_values):
        numbers = page.data.get("missing_values", ([], ""))[0]
        assert isinstance(numbers, list)
        words = tuple(dict.fromkeys(listed[len(table.missing_values) :]))
        page.data["missing_values"] = [*numbers, *words], "they seem to stand for gaps"
        table.missing_values = listed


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
    has_classes = losses.are_classes(page, table, targets)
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
    page.read = summary.of_samples(table, raw_data, targets)
    samples = raw_data.rows * 7 // 10  # in the training split
    what = losses.choose_loss(page, table, targets, raw_data, has_classes)
    if isinstance(spec, SequencesSpec):
        assert raw_data.columns
        per_step = raw_data.columns.per_step
        page.title = f"Tells {what}, for each {'step' if per_step else 'sequence'}."
        if per_step:
            networks.for_sequences(page, samples, per_step)
        else:
            sequence_networks.for_whole_sequences(page, raw_data, losses.has_classes(page))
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
        networks.for_vectors(page, raw_data.rows)
