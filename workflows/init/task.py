"""The task that a table poses: its data source, its targets and its keys."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from trainnet.common.errors import DataError, note
from trainnet.common.wording import counted, listing
from trainnet.data import gaps
from trainnet.data.raw_data import distinct
from trainnet.data.tables import choosing, dates, wide
from trainnet.data.tables.ids import id_without_times, may_be_id
from trainnet.data.tables.keys import Keys, find_keys
from trainnet.data.tables.layout import Expected
from trainnet.data.tables.table import Table
from trainnet.data.tables.table_file import read_table
from trainnet.netcfg.sections.data import LogSpec, SeriesSpec
from trainnet.workflows.init import logs, roles
from trainnet.workflows.init.stray_times import require_no_stray_times, require_no_turning_back

_SERIES_KEYS = ("horizon", "window", "lead", "resample", "known", "calendar", "season", "relative")


@dataclass(frozen=True)
class Task:
    table: Table
    source: str
    targets: tuple[str, ...]
    is_guess: bool  # the target is one of several columns, and the user named none
    is_asked: bool  # the user's keys settled the source
    keys: Keys
    log: logs.PossibleLog


def find_task(path: Path, wish: SeriesSpec | LogSpec, given: dict[str, Any], memory: int) -> Task:
    """Read the table at `path`, and find what the user's keys leave open."""
    named = wish.target if "target" in given else ()
    table = read_table(path, wish, Expected(named, wish.id or ()), memory)
    asked = given.get("source") or ("series" if set(given) & set(_SERIES_KEYS) else None)
    if asked in ("series", None) and len(named) < 2:
        table = _lengthened(table, named, wish, asked, memory)
    if table.was_wide:
        named = (table.names[-1],)
        asked = "series"
    if table.overlong is not None and table.overlong.mean() > 0.01 and "missing" not in given:
        advice = f"a number or a text that holds the separator needs quotes; or {gaps.CHOICES}"
        raise table.overlong_fault(int(table.overlong.argmax()), advice)
    targets = table.find_all(named)
    keys = _find_keys(table, targets, wish, given)
    taken = (*keys.time, *keys.id)
    is_guess = not targets and len(table.names) - len(taken) > 1
    targets = targets or (roles.guess_target(table, taken),)
    log = logs.PossibleLog(table, targets, keys.time, keys.times, keys.id, wish.id is not None)
    task = Task(table, "table", targets, is_guess, bool(asked), keys, log)
    return _with_source(task, asked, given)


def _find_keys(
    table: Table, targets: tuple[str, ...], wish: SeriesSpec | LogSpec, given: dict[str, Any]
) -> Keys:
    time = None if wish.time is None else table.find_all(wish.time)
    id = None if wish.id is None else table.find_all(wish.id)
    features = wish.features or ()
    return find_keys(table, targets, time, id, wish.time_format, features, "resample" in given)


def _with_source(task: Task, asked: str | None, given: dict[str, Any]) -> Task:
    log = task.log
    # A log has a window too, so that key alone does not ask for a forecast.
    may_be_log = not task.table.was_wide and set(given) & {"source", *_SERIES_KEYS} <= {"window"}
    if asked != "windows" and not (may_be_log and log.is_log()):
        source, id = _source(task.table, asked, task.targets, task.keys)
        # Recordings too few or too short for `sequences` would have their rows shuffled.
        if not (source == "table" and may_be_log and log.has_alike_neighbours()):
            return replace(task, source=source, keys=replace(task.keys, id=id))
    time = task.keys.time
    if "time" not in given:
        log = log.with_counter()
        time = log.time if log.has_usable_time else ()
    keys = replace(task.keys, time=time, id=log.id)
    return replace(task, source="windows", keys=keys, log=log)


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


def _source(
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


def check_keys(task: Task, time_format: str | None, given: dict[str, Any]) -> None:
    """Refuse keys that are not proved, or say what is assumed in their place."""
    keys = task.keys
    if task.source != "table" and keys.time and keys.times is not None:
        dates.check_times(task.table, keys.time, keys.times, time_format, "missing" not in given)
    if task.source == "series":
        _check_series(task.table, keys, task.targets, given)


def _check_series(
    table: Table, found: Keys, targets: tuple[str, ...], given: dict[str, Any]
) -> None:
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
