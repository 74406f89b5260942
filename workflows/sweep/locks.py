"""The locks by which processes take turns on a sweep's journal and folder."""

import os
from contextlib import AbstractContextManager, ExitStack
from pathlib import Path

from trainnet.common.locks import wait_for_lock

_FOLDER_LOCK = ".sweep"
_JOURNAL_LOCK = ".journal"


def locked(folder: Path) -> AbstractContextManager[None]:
    """Wait for any other process that is writing the sweep folder's own files."""
    return wait_for_lock(folder / _FOLDER_LOCK)


class JournalLock:
    """The lock that Optuna takes before each write to a journal."""

    def __init__(self, journal: Path) -> None:
        self._journal = journal
        self._held = ExitStack()

    def acquire(self) -> bool:
        with ExitStack() as stack:
            stack.enter_context(wait_for_lock(self._journal.with_name(_JOURNAL_LOCK)))
            _drop_partial_line(self._journal)
            self._held = stack.pop_all()
        return True

    def release(self) -> None:
        self._held.close()


def _drop_partial_line(journal: Path) -> None:
    """Remove half a line that a crash left, which the next line would run into."""
    with journal.open("r+b") as file:
        size = file.seek(0, os.SEEK_END)
        file.seek(max(size - 1, 0))
        if file.read(1) not in (b"", b"\n"):
            file.seek(0)
            file.truncate(file.read().rfind(b"\n") + 1)
