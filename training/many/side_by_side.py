"""Runs several trainings on one device at once. Members, folds and a sweep's trials all use this.

The device is divided into slots: some cores each, or a stream each on a GPU. Each slot has a
thread, which trains one network after another. The threads take turns, so listeners and caches
need no locks. A thread gives up the turn while it works on its own network (`Backend.aside`).
"""

import gc
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from threading import Condition, Event, Lock, Thread, get_ident
from typing import TypeVar

from trainnet.backends.interface import Backend
from trainnet.backends.shortage import DeviceFullError
from trainnet.common import machine
from trainnet.network.plan import Plan

T = TypeVar("T")
_MEMORY_FACTOR = 3  # times a training plan's memory, to allow for scoring, scratch and snapshots
_SIGNAL_SECONDS = 0.1  # Windows delivers Ctrl-C only between two waits


class _Cancelled(BaseException):
    """Ends a slot's thread, because another has failed or the user wants to stop."""


class SideBySide:
    """The slots of a device, for `count` trainings of which none is much larger than `plan`."""

    def __init__(self, backend: Backend, plan: Plan, count: int) -> None:
        self._turn = Condition(Lock())
        self._entrance = Lock()
        self._aside: set[int] = set()  # the threads that have given up the turn
        self._failure: BaseException | None = None
        self._placed = 0  # trainings that hold memory on the device
        self._released = 0  # those that have given it back
        # A slot's threads decide its bits, so they must not follow the memory that is free today.
        needed = _MEMORY_FACTOR * plan.nbytes
        count = max(min(count, machine.total_memory() // needed), 1)
        slots = backend.slots(plan.ops, count, self._waiting) if count > 1 else [backend]
        self.slots = slots[: max(backend.free_memory() // needed, 1)]
        self._clocks: dict[Backend, float] = {}
        self._now = 0.0
        self._parked: dict[Backend, Callable[[], bool]] = {}

    def run(self, work: Callable[[Backend], None]) -> None:
        """Call `work` once with each slot. The first error ends all calls, and is raised here."""
        self._clocks = dict.fromkeys(self.slots, self._now)
        if len(self.slots) == 1:
            with self._turn:
                work(self.slots[0])
            return
        ends = []
        try:
            for slot in self.slots:
                end = Event()
                Thread(target=self._serve, args=(work, slot, end), daemon=True).start()
                ends.append(end)
            _wait_for_all(ends)
        except BaseException as interruption:
            self._failure = interruption
            with self._turn:
                self._turn.notify_all()
            _wait_for_all(ends)
        if self._failure:
            raise self._failure

    def _serve(self, work: Callable[[Backend], None], slot: Backend, end: Event) -> None:
        # Only one new slot waits for the turn, so the others train while the rest are set up.
        with self._entrance:
            self._turn.acquire()
        try:
            self._require_no_failure()
            work(slot)
        except BaseException as error:
            self._failure = self._failure or error
        del self._clocks[slot]
        self._turn.notify_all()
        self._turn.release()
        end.set()

    def _require_no_failure(self) -> None:
        if self._failure:
            raise _Cancelled

    @contextmanager
    def _waiting(self) -> Iterator[None]:
        """Give up the turn during the block, unless this thread has done so already."""
        if get_ident() in self._aside:
            yield
            return
        self._aside.add(get_ident())
        self._turn.release()
        try:
            yield
        finally:
            self._turn.acquire()
            self._aside.remove(get_ident())
        self._require_no_failure()

    @contextmanager
    def placed(self, slot: Backend, build: Callable[[], T]) -> Iterator[T]:
        """Yield what `build` puts on the device. If that is full, wait for a training to end."""
        self._placed += 1  # from now on, since `build` may give up the turn
        try:
            yield self._once_there_is_room(slot, build)
        finally:
            self._placed -= 1
            self._released += 1
            self._turn.notify_all()

    def _once_there_is_room(self, slot: Backend, build: Callable[[], T]) -> T:
        while True:
            released = self._released
            with suppress(DeviceFullError):
                return build()
            if self._placed == 1:
                gc.collect()  # a training that ended with an error is in a cycle with its traceback
                return build()
            self._await_release(slot, released)

    def _await_release(self, slot: Backend, released: int) -> None:
        self._placed -= 1
        try:
            self.park(slot, lambda: self._released > released)
        finally:
            self._placed += 1

    def park(self, slot: Backend, until: Callable[[], bool]) -> None:
        """Wait until another slot has made `until` true. Meanwhile `in_order` ignores this one."""
        self._parked[slot] = until
        self._turn.notify_all()
        try:
            self._wait(until)
        finally:
            del self._parked[slot]

    def advance(self, slot: Backend, cost: float) -> None:
        """Announce the work that `slot` does before it next calls `in_order`."""
        self._clocks[slot] += cost
        self._turn.notify_all()

    def in_order(self, slot: Backend) -> None:
        """Wait until no other slot has announced less work than this one.

        Decisions that depend on each other are then made in the same order in every run, however
        long the work really takes.
        """

        def is_next() -> bool:
            parked = self._parked
            ready = (other for other in self._clocks if other not in parked or parked[other]())
            return min(ready, key=self._clocks.__getitem__) is slot

        self._wait(is_next)
        self._now = self._clocks[slot] = max(self._now, self._clocks[slot])
        self._turn.notify_all()

    def _wait(self, until: Callable[[], bool]) -> None:
        self._turn.wait_for(lambda: self._failure or until())
        self._require_no_failure()


def _wait_for_all(ends: list[Event]) -> None:
    for end in ends:
        while not end.wait(_SIGNAL_SECONDS):
            pass
