"""The threads that run a program, and the int64 cells through which they synchronize."""

import ctypes
import sys
import weakref
from collections.abc import Callable
from functools import cached_property
from threading import Thread

import numpy as np

from trainnet.backends.interface import Buffer, Program
from trainnet.backends.native.background import BackgroundThread

# A row of a program's table is one kernel.
ADDRESS, TASKS, HAS_BARRIERS, POINTERS = range(4)
ROW_CELLS = POINTERS + 15
MAX_TASKS = 8  # of a kernel, for each thread

# The layout of the `sync` cells.
LINE_CELLS = 16  # two cache lines, since some processors fetch them in pairs
YIELD, ACQUIRE, RELEASE = range(3)  # addresses of functions that need no GIL
ARRIVALS = 1 * LINE_CELLS  # at barriers inside kernels
TASKS_DONE = 2 * LINE_CELLS  # tasks of the current launch that are complete
LAUNCH = 3 * LINE_CELLS  # the current launch's number, counted over all runs so far
END_LAUNCH = LAUNCH + 1  # the launch before which this run ends, or SHUTDOWN
# These three follow for each thread, a line apart.
CLAIMS = 4 * LINE_CELLS  # launch * MAX_TASKS + the thread's tasks that are claimed
IS_ASLEEP = CLAIMS + 1
LOCK = CLAIMS + 2

SHUTDOWN = -1

_RUNNER = ctypes.CFUNCTYPE(ctypes.c_int32, *[ctypes.c_int64] * 7)
_NEW_LOCK = ctypes.PYFUNCTYPE(ctypes.c_void_p)(("PyThread_allocate_lock", ctypes.pythonapi))
_FREE_LOCK = ctypes.PYFUNCTYPE(None, ctypes.c_void_p)(("PyThread_free_lock", ctypes.pythonapi))
_ACQUIRE = ctypes.PYFUNCTYPE(ctypes.c_int, ctypes.c_void_p, ctypes.c_int)(
    ("PyThread_acquire_lock", ctypes.pythonapi)
)


class _ThreadPool:
    """The state that the threads touch between runs.

    The threads keep this object alive. They hold no reference to the program, so it can be freed.
    """

    def __init__(self, runner: int, rows: list[list[int]], size: int, sync: Buffer) -> None:
        self.size = size
        self._runner = _RUNNER(runner)
        self._memory = sync.memory
        self.table = np.array(rows, np.int64).reshape(len(rows), ROW_CELLS)
        self._job = np.array([len(rows), 0], np.int64)
        self._pointers = self.table.ctypes.data, self._job.ctypes.data, sync.address
        cells = np.ctypeslib.as_array((ctypes.c_int64 * sync.size).from_address(sync.address))
        cells[:] = 0
        if sys.platform == "win32":
            yield_core = ctypes.windll.kernel32.SwitchToThread
        else:
            yield_core = ctypes.CDLL(None).sched_yield
        release = ctypes.pythonapi.PyThread_release_lock
        for cell, function in {YIELD: yield_core, ACQUIRE: _ACQUIRE, RELEASE: release}.items():
            cells[cell] = ctypes.cast(function, ctypes.c_void_p).value or 0
        for thread in range(1, size):
            lock = _NEW_LOCK()
            cells[LOCK + thread * LINE_CELLS] = lock
            _ACQUIRE(lock, 1)
            weakref.finalize(self, _FREE_LOCK, lock).atexit = False

    def work(self, thread: int) -> None:
        self._runner(0, 0, thread, self.size, *self._pointers)

    def lead(self, times: int) -> None:
        self._job[1] = times
        self.work(0)


class NativeProgram(Program):
    """A table of kernels, and the thread pool that runs it.

    The caller is thread 0. The others sleep in machine code between runs, because waking them
    through Python would take about a millisecond, and more with each thread.
    """

    def __init__(
        self, runner: int, rows: list[list[int]], workers: int, sync: Buffer, held: list[Buffer]
    ) -> None:
        self.workers = workers
        self._held = held
        self._pool = _ThreadPool(runner, rows, workers, sync)
        weakref.finalize(self, self._pool.lead, SHUTDOWN)
        for thread in range(1, workers):
            Thread(target=self._pool.work, args=(thread,), daemon=True).start()

    def run(self, times: int = 1) -> None:
        self._pool.lead(times)

    def run_beside(self, times: int, meanwhile: Callable[[], None]) -> None:
        if not self.overlaps:
            return self.run(times)
        background = self._background.submit(meanwhile)
        try:
            self.run(times)
        finally:
            background.result()

    @cached_property
    def _background(self) -> BackgroundThread:
        return BackgroundThread()
