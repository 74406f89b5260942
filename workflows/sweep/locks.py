"""The locks by which processes take turns on a sweep's journal and folder."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from optuna.storages.journal import JournalFileOpenLock


class Lock:
    """The system lets go of it when a process is killed. Where it has no locks, Optuna's lock
    file stands in, which the others take over after 30 seconds."""

    def __init__(self, path: Path) -> None:
        self._path, self._stand_in = path, JournalFileOpenLock(str(path))
        self._handle: int | None = None

    def acquire(self) -> bool:
        if sys.platform != "win32":
            import fcntl

            handle = os.open(self._path, os.O_RDWR | os.O_CREAT, 0o666)
            with suppress(OSError):
                fcntl.flock(handle, fcntl.LOCK_EX)
                self._handle = handle
                return True
            os.close(handle)
        return self._stand_in.acquire()

    def release(self) -> None:
        handle, self._handle = self._handle, None
        if handle is None:
            self._stand_in.release()
        else:
            os.close(handle)


class JournalLock(Lock):
    def acquire(self) -> bool:
        """Also drops half a line that a crash left, which the next line would run into."""
        super().acquire()
        with self._path.open("r+b") as file:
            file.seek(max(file.seek(0, os.SEEK_END) - 1, 0))
            if file.read(1) not in (b"", b"\n"):
                file.seek(0)
                file.truncate(file.read().rfind(b"\n") + 1)
        return True


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Waits for any other process that is writing the folder's own files."""
    lock = Lock(folder / ".sweep")
    lock.acquire()
    try:
        yield
    finally:
        lock.release()
