"""A sweep's folder: what marks it, its journal, and its trials' runs."""

import json
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from trainnet.common import writing
from trainnet.common.errors import InputError
from trainnet.training import run_folder
from trainnet.workflows.sweep.locks import locked

VERSION = 1
MARK_FILE = "sweep.json"
JOURNAL_FILE = "journal.log"
BEST_FILE = "best.yaml"
TABLE_FILE = "trials.csv"
ANOTHER = "choose another folder with `--out`"


@contextmanager
def prepared(folder: Path, study: str, has_database: bool) -> Iterator[None]:
    """Make the folder, or check that it holds this very sweep.

    The caller opens the study inside the block. If that fails, a new folder stays free.
    """
    run_folder.require_free(folder)
    mark = folder / MARK_FILE
    expected = {"format": "sweep", "version": VERSION, "study": study, "database": has_database}
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise writing.cannot_write(folder, error) from error
    with locked(folder):
        if mark.exists():
            _require_same(mark, expected)
            yield
            return
        own = (folder / name for name in (JOURNAL_FILE, BEST_FILE, TABLE_FILE))
        for path in (*own, *runs_in(folder)):
            if path.exists():
                raise InputError(f"a sweep would overwrite {path}", help=ANOTHER, file=path)
        writing.write_atomically(mark, json.dumps(expected).encode() + b"\n")
        try:
            yield
        except InputError:
            mark.unlink()
            raise


def _require_same(mark: Path, expected: dict[str, object]) -> None:
    try:
        stored = json.loads(mark.read_bytes())
        is_newer = stored["version"] > VERSION
        study = stored["study"]
        database = stored["database"]
    except (ValueError, KeyError, TypeError) as error:
        raise InputError(f"{mark} is damaged", help=ANOTHER, file=mark) from error
    if is_newer:
        message = f"{mark} is in a newer sweep format than {VERSION}, which this trainnet reads"
        raise InputError(message, help="upgrade trainnet", file=mark)
    if study != expected["study"]:
        message = f"{mark.parent} holds a sweep of another config, other options or other data"
        raise InputError(message, help=f"give those as they were; or {ANOTHER}", file=mark.parent)
    if database != expected["database"]:
        message = f"the sweep in {mark.parent} began {'with' if database else 'without'} --storage"
        raise InputError(message, help=f"go on the same way; or {ANOTHER}", file=mark.parent)


def study_in(folder: Path) -> object:
    """Return the name of the study that a folder is marked with, or None."""
    with suppress(OSError, ValueError, KeyError, TypeError):
        return json.loads((folder / MARK_FILE).read_bytes())["study"]
    return None


def runs_in(folder: Path) -> list[Path]:
    return sorted(folder.glob("trial-*"))


def run_of(folder: Path, number: int) -> Path:
    return folder / f"trial-{number}"
