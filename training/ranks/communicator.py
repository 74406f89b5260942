"""Runs collective operations among a job's ranks. No other module touches MPI."""

import os
import pickle
import signal
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from time import monotonic, sleep
from typing import Any

import numpy as np

from trainnet.backends.interface import Array
from trainnet.common.errors import Diagnostic, InputError, RunError, TrainnetError
from trainnet.training.ranks.launcher import Place

_TIMEOUT_VARIABLE = "TRAINNET_RANK_TIMEOUT"
_TIMEOUT = 300.0
_PATIENT_FACTOR = 12  # times the timeout, where a rank may be busy with more than a step
_SPIN_SECONDS = 0.05  # after this, a wait sleeps between polls
_SLEEP_SECONDS = 0.001
_yield_core: Callable[[], None] = getattr(os, "sched_yield", lambda: sleep(0))


def _load_mpi(place: Place) -> Any:
    try:
        import mpi4py

        mpi4py.rc.thread_level = "serialized"  # a slot's thread calls it only in its turn
        from mpi4py import MPI
    except (ImportError, RuntimeError) as error:
        is_absent = isinstance(error, ModuleNotFoundError)
        state = "is not installed" if is_absent else f"does not load ({str(error).splitlines()[0]})"
        raise RunError(
            f"a launcher started {place.size} ranks, and mpi4py, which they need to train "
            f"together, {state}",
            help='pip install ".[mpi]" in trainnet\'s folder; or, for runs that are meant to be '
            f"separate, unset {place.variable}",
        ) from error
    return MPI


def _timeout() -> float:
    text = os.environ.get(_TIMEOUT_VARIABLE)
    try:
        seconds = float(text or _TIMEOUT)
    except ValueError:
        seconds = 0
    if not seconds > 0:
        message = f"{_TIMEOUT_VARIABLE} must be a number of seconds above 0, got `{text}`"
        raise InputError(message, help=f"unset it to wait for {_TIMEOUT:g} seconds")
    return seconds


class Communicator:
    """MPI's world communicator, with a timeout on every operation."""

    def __init__(self, place: Place) -> None:
        self.place = place
        self.timeout = _timeout()
        self.patient_timeout = self.timeout * _PATIENT_FACTOR
        self._mpi = _load_mpi(place)
        self._world = self._mpi.COMM_WORLD
        self.rank: int = self._world.rank
        self.size: int = self._world.size
        self.is_aborting = False  # a rank failed while the others counted on it
        if self.size != place.size:
            raise RunError(
                f"a launcher started {place.size} ranks, but MPI sees {self.size}",
                help="the launcher and mpi4py's library do not match: use the `mpiexec` beside "
                "trainnet; under Slurm, `srun --mpi=pmi2`",
            )

    def wait(self, is_done: Callable[[], bool], timeout: float | None = None) -> None:
        """Poll `is_done` until it is true, and raise RunError after the timeout.

        MPI's own waits spin without end. They starve a rank on the same core, hold up Python's
        signal handlers, and never notice a host that is gone.
        """
        began = monotonic()
        timeout = timeout or self.timeout
        while not is_done():
            waited = monotonic() - began
            if waited > timeout:
                raise RunError(
                    f"another rank has not answered for {timeout:g} seconds",
                    help="if one is lost, go on with `trainnet resume`; if it is only slow, "
                    f"raise {_TIMEOUT_VARIABLE}",
                )
            if waited > _SPIN_SECONDS:
                sleep(_SLEEP_SECONDS)
            else:
                _yield_core()

    def sum(self, values: Array) -> None:
        """Replace `values` with their sum over all ranks."""
        self.wait(self._world.Iallreduce(self._mpi.IN_PLACE, values).Test)

    def broadcast(self, values: Array) -> None:
        """Replace `values` with those of the first rank."""
        self.wait(self._world.Ibcast(values).Test)

    def exchange(self, item: object, is_patient: bool = False) -> list[Any]:
        """Give `item` to all ranks, and return the items of all ranks, in order.

        `is_patient` waits longer, for when some rank may be loading, compiling or scoring.
        """
        # mpi4py's `allgather` does the same, but it would wait forever.
        own = pickle.dumps(item)
        size = np.array([len(own)], np.int64)
        sizes = np.empty(self.size, np.int64)
        timeout = self.patient_timeout if is_patient else self.timeout
        self.wait(self._world.Iallgather(size, sizes).Test, timeout)
        joined = np.empty(sizes.sum(), np.uint8)
        self.wait(self._world.Iallgatherv(own, [joined, sizes.tolist(), self._mpi.BYTE]).Test)
        return [pickle.loads(part.tobytes()) for part in np.split(joined, sizes.cumsum()[:-1])]

    def send(self, item: object, rank: int) -> Callable[[], bool]:
        """Start to send `item` to one rank, and return a test of whether it has gone."""
        content = pickle.dumps(item)
        request = self._world.Isend(content, rank)
        return lambda: bool(request.Test() and content)  # the bytes must live until then

    def received(self) -> list[Any]:
        """Return the items that other ranks have sent to this one, each rank's in order."""
        items = []
        status = self._mpi.Status()
        while message := self._world.Improbe(status=status):
            content = bytearray(status.Get_count())
            self.wait(message.Irecv(content).Test)
            items.append(pickle.loads(content))
        return items

    @contextmanager
    def collective(self) -> Iterator[None]:
        """Wrap calls that every rank must reach. A failure inside ends the whole job."""
        try:
            yield
        except BaseException as error:
            from mpi4py.run import set_abort_status

            status = error.exit_status if isinstance(error, TrainnetError) else 1
            if isinstance(error, KeyboardInterrupt):
                status = 128 + signal.SIGINT
            self.is_aborting = True
            set_abort_status(status)  # at exit, so that the error is printed first
            raise

    def of_rank(self, diagnostics: list[Diagnostic]) -> list[Diagnostic]:
        """Put this rank and its host in front of each message."""
        where = f"rank {self.rank}, on {self._mpi.Get_processor_name()}"
        return [replace(d, message=f"{where}: {d.message}", span=None) for d in diagnostics]
