"""Shows a sweep: a line for each trial, then the best trials and the winner's scores."""

import json
import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from trainnet.backends.interface import Backend
from trainnet.cli import output, summaries
from trainnet.cli.progress import Progress
from trainnet.common.signals import HANGUP, stop_signals
from trainnet.common.wording import counted
from trainnet.workflows.report.summaries import score_text
from trainnet.workflows.sweep.run_sweep import SweepListener, SweepResult

if TYPE_CHECKING:
    from trainnet.workflows.sweep.ranking import Record
    from trainnet.workflows.sweep.search import Search

_SHOWN_TRIALS = 5


class SweepProgress(Progress, SweepListener):
    """Shows the trials of this process. Only the first rank introduces the sweep."""

    def __init__(self, is_first_rank: bool) -> None:
        super().__init__()
        self.search: Search | None = None  # once it has started
        self._is_first_rank = is_first_rank
        self._is_waiting = False

    def started(self, search: "Search", trials: int, at_once: int) -> None:
        self.search = search
        self._trials = trials
        if not self._is_first_rank:
            return
        done = len(search.records())
        earlier = f" ({done:,} done before)" if done else ""
        keys = ", ".join(dimension.key for dimension in search.space.dimensions)
        count = f"{counted(trials, 'trial')}{earlier}, {at_once:,} at a time"
        output.fact("sweep", f"{count}, in {search.folder}", err=True)
        output.fact("searching", f"{keys}; by validation {search.monitor}", err=True)
        summaries.device(search.backend)

    def watch(self, backend: Backend) -> Backend:
        return super().watch(backend) if self._is_first_rank else backend

    def trial_ended(self, number: int) -> None:
        assert self.search
        self._is_waiting = False
        records = self.search.records()
        record = next((record for record in records if record.number == number), None)
        if record is None:  # another process took it for lost
            return
        is_best = record is records[0] and record.outcome == "complete"
        parts = [
            f"{len(records):>{len(str(self._trials))}}/{self._trials}",
            f"{'best' if is_best else record.outcome:<8}",
            f"{_score(self.search, record):<9}",
            ", ".join(_settings(self.search, record)),
        ]
        if record.note:
            parts.append(f"({record.note})")
        output.fact(f"trial {number}", "  ".join(parts).rstrip(), err=True)

    def waiting(self) -> None:
        if not self._is_waiting:
            output.fact("waiting", "for the trials of other processes", err=True)
        self._is_waiting = True

    @contextmanager
    def interruptible(self) -> Iterator[None]:
        """Let a stop signal give up the running trials, and then say how to go on."""
        is_main = threading.current_thread() is threading.main_thread()
        numbers = stop_signals() if is_main else []
        earlier = {number: signal.signal(number, _interrupt) for number in numbers}
        try:
            yield
        except KeyboardInterrupt as stop:
            if not self.search:
                raise
            kept = f"the ended trials are kept in {self.search.folder}"
            raise KeyboardInterrupt(f"{kept}. To go on, give the same command again") from stop
        finally:
            for number, handler in earlier.items():
                signal.signal(number, handler)


def _interrupt(*_: object) -> None:
    if HANGUP:
        signal.signal(HANGUP, signal.SIG_IGN)
    raise KeyboardInterrupt


def sum_up(sweep: SweepResult) -> None:
    search = sweep.search
    fields = sweep.to_json()
    titles = ["trial", *(dimension.key for dimension in search.space.dimensions), search.monitor]
    trained = [record for record in sweep.records if record.outcome == "complete" and record.epochs]
    rows = [
        [str(record.number), *_settings(search, record), _score(search, record)]
        for record in trained[:_SHOWN_TRIALS]
    ]
    output.say(err=True)
    output.table(titles, rows, numbers=len(titles))
    output.say()
    states = [f"{count:,} {state}" for state, count in fields["states"].items()]
    output.fact("trials", ", ".join(states))
    summaries.held_out_scores(sweep.winner.result)
    output.fact("run", fields["best"]["run"])
    output.fact("config", fields["best"]["config"])
    output.fact("table", fields["table"])


def _settings(search: "Search", record: "Record") -> list[str]:
    return [_setting(value) for value in search.space.plain(record.params).values()]


def _setting(value: object) -> str:
    if isinstance(value, float):
        return f"{value:.3g}"
    return value if isinstance(value, str) else json.dumps(value)


def _score(search: "Search", record: "Record") -> str:
    if record.value is None:
        return ""
    return score_text(search.monitor, record.value)
