"""A thread for Python work beside a running program."""

import weakref
from collections.abc import Callable
from concurrent.futures import Future
from queue import SimpleQueue
from threading import Thread

_Jobs = SimpleQueue[tuple[Callable[[], None], Future[None]] | None]


class BackgroundThread:
    """A thread that runs submitted functions in order.

    It replaces an executor, which refuses work once the main thread has ended, even though other
    threads may still be training.
    """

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
        del work, done  # they would keep the owner alive, and so this thread
