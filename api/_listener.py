"""Passes what a run has to say to the `trainnet` logger."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager

from trainnet._reporting import log, warn
from trainnet.common.errors import Diagnostic
from trainnet.training.listener import TrainingListener


class Logged(TrainingListener):
    def fetching(self, place: str) -> None:
        log.info("fetching %s", place)

    def warned(self, warning: Diagnostic) -> None:
        warn(warning)

    def epoch_ended(self, row: dict[str, float], is_best: bool) -> None:
        log.info(", ".join(f"{name} {value:.7g}" for name, value in row.items()))

    @contextmanager
    def saving_on_interrupt(self) -> Iterator[None]:
        """The first Ctrl-C asks the run to save and stop. A caller's own handler is left alone."""
        is_main = threading.current_thread() is threading.main_thread()
        if not is_main or signal.getsignal(signal.SIGINT) is not signal.default_int_handler:
            yield
            return

        def ask_to_stop(number: int, frame: object) -> None:
            self.wants_stop = True
            signal.signal(signal.SIGINT, signal.default_int_handler)

        signal.signal(signal.SIGINT, ask_to_stop)
        try:
            yield
        finally:
            signal.signal(signal.SIGINT, signal.default_int_handler)
        if self.wants_stop:  # it came after the last step, and must still stop the caller
            raise KeyboardInterrupt
