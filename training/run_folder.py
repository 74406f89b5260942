"""A run's folder: its config, metrics, model and checkpoint."""

import os
import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import datetime
from itertools import count
from pathlib import Path

from trainnet.common import writing
from trainnet.common.errors import InputError
from trainnet.common.home import digest, home
from trainnet.models.model_file import MODEL_FILE
from trainnet.training.checkpoint import CHECKPOINT_FILE

RUNS = Path("runs")
CONFIG_FILE, METRICS_FILE = "config.yaml", "metrics.csv"
EVENTS_FILE = "events.out.tfevents.{}.trainnet"
_FILES = (CONFIG_FILE, METRICS_FILE, MODEL_FILE, CHECKPOINT_FILE)


def require_free(folder: Path) -> None:
    if file := next((path for path in (folder, *folder.parents) if path.is_file()), None):
        raise InputError(f"`--out` takes a folder, but {file} is a file", file=file)
    if any((folder / name).exists() for name in _FILES):
        raise InputError(
            f"{folder} already holds a run",
            help=f"go on with `trainnet resume {folder}`, choose another `--out`, or leave that "
            "out to get a new folder under `runs`",
            file=folder,
        )


def folder_of(run: Path) -> Path:
    """A run's own file stands for the run."""
    folder = run.parent if run.name in _FILES and run.is_file() else run
    if not folder.is_dir():
        message = f"{run} is a file, not a run" if run.exists() else f"there is no folder {run}"
        advice = "give a folder that training made, such as one under `runs`"
        raise InputError(message, help=advice, file=run)
    return folder


@contextmanager
def created(name: str, out: Path | None) -> Iterator[Path]:
    """A held folder that has no run in it yet."""
    try:
        if out:
            out.mkdir(parents=True, exist_ok=True)
        folder = out or _new_folder(name)
    except OSError as error:
        raise writing.cannot_write(out or RUNS, error) from error
    with held(folder):
        require_free(folder)
        if out:
            with suppress(OSError):  # only `rnn test` misses the note
                _out_list().parent.mkdir(parents=True, exist_ok=True)
                with _out_list().open("ab") as file:
                    file.write(os.fsencode(folder) + b"\0")
        yield folder


def _new_folder(name: str) -> Path:
    name = re.sub(r"[^\w.-]+", "-", name).strip(".-")[:60] or "run"
    stem = f"{name}-{datetime.now():%Y%m%d-%H%M%S}"
    RUNS.mkdir(exist_ok=True)
    folders = (RUNS / (stem if number == 1 else f"{stem}-{number}") for number in count(1))
    while True:
        with suppress(FileExistsError):
            (folder := next(folders)).mkdir()
            return folder


@contextmanager
def held(folder: Path) -> Iterator[None]:
    """Keeps other processes from training in it. The system lets go when this one is killed."""
    try:
        handle = _lock(folder)
    except (BlockingIOError, FileExistsError) as error:
        advice = "wait for it to end, or stop it with Ctrl-C, which saves the run"
        message = f"another process is training in {folder}"
        raise InputError(message, help=advice, file=folder) from error
    try:
        writing.remove_partials(folder, (*_FILES, EVENTS_FILE.format("*")))
        yield
    finally:
        os.close(handle)


def _lock(folder: Path) -> int:
    if sys.platform == "win32":
        return os.open(folder / ".lock", os.O_CREAT | os.O_EXCL | os.O_TEMPORARY)
    import fcntl

    handle = os.open(folder, os.O_RDONLY)
    try:
        fcntl.flock(handle, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        os.close(handle)
        raise
    except OSError:
        pass  # some network file systems have no locks, which is no reason not to train
    return handle


def _out_list() -> Path:
    """The `--out` folders that were given in this working folder."""
    return home() / "runs" / digest(ascii(str(Path.cwd())))


def known_folders() -> set[Path]:
    """Where a run that lies in, or was started from, the working folder may be."""
    folders = {*RUNS.glob("*"), *Path().glob("*")}
    with suppress(OSError):
        folders |= {Path(os.fsdecode(name)) for name in _out_list().read_bytes().split(b"\0")}
    return folders


def event_files(folder: Path) -> list[Path]:
    return list(folder.glob(EVENTS_FILE.format("*")))


def discard_if_empty(folder: Path) -> None:
    """A run that failed before it had any result leaves its folder free for the next try."""
    if not any((folder / name).exists() for name in (METRICS_FILE, MODEL_FILE)):
        for file in (folder / CONFIG_FILE, folder / CHECKPOINT_FILE, *event_files(folder)):
            file.unlink(missing_ok=True)
        with suppress(OSError):  # it holds other files
            folder.rmdir()
