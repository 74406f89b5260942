"""A run's folder: its config, metrics, model and checkpoint."""

import os
import re
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from datetime import datetime
from pathlib import Path

from trainnet.common import writing
from trainnet.common.errors import InputError
from trainnet.common.home import digest, home
from trainnet.common.locks import LockBusyError, lock_or_refuse
from trainnet.models.model_file import FOLDS_FILE, MODEL_FILE
from trainnet.training.checkpoint import CHECKPOINT_FILE

RUNS = Path("runs")
CONFIG_FILE = "config.yaml"
METRICS_FILE = "metrics.csv"
EVENTS_FILE = "events.out.tfevents.{}.trainnet"
_LOCK_FILE = ".lock"
_FILES = (CONFIG_FILE, METRICS_FILE, MODEL_FILE, CHECKPOINT_FILE, FOLDS_FILE)


def require_free(folder: Path) -> None:
    """Raise InputError unless a new run can be written in `folder`."""
    for path in (folder, *folder.parents):
        if path.is_file():
            raise InputError(f"`--out` takes a folder, but {path} is a file", file=path)
    if (folder / FOLDS_FILE).exists():
        message = f"{folder} already holds the scores of folds"
        raise InputError(message, help="choose another `--out`, or leave that out", file=folder)
    if any((folder / name).exists() for name in _FILES):
        raise InputError(
            f"{folder} already holds a run",
            help=f"go on with `trainnet resume {folder}`, choose another `--out`, or leave that "
            "out to get a new folder under `runs`",
            file=folder,
        )


def folder_of(run: Path) -> Path:
    """Return the folder of a run that is named by its folder or by one of its files."""
    folder = run.parent if run.name in _FILES and run.is_file() else run
    if not folder.is_dir():
        message = f"{run} is a file, not a run" if run.exists() else f"there is no folder {run}"
        advice = "give a folder that training made, such as one under `runs`"
        raise InputError(message, help=advice, file=run)
    return folder


@contextmanager
def created(name: str, out: Path | None) -> Iterator[Path]:
    """Make a folder for a new run, and hold its lock during the block. If left empty, it goes."""
    try:
        if out:
            out.mkdir(parents=True, exist_ok=True)
        folder = out or _new_folder(name)
    except OSError as error:
        raise writing.cannot_write(out or RUNS, error) from error
    try:
        with held(folder):
            require_free(folder)
            if out:
                _remember_out(folder)
            yield folder
    finally:
        # Only now, since Windows cannot remove a lock file that is held.
        with suppress(OSError):  # it holds files
            folder.rmdir()


def _new_folder(name: str) -> Path:
    name = re.sub(r"[^\w.-]+", "-", name).strip(".-")[:60] or "run"
    stem = f"{name}-{datetime.now():%Y%m%d-%H%M%S}"
    RUNS.mkdir(exist_ok=True)
    folder = RUNS / stem
    number = 1
    while True:
        try:
            folder.mkdir()
        except FileExistsError:  # another run began in the same second
            number += 1
            folder = RUNS / f"{stem}-{number}"
        else:
            return folder


@contextmanager
def held(folder: Path) -> Iterator[None]:
    """Keep other processes from training in `folder`, and clear away killed ones' partial files."""
    with ExitStack() as stack:
        try:
            stack.enter_context(lock_or_refuse(folder / _LOCK_FILE))
        except LockBusyError as error:
            advice = "wait for it to end, or stop it with Ctrl-C, which saves the run"
            message = f"another process is training in {folder}"
            raise InputError(message, help=advice, file=folder) from error
        writing.remove_partials(folder, (*_FILES, EVENTS_FILE.format("*")))
        yield


def _out_list() -> Path:
    """Return the file that lists the `--out` folders given in this working folder."""
    return home() / "runs" / digest(ascii(str(Path.cwd())))


def _remember_out(folder: Path) -> None:
    with suppress(OSError):  # the list only helps `rnn test` to find the run
        _out_list().parent.mkdir(parents=True, exist_ok=True)
        with _out_list().open("ab") as file:
            file.write(os.fsencode(folder) + b"\0")


def known_folders() -> set[Path]:
    """Return the folders that may hold a run in, or started from, the working folder."""
    folders = {*RUNS.glob("*"), *Path().glob("*")}
    with suppress(OSError):
        folders |= {Path(os.fsdecode(name)) for name in _out_list().read_bytes().split(b"\0")}
    return folders


def event_files(folder: Path) -> list[Path]:
    return list(folder.glob(EVENTS_FILE.format("*")))


def discard_if_empty(folder: Path) -> None:
    """Remove the files of a run that failed before any result, to free its folder for a new try."""
    if not any((folder / name).exists() for name in (METRICS_FILE, MODEL_FILE)):
        for file in (folder / CONFIG_FILE, folder / CHECKPOINT_FILE, *event_files(folder)):
            file.unlink(missing_ok=True)
