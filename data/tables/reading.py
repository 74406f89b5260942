"""What a table is read for, and its rows as that purpose needs them."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from trainnet.common.errors import DataError, warning
from trainnet.common.wording import counted
from trainnet.data import labels
from trainnet.data.columns import Columns
from trainnet.data.raw_data import Array
from trainnet.data.tables import dates
from trainnet.data.tables.cells import is_blank
from trainnet.data.tables.rows import Rows, read_rows
from trainnet.data.tables.table import Table
from trainnet.data.targets import are_yes_or_no
from trainnet.netcfg.sections.data import ColumnsSpec, SeriesSpec


@dataclass(frozen=True)
class Reading:
    """A reading says what a table is read for."""

    spec: ColumnsSpec  # with its defaults filled in
    memory: int
    for_classes: bool = False
    columns: Columns | None = None  # those of a trained model
    needs_targets: bool = True
    means: Sequence[float] = ()  # of training's inputs, when they are to fill a sample's gaps
    group: str | None = None  # the column to split by, when the table is to be split

    def with_keys(self, **keys: object) -> "Reading":
        """Return the same reading, with these keys of `data` changed."""
        return replace(self, spec=self.spec.model_copy(update=keys))

    def _listed(self, key: str) -> tuple[str, ...]:
        """Return the columns that a key lists, or none if the source has no such key."""
        return getattr(self.spec, key, None) or ()

    @property
    def targets(self) -> tuple[str, ...]:
        return self._listed("target")

    @property
    def needed_targets(self) -> tuple[str, ...]:
        """Return the targets that the table must have. One that is only predicted for has none."""
        return self.targets if self.needs_targets else ()

    @property
    def features(self) -> tuple[str, ...]:
        """Return the columns whose present values reach the network."""
        return tuple(dict.fromkeys([*self._listed("features"), *self._listed("static")]))

    @property
    def known(self) -> tuple[str, ...]:
        return self._listed("known")

    @property
    def seen(self) -> tuple[str, ...]:
        """Return the columns that reach the network."""
        return tuple(dict.fromkeys([*self.features, *self.known]))

    @property
    def time(self) -> tuple[str, ...]:
        return self._listed("time")

    @property
    def ids(self) -> tuple[str, ...]:
        return self._listed("id")


def rows_of(table: Table, reading: Reading, needs_time: bool = True) -> Rows:
    """Return the table's rows in order of series and time, with their gaps still in them.

    Without `needs_time`, a table that lacks the time's columns keeps its order.
    """
    spec = reading.spec
    names = list(dict.fromkeys([*reading.seen, *reading.needed_targets]))
    time = reading.time if needs_time or all(map(table.match, reading.time)) else ()
    spelled = _spellings(table, reading, [*names, *time, *reading.ids])
    words = {
        name: table.words(spelled[name], known=_known_words(name, reading))
        for name in names
        if _is_words(table, spelled[name], name, reading)
    }
    times = None
    if time:
        parts = [spelled[name] for name in time]
        times = dates.read_times(table, parts, spec.time_format, reading.columns)
        dates.check_times(table, parts, times, spec.time_format, spec.missing == "error")
    rows = read_rows(table, spelled, names, words, reading.ids, time, times)
    for name in reading.targets:
        if name in words:
            _warn_of_lost_class(rows, name)
    keeps_steps = isinstance(spec, SeriesSpec) and not spec.resample
    if keeps_steps and reading.columns and rows.times is not None:
        dates.check_step(table, rows.times, reading.columns)
    return rows


def _known_words(name: str, reading: Reading) -> list[str]:
    """Return the words of a column that the config lists as classes, or that training saw."""
    inputs = reading.columns.inputs if reading.columns else ()
    classes = reading.spec.classes if name in reading.targets else None
    seen = [item.part for item in inputs if item.kind == "word" and item.column == name]
    return [*(classes or ()), *seen]


def _warn_of_lost_class(rows: Rows, target: str) -> None:
    """Warn of a word such as `NULL` among the classes, which is read as a gap but may be one."""
    table = rows.table
    name = rows.spelled[target]
    codes, cells = table.distinct(name)
    gaps = codes[rows.source[rows.lacks([target])]]
    for code, count in zip(*np.unique(gaps[gaps >= 0], return_counts=True), strict=True):
        word = str(cells[code])
        if is_blank(word) and re.search("[A-Za-z]", word) and not table.is_listed(word):
            message = f"`{word}` in `{name}` is read as a gap and not as a class"
            advice = (
                f'if it is a class, list all the classes in `data.classes`, with "{word}" in '
                "quotes; if not, list it in `data.missing_values`"
            )
            message += f", in {counted(int(count), 'row')}"
            table.notes.append(warning("data.missing", message, advice))


def _spellings(table: Table, reading: Reading, names: list[str]) -> dict[str, str]:
    columns = reading.columns
    # Without a header, columns have only their places, and those move when the target is left out.
    is_by_position = columns and not table.has_header and not columns.has_header
    if is_by_position and len(table.names) == len(names) and all(map(str.isdigit, names)):
        return dict(zip(sorted(names, key=int), table.names, strict=True))
    return {name: table.find(name, None) for name in names}


def _is_words(table: Table, spelled: str, name: str, reading: Reading) -> bool:
    kind = table.kind(spelled)
    is_target = name in reading.targets
    if reading.columns:
        is_word = any(i.kind == "word" and i.column == name for i in reading.columns.inputs)
        is_label = is_target and kind == "word" and are_yes_or_no(table.words(spelled).names)
        return is_word or is_label or (is_target and reading.for_classes)
    if kind in ("date", "clock"):
        if not table.has_sure_times(spelled):
            return True
        key = "data.target" if is_target else "data.features"
        advice = "`data.time` orders a series by it, and `data.calendar` makes features of it"
        if kind == "clock" and is_target:
            advice = "write each duration as a number, such as its minutes"
        raise DataError(f"the column `{name}` holds times, not amounts", help=advice, key=key)
    if is_target and reading.for_classes and kind == "number":
        values = table.numbers(spelled)
        values = values[~np.isnan(values)]
        most_classes = max(labels.FEW, len(values) / 5)
        return labels.are_whole(values) or len(np.unique(values)) <= most_classes
    return kind == "word"


def groups_of(rows: Rows, reading: Reading) -> Array | None:
    """Return a number for each row's group, or None unless the rows are to be split by group."""
    if reading.group is None:
        return None
    table = rows.table
    name = table.find(reading.group, "data.split.group")
    codes: Array = table.words(name, is_key=True).codes[rows.source]
    if rows.names:  # the group may be written on only some rows of its sequence
        of_sequence = rows.over_series(codes)
        if (is_other := (codes >= 0) & (codes != of_sequence)).any():
            raise DataError(
                f"`{name}` changes within `{rows.names[rows.series[is_other.argmax()]]}`, "
                "which must go whole to one split",
                help="group by a column that has one value for each `data.id`",
                key="data.split.group",
            )
        codes = of_sequence
    if (codes < 0).any():
        advice = "`data.split.group` needs a group for every row"
        raise table.fault(int(rows.source[codes < 0].min()), name, "has no value", advice)
    return codes
