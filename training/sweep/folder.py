"""A sweep's folder: what marks it, its journal, and its trials' runs."""

import json
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from optuna.storages.journal import JournalFileOpenLock

from trainnet.netcfg.errors import InputError
from trainnet.training import run_folder, storage

VERSION = 1
MARK_FILE, JOURNAL_FILE = "sweep.json", "journal.log"
BEST_FILE, TABLE_FILE = "best.yaml", "trials.csv"
ANOTHER = "choose another `--out`, or leave that out to get a folder under `runs`"


def prepare(folder: Path, study: str, has_database: bool) -> None:
    """Make the folder, or check that it holds this very sweep."""
    run_folder.require_free(folder)
    mark = folder / MARK_FILE
    ours = {"format": "sweep", "version": VERSION, "study": study, "database": has_database}
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise storage.cannot_write(folder, error) from error
    with locked(folder):
        if mark.exists():
            _require_same(mark, ours)
            return
        for taken in (folder / JOURNAL_FILE, folder / BEST_FILE, folder / TABLE_FILE):
            if taken.exists():
                raise InputError(f"a sweep would overwrite {taken}", help=ANOTHER, file=taken)
        if taken_run := next(folder.glob("trial-*"), None):
            raise InputError(f"a sweep would overwrite {taken_run}", help=ANOTHER, file=taken_run)
        storage.write_atomically(mark, json.dumps(ours).encode() + b"\n")


def _require_same(mark: Path, ours: dict[str, object]) -> None:
    try:
        theirs = json.loads(mark.read_bytes())
        is_newer, study, database = theirs["version"] > VERSION, theirs["study"], theirs["database"]
    except (ValueError, KeyError, TypeError) as error:
        raise InputError(f"{mark} is damaged", help=ANOTHER, file=mark) from error
    if is_newer:
        message = f"{mark} is in a newer sweep format than {VERSION}, which this trainnet reads"
        raise InputError(message, help="upgrade trainnet", file=mark)
    if study != ours["study"]:
        message = f"{mark.parent} holds a sweep of another config, other options or other data"
        raise InputError(message, help=f"give those as they were; or {ANOTHER}", file=mark.parent)
    if database != ours["database"]:
        message = f"the sweep in {mark.parent} began {'with' if database else 'without'} --storage"
        raise InputError(message, help=f"go on the same way; or {ANOTHER}", file=mark.parent)


def run_of(folder: Path, number: int) -> Path:
    return folder / f"trial-{number}"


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
