"""`init` on a log, in which a window of rows tells the target at its last row."""

from dataclasses import dataclass, replace
from functools import cached_property
from math import log2
from typing import Any

import numpy as np

from trainnet.common.errors import note, warning
from trainnet.common.wording import counted, listing
from trainnet.data.raw_data import Array
from trainnet.data.tables import choosing, source
from trainnet.data.tables.reading import Reading
from trainnet.data.tables.table import Table
from trainnet.data.times import Times, duration
from trainnet.netcfg.sections.data import LogSpec, SeriesSpec
from trainnet.workflows.init import groups, losses, roles, sequence_networks, series, summary
from trainnet.workflows.init.config_text import ConfigText
from trainnet.workflows.init.copies import copies_of

_SHORTEST_BOUT = 8  # rows of one class, in the median
_LONGEST_TAGGED = 200  # rows of a sequence that has a class at each step
_LONGEST_SEQUENCE = 1000  # rows of one that has a single class, unless there are many
_MANY_SEQUENCES = 200
_PAUSE = 10  # usual steps
_WINDOWS = (4, 8, 16, 32, 48, 64, 96, 128, 192, 256)
_MOST_WINDOWS = 100_000
_MANY_GROUPS = 20
_FIRST_COLUMNS = 20  # that are looked at closely


@dataclass(frozen=True)
class PossibleLog:
    """How a table's rows follow each other, if it is read as a log of these targets."""

    table: Table
    targets: tuple[str, ...]
    time: tuple[str, ...]
    times: Times | None
    known_id: tuple[str, ...]  # what tells apart the rows of one time, or what the user named
    is_id_final: bool

    @cached_property
    def copies(self) -> tuple[str, ...]:
        """Return the columns that only restate a target."""
        return copies_of(self.table, self.targets)

    @cached_property
    def id(self) -> tuple[str, ...]:
        """Return the columns that tell the recordings apart."""
        if self.is_id_final:
            return self.known_id
        series = self.table.groups(self.known_id)
        order = np.argsort(series, kind="stable")
        pauses = np.zeros(len(order) - 1, bool)
        if self.times is not None and len(pauses):
            instants = self.times.instants.astype(np.float64)
            if np.mean(np.diff(instants[order]) < 0) > 1 / _SHORTEST_BOUT:  # the file is mixed
                order = np.lexsort((instants, series))
            steps = np.abs(np.diff(instants[order]))
            pauses = steps > _PAUSE * np.median(steps[steps > 0] if steps.any() else steps)
        taken = (*self.targets, *self.copies, *self.time, *self.known_id)
        found = (*self.known_id, *groups.recording_columns(self.table, taken, order, pauses))
        if found or not self.has_classes:
            return found
        return groups.numbered_parts(self.table, taken, order, self.targets, _LONGEST_TAGGED)

    @cached_property
    def _recordings(self) -> Array:
        return self.table.groups(self.id)

    def with_counter(self) -> "PossibleLog":
        """Take for the time, if there is none, a column that counts each recording's rows."""
        if self.time or not self.id:
            return self
        for name in self.readings[:_FIRST_COLUMNS]:
            values = self.table.numbers(name)
            if (np.diff(values[self._order])[self._goes_on] == 1).all():
                times = Times.of_numbers(values)
                return replace(self, time=(name,), times=times, known_id=self.id, is_id_final=True)
        return self

    @cached_property
    def has_usable_time(self) -> bool:
        """Tell whether sorting by time is safe. A clock that starts again would mix recordings."""
        if self.times is None:
            return False
        order = np.argsort(self._recordings, kind="stable")
        steps = np.diff(self.times.instants[order])[np.diff(self._recordings[order]) == 0]
        if not 0 < np.count_nonzero(steps < 0) < len(steps) / _SHORTEST_BOUT:
            return True
        order = np.lexsort((self.times.instants, self._recordings))
        return bool(np.mean(np.diff(order) == 1) > 0.5)

    @cached_property
    def _order(self) -> Array:
        if self.times is not None and self.has_usable_time:
            return np.lexsort((self.times.instants, self._recordings))
        return np.argsort(self._recordings, kind="stable")

    @cached_property
    def _goes_on(self) -> Array:
        """Mark each row, but the last, that is followed by one of the same recording."""
        same: Array = np.diff(self._recordings[self._order]) == 0
        return same

    @cached_property
    def recording_rows(self) -> int:
        return int(np.median(np.bincount(self._recordings)))

    @cached_property
    def has_classes(self) -> bool:
        return all(roles.has_classes(self.table, name) for name in self.targets)

    @cached_property
    def _in_bout(self) -> Array:
        """Mark each row, but the last, that is followed by one with the same targets."""
        same: Array = self._goes_on & (np.diff(self.table.groups(self.targets)[self._order]) == 0)
        return same

    @cached_property
    def bout_rows(self) -> int:
        """Return the median number of rows for which the targets stay the same.

        Rows without a target end no bout, as a log may be labelled only now and then.
        """
        is_labelled = self.table.frame[list(self.targets)].notna().any(axis=1).to_numpy()
        places = np.flatnonzero(is_labelled[self._order])
        if len(places) < 2:
            return 1
        bouts = self.table.groups((*self.id, *self.targets))[self._order][places]
        edges = np.flatnonzero(np.r_[True, np.diff(bouts) != 0, True])
        spans = places[edges[1:] - 1] - places[edges[:-1]]
        return int(np.median(spans) + np.median(np.diff(places)))

    @cached_property
    def readings(self) -> list[str]:
        """Return the columns of numbers that could tell the targets."""
        taken = (*self.targets, *self.copies, *self.time, *self.id)
        numbers = (name for name in self.table.names if self.table.kind(name) == "number")
        return [n for n in numbers if n not in taken and not choosing.unusable(self.table, n)]

    def is_log(self) -> bool:
        """Tell whether the table is a log by its look: classes that last, or a count to an end."""
        if not self.readings:
            return False
        if not self.has_classes:
            return self.counts_down()
        if self.bout_rows < _SHORTEST_BOUT or not (self.time or self._is_smooth()):
            return False
        if not self.id:
            return True
        if (self._in_bout == self._goes_on).all():  # each recording has one class
            is_few = groups.count_of(self.table, self.id) < _MANY_SEQUENCES
            return is_few and self.recording_rows > _LONGEST_SEQUENCE
        return self.recording_rows > _LONGEST_TAGGED

    def has_alike_neighbours(self) -> bool:
        """Tell whether classes last and readings vary smoothly, so that no row stands alone."""
        has_bouts = self.has_classes and self.bout_rows >= _SHORTEST_BOUT
        return has_bouts and self._is_smooth()

    def counts_down(self) -> bool:
        """Tell whether the target falls by equal steps, so that its past gives it away."""
        if not self.id or len(self.targets) > 1 or self.table.kind(self.targets[0]) != "number":
            return False
        steps = np.diff(self.table.numbers(self.targets[0])[self._order])[self._goes_on]
        moves = steps[np.abs(steps) > 0]
        if len(moves) <= len(steps) / 10 or np.median(moves) > 0:
            return False
        return bool(np.isclose(moves, np.median(moves), rtol=0.02).mean() > 0.95)

    def counts_age(self) -> bool:
        """Tell whether the time is a number that starts afresh with each recording."""
        if self.times is None or self.times.are_dates or not self.id or len(self.time) > 1:
            return False
        firsts = self.times.instants[self._order][np.append(True, ~self._goes_on)]
        return bool(np.ptp(firsts) == 0)

    def _is_smooth(self) -> bool:
        """Tell whether most readings resemble the row before, which sorted samples do not."""
        bouts = np.append(0, np.cumsum(~self._in_bout))
        smooth = []
        for name in self.readings[:_FIRST_COLUMNS]:
            values = np.nan_to_num(self.table.numbers(name)[self._order])
            values = values - (np.bincount(bouts, values) / np.bincount(bouts))[bouts]
            if np.ptp(values):
                smooth.append(values[1:] @ values[:-1] > 0.5 * (values @ values))
        return sum(smooth) > len(smooth) / 2


def start_log(
    page: ConfigText, log: PossibleLog, spec: LogSpec, given: dict[str, Any], memory: int
) -> None:
    """Choose the keys and the network for a log. The user's `given` keys stay."""
    table = log.table
    window = given.get("window") or _window(log)
    stride = given.get("stride") or _stride(log, window)
    spec = spec.model_copy(update={"window": window, "stride": stride})
    if "features" not in given:
        spec = _with_features(page, log, spec)
    has_classes = losses.are_classes(page, table, spec.target)
    reading = Reading(spec, memory, has_classes)
    if series.gap_fraction(table, reading):
        page.choose("missing", "fill", "gaps take the last value; a window must end at a target")
    if (labelled := int(table.frame[list(spec.target)].count().min())) < len(table) / window:
        message = f"only {labelled:,} of the {len(table):,} rows have {listing(spec.target)}"
        advice = "if each value holds until the next, write it into every row"
        page.notes.append(warning("data.target", message, advice))
    raw_data = source.raw_data_of(table, reading)
    assert raw_data.columns
    rhythm = raw_data.columns.rhythm
    length = counted(window, "row")
    if log.times is not None and log.times.are_dates and any(rhythm):
        length += f", or {duration(window, rhythm)}"
    page.choose("window", window, f"the network sees {length}")
    if stride > 1:
        page.choose("stride", stride, "rows from one window to the next")
    page.read = summary.of_log(raw_data, spec.target)
    what = losses.choose_loss(page, table, spec.target, raw_data, has_classes)
    page.title = f"Tells {what}, from the last {counted(window, 'row')} of the other columns."
    _choose_split(page, log, has_classes)
    sequence_networks.for_log(page, raw_data)
    if len(spec.target) == 1 or not log.has_classes:
        message = f"the network never sees {listing(spec.target)}, so `predict` can do without"
        page.notes.append(note(message, "to forecast it from its own past, give `--horizon`"))


def offer_windows(page: ConfigText, log: PossibleLog, spec: SeriesSpec) -> None:
    """Say that a forecast sees its own target, if other columns could tell it instead."""
    if log.table.was_wide or not set(log.readings) - set(spec.known):
        return
    what = listing(spec.target)
    advice = "to tell it from the other columns alone, give `--set data.source=windows`"
    if log.counts_down():
        message = f"{what} falls by equal steps, so its own past gives its forecast away"
        page.notes.append(warning("data.target", message, advice))
    else:
        message = f"a forecast sees the past of {what}, which `predict` will need"
        page.notes.append(note(message, advice))


def _window(log: PossibleLog) -> int:
    """Return a round number near a quarter of a bout, or else of a recording."""
    wanted = log.bout_rows / 4 if log.has_classes else log.recording_rows / 4
    wanted = min(wanted, len(log.table) / 50, _WINDOWS[-1] if log.has_classes else 64)
    return min(_WINDOWS, key=lambda window: abs(log2(window / max(wanted, 1))))


def _stride(log: PossibleLog, window: int) -> int:
    """Return 1 for amounts, which change with each row, unless that makes very many windows."""
    for_classes = window // 16 if log.has_classes else 1
    return max(for_classes, min(len(log.table) // _MOST_WINDOWS, window), 1)


def _with_features(page: ConfigText, log: PossibleLog, spec: LogSpec) -> LogSpec:
    """List the features if a recording's age is one, or if the unused time would become one."""
    features = tuple(name for name in spec.features or () if name not in log.time)
    if not log.has_classes and log.counts_age():
        features = (*log.time, *features)
        page.data["features"] = features, f"`{log.time[0]}` tells each recording's age"
    elif features != spec.features:
        page.data["features"] = features, ""
    return spec.model_copy(update={"features": features})


def _choose_split(page: ConfigText, log: PossibleLog, has_classes: bool) -> None:
    """Hold out whole people or recordings if there are enough, and else the end of each."""
    table = log.table
    if {"group", "by_time"} & set(page.given_split):
        return
    target = log.targets[0] if has_classes else None
    wider = groups.group_column(table, (*log.targets, *log.copies, *log.time), log.id)
    choices = [names for names in (wider and (wider,), log.id) if names and log.id]
    held = next((names for names in choices if groups.can_be_held_out(table, names, target)), None)
    if not held:
        if log.id:
            page.set_split(by_time=True)
        reason = "there are too few recordings to hold any out, so new ones may score worse"
        page.facts.append(("split", f"by time: {reason}"))
        return
    count = groups.count_of(table, held)
    if len(held) == 1:
        groups.keep_together(page, table, held[0])
    else:
        page.facts.append(("split", f"each of {count:,} recordings goes whole to one split"))
    if count < _MANY_GROUPS and "validation" not in page.given_split:
        page.set_split(validation=0)
        message = f"with {count} groups, a split's score varies widely, so there is no validation"
        page.notes.append(note(message, "`trainnet evaluate` holds out each of them in turn"))
