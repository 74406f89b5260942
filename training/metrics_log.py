"""Writes a row for each epoch to `metrics.csv` and, on request, to TensorBoard's event file."""

import csv
import io
from collections.abc import Iterable, Sequence
from contextlib import suppress
from itertools import islice
from math import isfinite, nan
from pathlib import Path
from time import perf_counter, time, time_ns

from trainnet.common import writing
from trainnet.common.errors import InputError
from trainnet.models.scoring.monitor import Monitor
from trainnet.netcfg.config import Config
from trainnet.training.checkpoint import Row
from trainnet.training.held_files import HeldFiles
from trainnet.training.run_folder import EVENTS_FILE, METRICS_FILE, event_files

_WRITE_SECONDS = 0.1  # rows that come faster are written together
_AXES = ("epoch", "step", "seconds")
_TYPES: dict[str, type[float]] = {"epoch": int, "step": int}


class MetricsLog:
    """Appends rows to a run's logs.

    It first rewrites them from `history`, since a killed run has rows that its checkpoint lacks.
    """

    def __init__(
        self, folder: Path, history: Sequence[Row], tensorboard: bool, held_files: HeldFiles
    ) -> None:
        self.metrics = folder / METRICS_FILE
        self.events: Path | None = None
        self._pending: list[Row] = []
        self._unwritten = b""  # lines that wait while a spreadsheet holds the file
        self._held_files = held_files
        self._due = 0.0
        if history and history[0]["epoch"] > 1:  # too long a run for its checkpoint to list
            history = [*read_metrics(folder, int(history[0]["epoch"]) - 1), *history]
        if history:
            writing.write_atomically(self.metrics, _as_csv(history, has_header=True))
        else:
            self.metrics.unlink(missing_ok=True)
        if tensorboard:
            stale = event_files(folder)
            self.events = folder / EVENTS_FILE.format(time_ns())  # a live reader wants a new name
            writing.write_atomically(self.events, _as_events(history, is_first=True))
            for file in stale:
                file.unlink()

    def add(self, row: Row) -> None:
        self._pending.append(row)
        if perf_counter() >= self._due:
            self.flush()

    def flush(self) -> None:
        rows = self._pending
        self._pending = []
        if rows:
            self._unwritten += _as_csv(rows, has_header=rows[0]["epoch"] == 1)
            if self.events:
                writing.append(self.events, _as_events(rows, is_first=False))
            self._due = perf_counter() + _WRITE_SECONDS
        if self._unwritten:
            with self._held_files.tolerated():
                writing.append(self.metrics, self._unwritten)
                self._unwritten = b""


def _as_csv(rows: Sequence[Row], has_header: bool) -> bytes:
    text = io.StringIO()
    writer = csv.DictWriter(text, rows[0], lineterminator="\n")
    if has_header:
        writer.writeheader()
    writer.writerows(rows)
    return text.getvalue().encode()


def read_metrics(folder: Path, most: int | None = None) -> list[Row]:
    """Read the rows of a run's `metrics.csv`, or only the first `most` of them."""
    path = folder / METRICS_FILE
    if not path.exists():
        return []
    with suppress(ValueError, TypeError, csv.Error), path.open(encoding="utf-8-sig") as file:
        lines = islice(csv.DictReader(file), most)
        rows = [
            {name: _TYPES.get(name, float)(cell) for name, cell in line.items()} for line in lines
        ]
        if all(isfinite(row.get(name, nan)) for row in rows for name in (*_AXES, "learning_rate")):
            return rows
    advice = "remove it; `trainnet resume` then writes it again, from the checkpoint"
    raise InputError(f"{path} is damaged", help=advice, file=path)


def kept_row(config: Config, history: Sequence[Row]) -> Row | None:
    """Return the epoch that the model is from, or None if no epoch has a validation score."""
    for monitor in (Monitor.of(config), Monitor("loss")):
        costs = [monitor.cost(row.get(f"validation_{monitor.name}", nan)) for row in history]
        if any(map(isfinite, costs)):
            return history[-1 if config.train.keep_last else costs.index(min(costs))]
    return None


def _as_events(rows: Sequence[Row], is_first: bool) -> bytes:
    """Encode rows as TensorBoard events.

    tensorboardX's own writer is not used: it has a thread, in which a full disk goes unreported.
    """
    from tensorboardX.proto.event_pb2 import Event
    from tensorboardX.proto.summary_pb2 import Summary

    events = [Event(wall_time=time(), file_version="brain.Event:2")] if is_first else []
    for row in rows:
        values = [
            Summary.Value(tag=_tag(name), simple_value=value)
            for name, value in row.items()
            if name not in _AXES
        ]
        moment = time() - rows[-1]["seconds"] + row["seconds"]
        events.append(Event(wall_time=moment, step=int(row["step"]), summary=Summary(value=values)))
    return _as_records(event.SerializeToString() for event in events)


def _tag(name: str) -> str:
    """Name a score so that `loss/train` and `loss/validation` appear in one pane."""
    split, _, score = name.partition("_")
    return f"{score}/{split}" if split in ("train", "validation") else name


def _as_records(messages: Iterable[bytes]) -> bytes:
    """Frame each message as a TFRecord: its length and its bytes, each followed by a checksum."""
    from tensorboardX.record_writer import masked_crc32c

    parts = (part for message in messages for part in (len(message).to_bytes(8, "little"), message))
    return b"".join(part + masked_crc32c(part).to_bytes(4, "little") for part in parts)
