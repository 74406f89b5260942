"""Prepares stdout and stderr, so that a closed terminal or pipe, or a full disk, loses no work."""

import errno
import io
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

# What a write to a closed pipe, to a closed terminal, and to a closed pipe on Windows gives.
_NO_READER = (errno.EPIPE, errno.EIO, errno.EINVAL)


class _Lossy(io.RawIOBase):
    """A stream that drops whatever it cannot write."""

    def __init__(self, target: Any) -> None:
        self._target = target

    def write(self, content: Any) -> int:
        with suppress(OSError):
            return self._target.write(content) or len(content)
        return len(content)

    def writable(self) -> bool:
        return True

    def isatty(self) -> bool:
        return bool(self._target.isatty())

    def fileno(self) -> int:
        return int(self._target.fileno())


def prepare() -> None:
    """Make stderr never fail, and write UTF-8 to files and pipes on every system."""
    if isinstance(sys.stderr, io.TextIOWrapper):
        raw = getattr(sys.stderr.buffer, "raw", sys.stderr.buffer)  # `python -u` has no buffer
        buffer = io.BufferedWriter(_Lossy(raw))
        sys.stderr = io.TextIOWrapper(buffer, sys.stderr.encoding, line_buffering=True)
    sys.stderr = sys.stderr or io.StringIO()  # it is None when the caller closed it
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            is_settled = stream.isatty() or os.environ.get("PYTHONIOENCODING")
            encoding = stream.encoding if is_settled else "utf-8"
            stream.reconfigure(encoding=encoding, errors="backslashreplace")


@contextmanager
def broken_pipe_without_reader() -> Iterator[None]:
    """Raise BrokenPipeError, at which click ends quietly, whichever way the reader has gone."""
    try:
        yield
    except OSError as error:
        if error.errno in _NO_READER:
            raise BrokenPipeError(errno.EPIPE, error.strerror) from error
        raise


def discard_unwritten() -> None:
    """Drop what stdout has failed to write, which Python would try again and report at exit."""
    try:
        if sys.stdout:
            sys.stdout.flush()
    except OSError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
