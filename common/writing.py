"""Writes files so that a crash or a full disk leaves the old file whole."""

import errno
import os
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from time import monotonic, sleep
from typing import BinaryIO

from trainnet.common.errors import RunError

_IN_USE_SECONDS = 2  # for which a rename waits, since most readers and virus scanners are brief
_RETRY_SECONDS = 0.01


class WriteError(RunError):
    """A file could not be written."""


class FileInUseError(WriteError):
    """Windows refuses to change a file, because another program has it open."""


def write_atomically(path: Path, content: bytes) -> None:
    write_together([(path, content)])


def write_together(files: Iterable[tuple[Path, bytes]]) -> None:
    """Write every file under a temporary name, and only then rename them, in order."""
    partials: dict[Path, Path] = {}
    with ExitStack() as stack:
        for path, content in files:
            partials[path] = stack.enter_context(_partial_of(path))
            with _synced(partials[path], path) as file:
                file.write(content)
        for path, partial in partials.items():
            _rename(partial, path)


@contextmanager
def writing_atomically(path: Path) -> Iterator[BinaryIO]:
    """Yield a file to write in pieces, which takes the place of `path` once the block has ended."""
    with _partial_of(path) as partial:
        with _synced(partial, path) as file:
            yield file
        _rename(partial, path)


@contextmanager
def _partial_of(path: Path) -> Iterator[Path]:
    """Yield a temporary name for `path`, and afterwards remove any file that still has it."""
    partial = path.with_name(f".{path.name[:60]}.{os.getpid()}.partial")
    try:
        yield partial
    finally:
        with suppress(OSError):
            partial.unlink()


@contextmanager
def _synced(partial: Path, path: Path) -> Iterator[BinaryIO]:
    with _writing(path), partial.open("wb") as file:
        yield file
        file.flush()
        os.fsync(file.fileno())


def _rename(partial: Path, path: Path) -> None:
    deadline = monotonic() + _IN_USE_SECONDS
    while True:
        try:
            with _writing(path):
                partial.replace(path)
            return
        except FileInUseError:
            if monotonic() > deadline:
                raise
            sleep(_RETRY_SECONDS)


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


def _is_in_use(path: Path, error: OSError) -> bool:
    """Tell a file that is open elsewhere from a read-only one, for which Windows says the same."""
    is_refused = os.name == "nt" and isinstance(error, PermissionError)
    return is_refused and path.is_file() and os.access(path, os.W_OK)


def cannot_write(path: Path, error: OSError) -> WriteError:
    """Return the error that explains a failed write to users."""
    if _is_in_use(path, error):
        return FileInUseError(
            f"cannot write {path}, as another program has it open",
            help="files saved earlier are whole; close it there",
            file=path,
        )
    is_full = error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
    remedy = "free some space" if is_full else "use a folder that you may write to"
    return WriteError(
        f"cannot write {path}: {error.strerror}",
        help=f"files saved earlier are whole; {remedy}",
        file=path,
    )
