"""`init` on a table: the keys that read it, and the network for its task."""

import re
from pathlib import Path
from typing import Any

from trainnet.common.errors import note
from trainnet.data import labels
from trainnet.data.tables import choosing, source
from trainnet.data.tables.keys import Keys
from trainnet.data.tables.reading import Reading
from trainnet.data.tables.table import Table
from trainnet.netcfg.sections.data import (
    ColumnsSpec,
    LogSpec,
    SequencesSpec,
    SeriesSpec,
    SplitSpec,
    TableSpec,
)
from trainnet.workflows.init import (
    copies,
    gap_markers,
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
from trainnet.workflows.init.task import Task, check_keys, find_task

_SPECS: dict[str, type[ColumnsSpec]] = {
    "series": SeriesSpec,
    "windows": LogSpec,
    "sequences": SequencesSpec,
    "table": TableSpec,
}


def start_table(
    page: ConfigText, path: Path, wish: SeriesSpec | LogSpec, given: dict[str, Any], memory: int
) -> None:
    """Choose the task, the keys and the network for the table at `path`.

    `given` has the keys that the user set, and `wish` their checked values. The other keys of
    `wish` mean nothing.
    """
    task = find_task(path, wish, given, memory)
    table = task.table
    check_keys(task, wish.time_format, given)
    keys = _choose_columns(page, task) | _choose_split(page, task)
    taken = (*task.keys.time, *task.keys.id)
    gap_markers.list_sentinels(page, table, [n for n in table.names if n not in taken], given)
    if "loss" not in page.sections:
        _require_readable_targets(table, task.targets)
    spec_class = _SPECS[task.source]
    wished = {k: getattr(wish, k) for k in (*given, "window") if k in spec_class.model_fields}
    keys |= {"source": task.source, "path": str(path), "missing": given.get("missing", "fill")}
    spec = choosing.settled(table, spec_class.model_construct(**wished | keys))
    # In a table of amounts, a target that follows one column exactly may be the law to learn.
    may_leak = task.source == "windows" or (task.source != "series" and task.log.has_classes)
    if may_leak and "features" not in given:
        spec = copies.leave_out(page, spec, task.log.copies)
    gap_markers.list_words(page, table, spec, given)
    if isinstance(spec, SeriesSpec):
        series.start_series(page, table, spec, given, memory)
        logs.offer_windows(page, task.log, spec)
    elif isinstance(spec, LogSpec):
        logs.start_log(page, task.log, spec, given, memory)
    else:
        _start_samples(page, table, spec, given, memory)
    page.notes += table.notes


def _choose_columns(page: ConfigText, task: Task) -> dict[str, Any]:
    """Write the source, the target, the id and the time, and return the columns as spec keys."""
    page.data = {"source": (task.source, ""), **page.data}
    reason = "a guess; `--target` picks another column" if task.is_guess else ""
    page.choose("target", one_or_list(task.targets), reason)
    if task.source == "table":
        return {"target": task.targets}
    keys = task.keys
    if keys.id:
        parts = "recordings" if task.source == "windows" else task.source
        page.choose("id", one_or_list(keys.id), f"tells the {parts} apart")
    page.choose(
        "time", one_or_list(keys.time), "orders the rows" if keys.time else "the file's order"
    )
    return {"target": task.targets, "time": keys.time, "id": keys.id}


def _choose_split(page: ConfigText, task: Task) -> dict[str, Any]:
    """Keep alike samples in one split, and return the group, if any, as a spec's key."""
    keys = task.keys
    group = page.given_split.get("group")
    if not group and task.source in ("table", "sequences"):
        taken = (*task.targets, *task.log.copies, *keys.time)
        group = groups.keep_samples_together(page, task.table, taken, keys.id, task.source)
    if task.source == "table" and keys.time and not task.is_asked:
        _rows_with_times(page, keys, is_grouped=bool(group))
    return {"split": SplitSpec(group=group)} if group and isinstance(group, str) else {}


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


def _require_readable_targets(table: Table, targets: tuple[str, ...]) -> None:
    """Refuse amounts such as `12 kWh`, which would pass for hundreds of classes."""
    for name in targets:
        words = table.words(name).names if table.kind(name) == "word" else ()
        if len(words) > max(labels.FEW, len(table) / 5) and re.search(r"\d", words[0]):
            advice = "write its amounts as plain numbers; for classes, set `loss: cross_entropy`"
            raise table.unread_fault(table.unread(name), name, "a number", advice)


def _start_samples(
    page: ConfigText, table: Table, spec: ColumnsSpec, given: dict[str, Any], memory: int
) -> None:
    """Choose the keys and the network where each row, or each sequence, is a sample."""
    targets = spec.target or ()
    features = spec.features or ()
    has_classes = losses.are_classes(page, table, targets)
    reading = Reading(spec, memory, has_classes)
    lacking = series.gap_fraction(table, reading)
    if lacking and "missing" not in given:
        policy = "drop" if lacking < 0.2 and not isinstance(spec, SequencesSpec) else "fill"
        how = "they are left out" if policy == "drop" else "each takes the value above it"
        page.choose("missing", policy, f"{lacking:.2%} of the rows have gaps; {how}")
        reading = reading.with_keys(missing=policy)
    raw_data = source.raw_data_of(table, reading)
    page.read = summary.of_samples(table, raw_data, targets)
    what = losses.choose_loss(page, table, targets, raw_data, has_classes)
    if isinstance(spec, SequencesSpec):
        assert raw_data.columns
        per_step = raw_data.columns.per_step
        page.title = f"Tells {what}, for each {'step' if per_step else 'sequence'}."
        if per_step:
            networks.for_sequences(page, raw_data.rows, per_step)
        else:
            sequence_networks.for_whole_sequences(page, raw_data)
        return
    page.title = f"Tells {what} from the rest of its row."
    if shape := roles.image_shape(table, features):
        page.sections["input"] = {"shape": shape}, "the columns are an image's pixels"
        samples = networks.skip_small_validation(page, raw_data.rows)
        networks.for_images(page, samples, shape)
    elif lags := roles.lags(table, features, targets[0]):
        page.choose("features", lags, "earlier values, oldest first")
        page.sections["input"] = {"shape": (len(lags), 1), "sequence": True}, "a step for each"
        networks.for_sequences(page, raw_data.rows, per_step=False)
    else:
        networks.for_vectors(page, raw_data.rows)
