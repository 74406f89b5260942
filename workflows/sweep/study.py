"""The Optuna study that processes share: who runs which trial, and how each one ended."""

import os
import socket
import threading
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from time import monotonic
from typing import Any, Literal

import optuna
import psutil
from optuna.exceptions import UpdateFinishedTrialError
from optuna.trial import FrozenTrial, Trial, TrialState

from trainnet.backends import hashing
from trainnet.workflows.sweep.pruning import RivalsPruner
from trainnet.workflows.sweep.stores import open_store

Outcome = Literal["complete", "pruned", "diverged", "invalid"]
HEARTBEAT_SECONDS = 5.0
SILENT_SECONDS = 60.0
_OWNERLESS_SECONDS = 10.0  # a trial gets its owner at once, unless that was killed in between


class SharedStudy:
    def __init__(self, folder: Path, url: str | None, name: str, maximize: bool, seed: int) -> None:
        optuna.logging.set_verbosity(optuna.logging.ERROR)
        warnings.filterwarnings("ignore", module="optuna")  # its advice is for its own callers
        self.seed = seed
        self._last_heartbeats: dict[int, tuple[object, float]] = {}
        self.study = optuna.create_study(
            storage=open_store(folder, url),
            study_name=name,
            direction="maximize" if maximize else "minimize",
            pruner=RivalsPruner(),
            load_if_exists=True,
        )

    def trials(self) -> list[FrozenTrial]:
        """Return the trials that count towards the total: running or ended, but not given up."""
        return [t for t in self.study.get_trials(deepcopy=False) if t.state != TrialState.FAIL]

    def claim(self, total: int) -> Trial | None:
        """Start a new trial, or return None if `total` are running or ended."""
        self._give_up_dead_trials()
        if len(self.trials()) >= total:
            return None
        trial = self.study.ask()
        trial.set_user_attr("owner", {"host": _host(), "pid": os.getpid()})
        if sum(other.number < trial.number for other in self.trials()) >= total:
            self.give_up(trial.number)  # another process took the last one at the same moment
            return None
        # Seeded by trial, so that neither a restart nor a second process draws the same again.
        seed = hashing.key_of(self.seed, "sweep", trial.number)
        self.study.sampler = optuna.samplers.TPESampler(seed=seed, constant_liar=True)
        return trial

    @contextmanager
    def running(self, trial: Trial) -> Iterator[None]:
        """Show other hosts that the trial is alive, and give it up if the block fails."""
        is_over = threading.Event()

        def send_heartbeats() -> None:
            while not is_over.wait(HEARTBEAT_SECONDS):
                with suppress(Exception):  # the main thread meets the same fault, and reports it
                    trial.set_user_attr("beat", monotonic())

        thread = threading.Thread(target=send_heartbeats, daemon=True)
        thread.start()
        try:
            yield
        except BaseException as error:
            with suppress(Exception):
                # After a long silence, another process has given the trial up, and removed its run.
                is_lost = all(other.number != trial.number for other in self.trials())
                if is_lost and isinstance(error, Exception):
                    return
                self.give_up(trial.number)
            raise
        finally:
            is_over.set()
            thread.join()

    def end(
        self, trial: Trial, outcome: Outcome, value: float | None, facts: dict[str, Any]
    ) -> None:
        """Record how a trial ended.

        The sampler ignores a failed trial but avoids a pruned one, so bad ones count as pruned.
        """
        trial.set_user_attr("result", {"outcome": outcome, "value": value, **facts})
        if outcome == "complete":
            self.study.tell(trial, value, skip_if_finished=True)
        else:
            self.study.tell(trial, state=TrialState.PRUNED, skip_if_finished=True)

    def give_up(self, number: int) -> None:
        with suppress(UpdateFinishedTrialError):
            self.study.tell(number, state=TrialState.FAIL, skip_if_finished=True)

    def _give_up_dead_trials(self) -> None:
        for trial in self.trials():
            if trial.state == TrialState.RUNNING and self._is_dead(trial):
                self.give_up(trial.number)

    def _is_dead(self, trial: FrozenTrial) -> bool:
        owner = trial.user_attrs.get("owner")
        if owner and owner["host"] == _host():
            try:
                process = psutil.Process(owner["pid"])
                if process.status() == psutil.STATUS_ZOMBIE:
                    return True
            except psutil.NoSuchProcess:
                return True
        # Timed on this host's clock alone, since hosts' clocks differ.
        heartbeat = owner, trial.user_attrs.get("beat")
        last, since = self._last_heartbeats.get(trial.number, (None, 0.0))
        if heartbeat != last:
            self._last_heartbeats[trial.number] = heartbeat, monotonic()
            return False
        return monotonic() - since > (SILENT_SECONDS if owner else _OWNERLESS_SECONDS)


def _host() -> str:
    """Name this host and its process namespace, since containers may have the same host name."""
    namespace = Path("/proc/self/ns/pid")
    return socket.gethostname() + (f"/{namespace.stat().st_ino}" if namespace.exists() else "")
