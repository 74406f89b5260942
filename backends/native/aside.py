"""A thread for Python work beside a running program."""

import weakref
from collections.abc import Callable
from concurrent.futures import Future
from queue import SimpleQueue
from threading import Thread

_Jobs = SimpleQueue[tuple[Callable[[], None], Future[None]] | None]


class Aside:
    """An executor would refuse work once the main thread has ended, while others still train."""

    def __init__(self) -> None:
        self._jobs = _Jobs()
        weakref.finalize(self, self._jobs.put, None)
        Thread(target=_serve, args=(self._jobs,), daemon=True).start()

    def submit(self, work: Callable[[], None]) -> Future[None]:
        done = Future[None]()
        self._jobs.put((work, done))
        return done


def _serve(jobs: _Jobs) -> None:
    for work, done in iter(jobs.get, None):
        try:
            done.set_result(work())
        except BaseException as error:
            done.set_exception(error)
        del work, done  # they lead back to the owner, whose end is this thread's
