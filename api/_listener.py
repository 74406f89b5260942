"""Passes what a run has to say to the `trainnet` logger."""

from trainnet._reporting import log, warn
from trainnet.netcfg.errors import Diagnostic
from trainnet.training.loop import Listener


class Logged(Listener):
    def fetching(self, place: str) -> None:
        log.info("fetching %s", place)

    def warned(self, warning: Diagnostic) -> None:
        warn(warning)

    def epoch_ended(self, row: dict[str, float], is_best: bool) -> None:
        log.info(", ".join(f"{name} {value:.7g}" for name, value in row.items()))
