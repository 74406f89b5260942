"""Where a study is kept: a journal file, or the database of `--storage`."""

import random
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from time import sleep
from typing import Any

from optuna.exceptions import StorageInternalError
from optuna.storages import BaseStorage, JournalStorage, RDBStorage
from optuna.storages.journal import JournalFileBackend

from trainnet.common.errors import InputError, RunError
from trainnet.workflows.sweep.folder import ANOTHER, JOURNAL_FILE
from trainnet.workflows.sweep.locks import JournalLock

_DRIVERS = {"psycopg": "psycopg[binary]", "psycopg2": "psycopg2-binary", "MySQLdb": "mysqlclient"}
_RETRIES = 10


def open_store(folder: Path, url: str | None) -> BaseStorage:
    return _database(url) if url else _journal(folder / JOURNAL_FILE)


def is_in_memory(url: str | None) -> bool:
    """Say whether the database is one of which each thread would get a copy of its own."""
    return url in ("sqlite://", "sqlite:///", "sqlite:///:memory:")


def _journal(path: Path) -> BaseStorage:
    lock: Any = JournalLock(path)
    try:
        return JournalStorage(JournalFileBackend(str(path), lock))
    except (ValueError, KeyError, TypeError, AssertionError) as error:
        raise InputError(f"{path} is damaged", help=ANOTHER, file=path) from error


@contextmanager
def storage_failures() -> Iterator[None]:
    """Report a database that fails during a sweep as a RunError, not as a bug."""
    try:
        yield
    except Exception as error:
        # By name, since importing SQLAlchemy would slow every sweep that has no database.
        is_sql = type(error).__module__.startswith("sqlalchemy")
        if not is_sql and not isinstance(error, StorageInternalError):
            raise
        cause = error if is_sql else error.__cause__ or error
        advice = "the ended trials are kept; once it works again, give the same command"
        raise RunError(f"the `--storage` failed: {_reason(cause)}", help=advice) from error


def _reason(error: BaseException) -> str:
    return str(getattr(error, "orig", error)).partition("\n")[0]


def _database(url: str) -> BaseStorage:
    from sqlalchemy.exc import SQLAlchemyError

    try:
        return _open_with_retries(url)
    except ImportError as error:
        module = getattr(error.__cause__ or error, "name", None) or "its driver"
        message = f"this `--storage` needs {module}, which is not installed"
        advice = f'run `pip install "{_DRIVERS[module]}"`' if module in _DRIVERS else "install it"
        raise InputError(message, help=advice) from error
    except (SQLAlchemyError, ValueError, RuntimeError) as error:
        # The URL itself may hold a password, so it is never repeated.
        reason = _reason(error).replace(url, "...")
        advice = "give a database URL, such as `sqlite:///sweep.db` or `postgresql://host/name`"
        raise InputError(f"cannot open the `--storage`: {reason}", help=advice) from error


def _open_with_retries(url: str) -> BaseStorage:
    """Open the database, and retry when another host is making its tables at the same time."""
    from sqlalchemy.exc import DBAPIError, IntegrityError

    for _ in range(_RETRIES):
        try:
            return RDBStorage(url)
        except DBAPIError as error:
            if not isinstance(error, IntegrityError) and "already exists" not in _reason(error):
                raise
            sleep(random.uniform(0.1, 0.5))
    return RDBStorage(url)
