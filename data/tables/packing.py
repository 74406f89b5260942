"""Unpacks a compressed table, and limits what any packed file may grow to."""

import bz2
import gzip
import lzma
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path, PurePosixPath
from typing import IO, Any

from trainnet.common.errors import DataError
from trainnet.common.wording import byte_size, listing
from trainnet.data.raw_data import require_fit

ZIP = b"PK\x03\x04"
MEMORY_ADVICE = "use fewer rows or columns"
# zipfile raises RuntimeError for a locked archive, and for a compression that it lacks.
DAMAGE = (zipfile.BadZipFile, zlib.error, lzma.LZMAError, EOFError, OSError, RuntimeError)

_STREAMS: dict[bytes, Any] = {b"\x1f\x8b": gzip.open, b"\xfd7zXZ": lzma.open, b"BZh9": bz2.open}
_TABLE_SUFFIXES = (".csv", ".tsv", ".xlsx", ".parquet")
_SMALL_BYTES = 1 << 26  # any file may unpack to this much
_MOST_GROWTH = 200


def require_in_proportion(path: Path, unpacked: int, memory: int) -> None:
    """Refuse a file that unpacks to more than fits, or to far more than any real table does."""
    if unpacked > max(_SMALL_BYTES, _MOST_GROWTH * path.stat().st_size):
        raise DataError(
            f"{path} unpacks to more than {byte_size(_SMALL_BYTES)}, and then the limit is "
            f"{_MOST_GROWTH} times its own size",
            help="if it is a real table, save it as a plain CSV file",
            file=path,
        )
    require_fit(str(path), 2 * unpacked, memory, MEMORY_ADVICE)


def unpacked(path: Path, memory: int) -> Path | bytes:
    """Return the content of a compressed file, or the path of any other."""
    try:
        with _opened(path) as file:
            if file is None:
                return path
            size = 0
            while block := file.read(1 << 20):  # measured first, so that a bomb takes no memory
                size += len(block)
                require_in_proportion(path, size, memory)
            file.seek(0)
            return file.read()
    except DAMAGE as error:
        advice = "download or save it again, without a password"
        raise DataError(f"cannot unpack {path}: {error}", help=advice, file=path) from error


@contextmanager
def _opened(path: Path) -> Iterator[IO[bytes] | None]:
    with path.open("rb") as file:
        start = file.read(8)
    opener = next((o for magic, o in _STREAMS.items() if start.startswith(magic)), None)
    if opener:
        with opener(path) as stream:
            yield stream
    elif start.startswith(ZIP):
        with zipfile.ZipFile(path) as archive:
            is_workbook = any(name.startswith("xl/") for name in archive.namelist())
            yield None if is_workbook else archive.open(_only_table(path, archive.namelist()))
    else:
        yield None


def _only_table(path: Path, names: list[str]) -> str:
    # Names that start with a dot are the copies that macOS adds.
    files = [n for n in names if not n.endswith("/") and not PurePosixPath(n).name.startswith(".")]
    tables = [name for name in files if name.lower().endswith(_TABLE_SUFFIXES)] or files
    if len(tables) != 1:
        message = f"{path} holds {len(tables):,} files, not one table: {listing(tables, 5)}"
        advice = "unpack it, and name the one to read; NumPy's `.npz` needs `source: arrays`"
        raise DataError(message, help=advice, file=path)
    return tables[0]
