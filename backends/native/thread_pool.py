"""The threads that run a program, and the int64 cells through which they agree."""

import ctypes
import sys
import weakref
from collections.abc import Callable
from functools import cached_property
from threading import Thread

import numpy as np

from trainnet.backends.interface import Buffer, Program
from trainnet.backends.native.aside import Aside

# A row of a program's table is one kernel.
ADDRESS, PIECES, MEETS, POINTERS = range(4)
ROW_CELLS = POINTERS + 15
MOST_PIECES = 8  # of a kernel, for each thread

LINE_CELLS = 16  # two cache lines, since some processors fetch them in pairs
GIVE_WAY, ACQUIRE, RELEASE = range(3)  # addresses of functions that need no GIL
ARRIVALS = 1 * LINE_CELLS  # at barriers inside kernels
FINISHED = 2 * LINE_CELLS  # pieces of the current kernel
TURN = 3 * LINE_CELLS  # kernels that are complete, in all runs so far
GOAL = TURN + 1  # the turn at which this run ends, or DISMISSED
# These three follow for each thread, a line apart.
CLAIMS = 4 * LINE_CELLS  # turn * MOST_PIECES + its pieces that are taken
IS_ASLEEP, LOCK = CLAIMS + 1, CLAIMS + 2

DISMISSED = -1

_RUNNER = ctypes.CFUNCTYPE(ctypes.c_int32, *[ctypes.c_int64] * 7)
_NEW_LOCK = ctypes.PYFUNCTYPE(ctypes.c_void_p)(("PyThread_allocate_lock", ctypes.pythonapi))
_FREE_LOCK = ctypes.PYFUNCTYPE(None, ctypes.c_void_p)(("PyThread_free_lock", ctypes.pythonapi))
_ACQUIRE = ctypes.PYFUNCTYPE(ctypes.c_int, ctypes.c_void_p, ctypes.c_int)(
    ("PyThread_acquire_lock", ctypes.pythonapi)
)


class _ThreadPool:
    """All that the threads touch between runs, so they keep it alive, and not the program."""

    def __init__(self, runner: int, rows: list[list[int]], size: int, shared: Buffer) -> None:
        self.size, self._runner, self._memory = size, _RUNNER(runner), shared.memory
        self.table = np.array(rows, np.int64).reshape(len(rows), ROW_CELLS)
        self._job = np.array([len(rows), 0], np.int64)
        self._pointers = self.table.ctypes.data, self._job.ctypes.data, shared.address
        cells = np.ctypeslib.as_array((ctypes.c_int64 * shared.size).from_address(shared.address))
        cells[:] = 0
        if sys.platform == "win32":
            give_way = ctypes.windll.kernel32.SwitchToThread
        else:
            give_way = ctypes.CDLL(None).sched_yield
        release = ctypes.pythonapi.PyThread_release_lock
        for cell, function in {GIVE_WAY: give_way, ACQUIRE: _ACQUIRE, RELEASE: release}.items():
            cells[cell] = ctypes.cast(function, ctypes.c_void_p).value or 0
        for thread in range(1, size):
            cells[LOCK + thread * LINE_CELLS] = lock = _NEW_LOCK()
            _ACQUIRE(lock, 1)
            weakref.finalize(self, _FREE_LOCK, lock).atexit = False

    def work(self, thread: int) -> None:
        self._runner(0, 0, thread, self.size, *self._pointers)

    def lead(self, times: int) -> None:
        self._job[1] = times
        self.work(0)


class NativeProgram(Program):
    """The caller is thread 0. The others sleep in machine code between runs: to wake them through
    Python would take about a millisecond, and more for each."""

    def __init__(
        self, runner: int, rows: list[list[int]], workers: int, shared: Buffer, held: list[Buffer]
    ) -> None:
        self.workers, self._held = workers, held
        self._team = _ThreadPool(runner, rows, workers, shared)
        weakref.finalize(self, self._team.lead, DISMISSED)
        for thread in range(1, workers):
            Thread(target=self._team.work, args=(thread,), daemon=True).start()

    def run(self, times: int = 1) -> None:
        self._team.lead(times)

    def run_beside(self, times: int, meanwhile: Callable[[], None]) -> None:
        if not self.overlaps:
            return self.run(times)
        aside = self._aside.submit(meanwhile)
        try:
            self.run(times)
        finally:
            aside.result()

    @cached_property
    def _aside(self) -> Aside:
        return Aside()
