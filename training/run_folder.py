"""A run's folder: its config, metrics, model and checkpoint."""

import csv
import os
import re
from contextlib import suppress
from datetime import datetime
from itertools import count
from pathlib import Path

from trainnet.backends.cache import digest, home
from trainnet.netcfg.config import Config
from trainnet.netcfg.errors import InputError
from trainnet.training import storage
from trainnet.training.model import MODEL_FILE

RUNS = Path("runs")
CONFIG_FILE, METRICS_FILE = "config.yaml", "metrics.csv"
CHECKPOINT_FILE = "checkpoint.safetensors"


def _taken(folder: Path) -> InputError:
    return InputError(
        f"{folder} already holds a run",
        help="choose another `--out`, or leave it out to get a new folder under `runs`",
        file=folder,
    )


def require_free(folder: Path) -> None:
    if file := next((path for path in (folder, *folder.parents) if path.is_file()), None):
        raise InputError(f"`--out` takes a folder, but {file} is a file", file=file)
    names = (CONFIG_FILE, METRICS_FILE, MODEL_FILE, CHECKPOINT_FILE)
    if any((folder / name).exists() for name in names):
        raise _taken(folder)


def create(config: Config, folder: Path | None) -> Path:
    """Creating the config file claims the folder, so two processes never share one."""
    if folder:
        if not _claim(folder, config):
            raise _taken(folder)
        with suppress(OSError):  # only `rnn test` misses the note
            _out_list().parent.mkdir(parents=True, exist_ok=True)
            with _out_list().open("ab") as file:
                file.write(os.fsencode(folder) + b"\0")
        return folder
    name = re.sub(r"[^\w.-]+", "-", config.name).strip(".-")[:60] or "run"
    stem = f"{name}-{datetime.now():%Y%m%d-%H%M%S}"
    folders = (RUNS / (stem if number == 1 else f"{stem}-{number}") for number in count(1))
    return next(folder for folder in folders if _claim(folder, config))


def _out_list() -> Path:
    """The `--out` folders that were given in this working folder."""
    return home() / "runs" / digest(ascii(str(Path.cwd())))


def known_models() -> list[Path]:
    """Those of the runs in or started from the working folder, newest first."""
    folders = {*RUNS.glob("*"), *Path().glob("*")}
    with suppress(OSError):
        folders |= {Path(os.fsdecode(name)) for name in _out_list().read_bytes().split(b"\0")}
    files = [folder / MODEL_FILE for folder in folders if os.path.isfile(folder / MODEL_FILE)]  # noqa: PTH113
    return sorted(files, key=lambda file: file.stat().st_mtime_ns, reverse=True)


def discard_if_empty(folder: Path) -> None:
    """A run that failed before it had any result leaves its folder free for the next try."""
    if not any((folder / name).exists() for name in (METRICS_FILE, MODEL_FILE)):
        (folder / CONFIG_FILE).unlink(missing_ok=True)
        with suppress(OSError):  # it holds other files
            folder.rmdir()


def _claim(folder: Path, config: Config) -> bool:
    try:
        folder.mkdir(parents=True, exist_ok=True)
        try:
            with (folder / CONFIG_FILE).open("x", encoding="utf-8") as file:
                file.write(config.to_yaml())
        except FileExistsError:
            return False
    except OSError as error:
        raise storage.cannot_write(folder, error) from error
    return True


def append_metrics(folder: Path, row: dict[str, float]) -> None:
    path = folder / METRICS_FILE
    try:
        with path.open("a", encoding="utf-8", newline="") as file:
            writer = csv.DictWriter(file, row)
            if file.tell() == 0:
                writer.writeheader()
            writer.writerow(row)
    except OSError as error:
        raise storage.cannot_write(path, error) from error
