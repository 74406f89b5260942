"""How a training run tells its caller what happens, and how the caller stops it."""

import signal
import threading
from collections.abc import Sequence
from pathlib import Path
from types import FrameType
from typing import Any, Self

from trainnet.backends.interface import Backend
from trainnet.common.errors import DivergedError
from trainnet.common.listener import Listener
from trainnet.common.signals import HANGUP
from trainnet.training.batches import RunLength
from trainnet.training.job import Job
from trainnet.training.result import Result


class TrainingListener(Listener):
    """Hears how a run goes, and can ask it to stop. This base class ignores everything."""

    wants_stop = False

    def prepared(self, job: Job, backend: Backend) -> None:
        """The job is checked and the backend is open. Nothing is compiled yet."""

    def refitting(self, run: Path, job: Job, backend: Backend) -> None:
        """The run is scored, and a second training starts or goes on, with every row."""

    def ranks_joined(self, ranks: int, rows: int, route: str) -> None:
        """Each rank is ready to train on up to `rows` of a batch. `route` sums the gradients."""

    def resumed(self, step: int) -> None:
        """A run goes on from `step`. This call comes before `started`."""

    def started(self, run_length: RunLength, folder: Path) -> None: ...

    def stepped(self, step: int, samples: int, loss: float) -> None: ...

    def epoch_ended(self, row: dict[str, float], is_best: bool) -> None: ...

    def started_many(self, count: int, at_once: int, steps: int, folder: Path | None) -> None:
        """`count` networks train side by side, for `steps` in all. No `started` call comes."""

    def progressed(self, steps: int, running: int, ended: int) -> None:
        """Many networks have taken `steps` in all, counting any that an early end has spared."""

    def one_ended(self, name: str, result: Result | None, error: DivergedError | None) -> None: ...


class SignalListener(TrainingListener):
    """Once training has started, turns the first signal into a request to save and stop.

    A second signal, unless it is a hangup, meets the earlier handler again. Use the listener in a
    `with` block, whose end also puts the earlier handlers back.
    """

    def __init__(self, signals: Sequence[signal.Signals]) -> None:
        self._signals = signals
        self._earlier_handlers: dict[signal.Signals, Any] = {}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        while self._earlier_handlers:
            signal.signal(*self._earlier_handlers.popitem())

    def started(self, run_length: RunLength, folder: Path) -> None:
        self._catch_signals()

    def started_many(self, count: int, at_once: int, steps: int, folder: Path | None) -> None:
        self._catch_signals()

    def _catch_signals(self) -> None:
        if self._earlier_handlers:  # a refit starts
            return
        if threading.current_thread() is threading.main_thread():  # no other may set a handler
            for number in self._signals:
                self._earlier_handlers[number] = signal.signal(number, self._ask_to_stop)

    def _ask_to_stop(self, number: int, frame: FrameType | None) -> None:
        self.wants_stop = True
        for other, handler in self._earlier_handlers.items():
            if other != HANGUP:
                signal.signal(other, handler)
