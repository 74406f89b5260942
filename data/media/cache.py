"""Keeps decoded pictures in a file, for a data set that is too large for memory.

The file is memory-mapped, so the system holds as much of it as it has room for. Each data set has
one such file, which is written anew when a picture or the way to fit it has changed.
"""

import json
import shutil
import warnings
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from pathlib import Path

import numpy as np
import PIL

from trainnet.common import machine, writing
from trainnet.common.errors import DataError
from trainnet.common.home import digest, home
from trainnet.common.locks import wait_for_lock
from trainnet.common.wording import byte_size
from trainnet.data.media.pictures import Fitter
from trainnet.data.raw_data import Array

Failures = dict[int, DataError]  # by the file's place in the list

_AHEAD = 16  # pictures that a thread may decode before they are written


class PictureCache:
    """The pixels of some files, one picture after another, and a list of the damaged files."""

    def __init__(self, origin: str, files: Sequence[Path], fitter: Fitter) -> None:
        self.origin = origin
        self.files = files
        self.fitter = fitter
        self.folder = home() / "pictures" / digest(ascii(origin))
        key = digest(repr(fitter), PIL.__version__, *map(_stamp, files))
        self._pixels = self.folder / f"{key}.pixels"
        self._damaged = self.folder / f"{key}.json"  # written last

    def load(self) -> tuple[Array, Failures]:
        """Return the pictures that can be decoded, and the errors of the others.

        Of several processes, one decodes the pictures, and the others wait for it.
        """
        try:
            self.folder.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise writing.cannot_write(self.folder, error) from error
        with wait_for_lock(self.folder.with_suffix(".lock")):
            failures = self._earlier_failures()
            if failures is None:
                failures = self._write()
            shape = len(self.files) - len(failures), *self.fitter.shape
            if not shape[0]:  # an empty file cannot be mapped
                return np.empty(shape, self.fitter.dtype), failures
            return np.memmap(self._pixels, self.fitter.dtype, "r", shape=shape), failures

    def _earlier_failures(self) -> Failures | None:
        """Return the errors of the files that the cache lacks, or None if it must be written."""
        try:
            places = json.loads(self._damaged.read_bytes())
            size = self._pixels.stat().st_size
        except (OSError, ValueError):
            return None
        outcomes = {place: _attempt(self.fitter, self.files[place]) for place in places}
        failures = {at: error for at, error in outcomes.items() if isinstance(error, DataError)}
        return failures if size == (len(self.files) - len(failures)) * self.fitter.nbytes else None

    def _write(self) -> Failures:
        for outdated in self.folder.iterdir():
            with suppress(OSError):  # Windows keeps a file that another run has mapped
                outdated.unlink()
        self._require_room()
        failures = {}
        with writing.writing_atomically(self._pixels) as file:
            for place, outcome in enumerate(self._outcomes()):
                if isinstance(outcome, DataError):
                    failures[place] = outcome
                else:
                    file.write(np.asarray(outcome, self.fitter.dtype).tobytes())
        writing.write_atomically(self._damaged, json.dumps(list(failures)).encode())
        return failures

    def _require_room(self) -> None:
        needed = len(self.files) * self.fitter.nbytes
        free = shutil.disk_usage(self.folder).free
        if needed > free:
            raise DataError(
                f"the pictures of {self.origin} take {byte_size(needed)} once decoded. That is too "
                f"much for memory, and the disk of {home()} has only {byte_size(free)} free",
                help="lower `data.size`, or set TRAINNET_HOME to a folder on a larger disk",
                file=self.origin,
            )

    def _outcomes(self) -> Iterator[Array | DataError]:
        """Decode the files on every core, and yield the outcomes in order."""
        threads = machine.default_threads()
        # Each picture is opened under a warning filter. Threads would leave theirs behind.
        with warnings.catch_warnings(action="ignore"), ThreadPoolExecutor(threads) as pool:
            for start in range(0, len(self.files), _AHEAD * threads):
                files = self.files[start : start + _AHEAD * threads]
                yield from pool.map(partial(_attempt, self.fitter), files)


def _attempt(fitter: Fitter, file: Path) -> Array | DataError:
    try:
        return fitter(file)
    except DataError as error:
        return error


def _stamp(file: Path) -> str:
    """Describe a file. Two from one archive may have the same size and modification time, and
    either may take the other's name."""
    with suppress(OSError):  # a broken link counts as a damaged picture
        status = file.stat()
        times = status.st_mtime_ns, status.st_ctime_ns
        return ascii((str(file.absolute()), status.st_ino, status.st_size, *times))
    return ascii(str(file))
