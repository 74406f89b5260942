"""Fills the cache with a built-in data set, from its mirrors or from a folder."""

import gzip
import hashlib
import io
import os
import zlib
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import IO, Any

from trainnet.common.errors import DataError, RunError
from trainnet.common.home import home
from trainnet.common.writing import write_atomically
from trainnet.data.readers import builtin, idx
from trainnet.data.readers.builtin import FILES, File
from trainnet.netcfg.config import Config
from trainnet.netcfg.draft import Draft

MIRROR_VARIABLE = "TRAINNET_MIRROR"
MIRRORS = (
    "https://storage.googleapis.com/tensorflow/tf-keras-datasets/",
    "http://fashion-mnist.s3-website.eu-central-1.amazonaws.com/",
)
_GZIP_OVERHEAD = 1 << 16  # bytes by which an archive may be larger than its content
_FAILURES = (OSError, EOFError, ValueError, zlib.error)

OnFetch = Callable[[str], None]  # is called with each address or path as it is tried


def fetch(name: str, home: Path, on_fetch: OnFetch, source: Path | None = None) -> Path:
    """Fill the cache from the mirrors, or from the folder `source`. Only checked bytes go in."""
    folder = builtin.folder_of(name, home)
    if source and not source.is_dir():
        raise DataError(f"there is no folder {source}", file=source)
    if name == "mnist":  # nothing to cache, so this only checks
        for file in FILES[name]:
            _read_from_folder(file, source or folder, on_fetch)
        return folder
    mirrors = os.environ.get(MIRROR_VARIABLE, "").split() or MIRRORS
    for file in FILES[name]:
        target = folder / file.name
        if target.is_file() and hashlib.sha256(target.read_bytes()).hexdigest() == file.sha256:
            continue
        if source:
            content = _read_from_folder(file, source, on_fetch)
        else:
            content = _read_from_mirrors(file, mirrors, on_fetch)
        folder.mkdir(parents=True, exist_ok=True)
        write_atomically(target, content)
    return folder


def _read_from_folder(file: File, folder: Path, on_fetch: OnFetch) -> bytes:
    path = idx.find(folder).get((file.part, file.kind), folder / f"{file.name}.gz")
    on_fetch(str(path))
    try:
        with path.open("rb") as stream:
            return _verify(file, stream, is_gzipped=path.suffix.lower() == ".gz")
    except _FAILURES as error:
        raise DataError(
            f"found no good copy of {file.name} ({path}: {_reason(error)})",
            help="the folder needs the data set's four original IDX files",
        ) from error


def _read_from_mirrors(file: File, mirrors: Sequence[str], on_fetch: OnFetch) -> bytes:
    failures = []
    for mirror in mirrors:
        address = f"{mirror.rstrip('/')}/{file.name}.gz"
        on_fetch(address)
        try:
            return _download(file, address)
        except _FAILURES as error:
            failures.append(f"{address}: {_reason(error)}")
    raise RunError(
        f"found no good copy of {file.name} ({'; '.join(failures)})",
        help="get the four IDX files another way, then run "
        "`trainnet load-dataset fashion --from DIR`",
    )


class _LimitedBuffer(io.BytesIO):
    """This buffer ends a download that outgrows the file that was asked for."""

    def __init__(self, limit: int) -> None:
        super().__init__()
        self.limit = limit

    def write(self, chunk: Any) -> int:
        if self.tell() + len(chunk) > self.limit:
            raise ValueError("it is larger than the data set's file")
        return super().write(chunk)


def _download(file: File, address: str) -> bytes:
    from urllib.parse import urlsplit
    from urllib.request import url2pathname

    from pooch.downloaders import choose_downloader  # type: ignore[import-untyped]

    if address.startswith("file:"):
        with Path(url2pathname(urlsplit(address).path)).open("rb") as stream:
            return _verify(file, stream, is_gzipped=True)
    buffer = _LimitedBuffer(file.size + _GZIP_OVERHEAD)
    choose_downloader(address)(address, buffer, None)  # it gives up after 30 s of silence
    # The answer of a server that says `Content-Encoding: gzip` arrives unpacked.
    is_gzipped = buffer.tell() != file.size
    buffer.seek(0)
    return _verify(file, buffer, is_gzipped)


def _verify(file: File, stream: IO[bytes], is_gzipped: bool) -> bytes:
    """Return the unpacked bytes of a stream, or raise ValueError if their checksum is wrong."""
    unpacked = gzip.GzipFile(fileobj=stream, mode="rb") if is_gzipped else stream
    content = unpacked.read(file.size + 1)
    if hashlib.sha256(content).hexdigest() != file.sha256:
        raise ValueError("its checksum differs, so it is cut off or another data set")
    return content


def _reason(error: BaseException) -> str:
    """Return the system's own words for a failure, which an HTTP client wraps in many layers."""
    cause: BaseException | None = error
    while cause:
        if isinstance(cause, OSError) and isinstance(cause.errno, int):
            return str(cause.strerror)
        cause = cause.__context__
    return str(error).partition(" for url: ")[0]


def fetch_missing(config: Config | Draft, on_fetch: OnFetch) -> bool:
    """Download the config's data set if that is still to do, and say whether it was."""
    name = config.data.source if config.data else None
    if name not in builtin.FILES or builtin.is_present(name, home()):
        return False
    fetch(name, home(), on_fetch)
    return True
