"""A sweep put into words: a line for each trial, the ranked table and the result."""

import json
import signal
import threading
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict

from trainnet.cli import output, summaries
from trainnet.cli.progress import Progress
from trainnet.common import writing
from trainnet.common.wording import counted
from trainnet.workflows.report.summaries import figure
from trainnet.workflows.sweep.folder import BEST_FILE, TABLE_FILE
from trainnet.workflows.sweep.ranking import Record
from trainnet.workflows.sweep.search import Search, Winner

_SHOWN_ROWS = 5


def _setting(value: object) -> str:
    if isinstance(value, float):
        return f"{value:.3g}"
    return value if isinstance(value, str) else json.dumps(value)


def _settings(search: Search, record: Record) -> list[str]:
    return [_setting(value) for value in search.space.plain(record.params).values()]


def _score(search: Search, record: Record) -> str:
    if record.value is None:
        return ""
    return f"{record.value:.2%}" if search.maximize else figure(record.value)


class View:
    def __init__(self, search: Search, total: int) -> None:
        self.search, self.total, self._is_waiting = search, total, False

    def trial_ended(self, number: int) -> None:
        records, self._is_waiting = self.search.records(), False
        for record in (record for record in records if record.number == number):
            is_best = record is records[0] and record.outcome == "complete"
            parts = [
                f"{len(records):>{len(str(self.total))}}/{self.total}",
                f"{'best' if is_best else record.outcome:<8}",
                f"{_score(self.search, record):<9}",
                ", ".join(_settings(self.search, record)),
                f"({record.note})" * bool(record.note),
            ]
            output.fact(f"trial {number}", "  ".join(parts).rstrip(), err=True)

    def waiting(self) -> None:
        if not self._is_waiting:
            output.fact("waiting", "for the trials of other processes", err=True)
        self._is_waiting = True


@contextmanager
def following(search: Search, total: int, is_first: bool) -> Iterator[View]:
    """Ctrl-C and SIGTERM give up the running trial, and say how to go on."""
    if is_first:
        backend, done = search.backend, len(search.records())
        keys = ", ".join(dimension.key for dimension in search.space.dimensions)
        earlier = f" ({done:,} done before)" * bool(done)
        output.fact("sweep", f"{counted(total, 'trial')}{earlier} in {search.folder}", err=True)
        output.fact("searching", f"{keys}; by validation {search.monitor}", err=True)
        summaries.device(backend)
    is_main = threading.current_thread() is threading.main_thread()
    before = signal.signal(signal.SIGTERM, signal.default_int_handler) if is_main else None
    try:
        with Progress(search.backend if is_first else None):
            yield View(search, total)
    except KeyboardInterrupt as stop:
        kept = f"the ended trials are kept in {search.folder}"
        raise KeyboardInterrupt(f"{kept}. To go on, give the same command again") from stop
    finally:
        if is_main:
            signal.signal(signal.SIGTERM, before)


def write_table(search: Search) -> None:
    keys = [dimension.key for dimension in search.space.dimensions]
    score = f"validation_{search.monitor}"
    rows: list[list[object]] = [
        [
            *(rank, record.number, record.outcome, record.value),
            *(record.params[key] for key in keys),
            *(record.epochs, round(record.seconds, 3), record.note),
        ]
        for rank, record in enumerate(search.records(), 1)
    ]
    titles = ["rank", "trial", "state", score, *keys, "epochs", "seconds", "note"]
    writing.write_atomically(search.folder / TABLE_FILE, output.as_csv(titles, rows).encode())


def sum_up(search: Search, winner: Winner, as_json: bool) -> None:
    records, best, result = search.records(), winner.record, winner.result
    states = Counter(record.outcome for record in records)
    config, table = (str(search.folder / name) for name in (BEST_FILE, TABLE_FILE))
    if as_json:
        params = search.space.plain(best.params)
        found = {"trial": best.number, "value": best.value, "params": params, "config": config}
        facts = {"trials": len(records), "states": states, "folder": str(search.folder)}
        output.say_json({"ok": True, **facts, "table": table, "best": asdict(result) | found})
        return
    output.say(err=True)
    titles = ["trial", *(dimension.key for dimension in search.space.dimensions), search.monitor]
    leaders = [r for r in records if r.outcome == "complete" and r.epochs][:_SHOWN_ROWS]
    rows = [[str(r.number), *_settings(search, r), _score(search, r)] for r in leaders]
    output.table(titles, rows, numbers=len(titles))
    output.say()
    output.fact("trials", ", ".join(f"{count:,} {state}" for state, count in states.items()))
    for label, scores in (("validation", result.validation), ("test", result.test)):
        if scores:
            summaries.scores(label, scores)
    for label, path in (("run", result.run), ("config", config), ("table", table)):
        output.fact(label, path)
