"""Passes what a run has to say to the `trainnet` logger."""

import signal
import warnings
from collections.abc import Iterator
from contextlib import contextmanager

from trainnet._reporting import described, log, warn
from trainnet.common.errors import Diagnostic
from trainnet.training.listener import SignalListener


class LoggingListener(SignalListener):
    """Logs downloads, warnings and epochs. It leaves a caller's own Ctrl-C handler alone."""

    def __init__(self) -> None:
        has_own_handler = signal.getsignal(signal.SIGINT) is not signal.default_int_handler
        super().__init__([] if has_own_handler else [signal.SIGINT])

    def fetching(self, place: str) -> None:
        log.info("fetching %s", place)

    def warned(self, warning: Diagnostic) -> None:
        warn(warning)

    def epoch_ended(self, row: dict[str, float], is_best: bool) -> None:
        log.info(", ".join(f"{name} {value:.7g}" for name, value in row.items()))


class PredictionListener(LoggingListener):
    """Also keeps the doubts about inputs, which a caller should see without any logging set up."""

    def __init__(self) -> None:
        super().__init__()
        self._doubts: list[Diagnostic] = []

    def doubted_inputs(self, warning: Diagnostic) -> None:
        self.warned(warning)
        self._doubts.append(warning)

    def warn_caller(self) -> None:
        """Issue a Python warning for each doubt, at the line that called this method's caller."""
        for doubt in self._doubts:
            warnings.warn(described(doubt), stacklevel=3)


@contextmanager
def saving_on_interrupt() -> Iterator[LoggingListener]:
    """Yield a listener for a training, which the first Ctrl-C asks to save and stop."""
    with LoggingListener() as listener:
        yield listener
    if listener.wants_stop:  # it came after the last step, and must still stop the caller
        raise KeyboardInterrupt
