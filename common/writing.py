"""Writes files so that a crash or a full disk leaves the old file whole."""

import errno
import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from trainnet.common.errors import RunError


class WriteError(RunError):
    """A file could not be written."""


def write_atomically(path: Path, content: bytes) -> None:
    write_together([(path, content)])


def write_together(files: Iterable[tuple[Path, bytes]]) -> None:
    """Write every file under a temporary name, and only then rename them, in order."""
    partials: dict[Path, Path] = {}
    try:
        for path, content in files:
            partials[path] = path.with_name(f".{path.name[:60]}.{os.getpid()}.partial")
            with _writing(path), partials[path].open("wb") as file:
                file.write(content)
                file.flush()
                os.fsync(file.fileno())
        for path, partial in partials.items():
            with _writing(path):
                partial.replace(path)
    finally:
        for partial in partials.values():
            with suppress(OSError):
                partial.unlink()


def remove_partials(folder: Path, names: Iterable[str]) -> None:
    """Delete the temporary copies of these files that killed processes left behind."""
    for partial in [file for name in names for file in folder.glob(f".{name}.*.partial")]:
        with suppress(OSError):
            partial.unlink()


def append(path: Path, content: bytes) -> None:
    """Append all of `content` to the file, or leave the file as it was."""
    with _writing(path), path.open("ab", buffering=0) as file:
        size = file.tell()
        try:
            while content:
                content = content[file.write(content) :]
        except OSError:
            file.truncate(size)
            raise


@contextmanager
def _writing(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise cannot_write(path, error) from error


def cannot_write(path: Path, error: OSError) -> WriteError:
    """Return the error that explains a failed write to users."""
    is_full = error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
    remedy = "free some space" if is_full else "use a folder that you may write to"
    return WriteError(
        f"cannot write {path}: {error.strerror}",
        help=f"files saved earlier are whole; {remedy}",
        file=path,
    )
