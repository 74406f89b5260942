"""File locks between processes. The system frees a lock when its process is killed, so a lock
file that is left behind blocks nothing."""

import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from filelock import FileLock, SoftFileLock, Timeout

_POLL_SECONDS = 0.005
_TAKEOVER_SECONDS = 30


class LockBusyError(Exception):
    """Another process holds the lock."""


@contextmanager
def wait_for_lock(path: Path) -> Iterator[None]:
    """Hold the lock for a short task, after waiting for any other holder.

    On a file system without locks, a marker file stands in. The system cannot free a marker, so
    other processes take it over after 30 seconds.
    """
    with ExitStack() as stack:
        try:
            stack.enter_context(FileLock(path, poll_interval=_POLL_SECONDS, fallback_to_soft=False))
        except OSError:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")  # filelock warns that a takeover can come early
                marker = SoftFileLock(f"{path}.marker", lifetime=_TAKEOVER_SECONDS)
            stack.enter_context(marker)
        yield


@contextmanager
def lock_or_refuse(path: Path) -> Iterator[None]:
    """Hold the lock for a long task and then remove its file, or raise LockBusyError at once.

    On a file system without locks the task runs unlocked, since a marker file that a killed
    process left would block every later task.
    """
    lock = FileLock(path, blocking=False, fallback_to_soft=False)
    try:
        lock.acquire()
    except Timeout as error:
        raise LockBusyError(path) from error
    except OSError:
        pass
    try:
        yield
    finally:
        # The file goes first: once it is unlocked, it may be another process's lock. Windows
        # cannot remove an open file, and there `release` removes it.
        with suppress(OSError):
            path.unlink()
        lock.release()
