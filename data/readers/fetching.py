"""Fills the cache with a built-in data set, from its mirrors or from a folder."""

import gzip
import hashlib
import os
import zlib
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import IO

from trainnet.common.errors import DataError, RunError
from trainnet.common.home import home
from trainnet.data.readers import builtin, idx
from trainnet.data.readers.builtin import FILES, File
from trainnet.netcfg.config import Config
from trainnet.netcfg.draft import Draft

MIRROR_VARIABLE = "TRAINNET_MIRROR"
MIRRORS = (
    "https://storage.googleapis.com/tensorflow/tf-keras-datasets/",
    "http://fashion-mnist.s3-website.eu-central-1.amazonaws.com/",
)
_TIMEOUT_SECONDS = 30

OnFetch = Callable[[str], None]  # hears each address or path as it is tried


def fetch(name: str, home: Path, on_fetch: OnFetch, source: Path | None = None) -> Path:
    """Fill the cache from the mirrors, or from the folder `source`. Only checked bytes go in."""
    folder = builtin.folder_of(name, home)
    if source and not source.is_dir():
        raise DataError(f"there is no folder {source}", file=source)
    if name == "mnist":  # nothing to cache, so this only checks
        for file in FILES[name]:
            _first_good(file, _local(source or folder, file), on_fetch, is_local=True)
        return folder
    mirrors = os.environ.get(MIRROR_VARIABLE, "").split() or MIRRORS
    for file in FILES[name]:
        target = folder / file.name
        if target.is_file() and hashlib.sha256(target.read_bytes()).hexdigest() == file.sha256:
            continue
        places = _local(source, file) if source else _remote(mirrors, file)
        content = _first_good(file, places, on_fetch, is_local=source is not None)
        folder.mkdir(parents=True, exist_ok=True)
        unfinished = folder / f"partial-{os.getpid()}"
        try:
            unfinished.write_bytes(content)
            unfinished.replace(target)
        finally:
            unfinished.unlink(missing_ok=True)
    return folder


Places = Iterator[tuple[str, Callable[[], IO[bytes]]]]


def _local(folder: Path, file: File) -> Places:
    path = idx.find(folder).get((file.part, file.kind), folder / f"{file.name}.gz")
    yield str(path), lambda: path.open("rb")


def _remote(mirrors: Sequence[str], file: File) -> Places:
    from urllib.request import urlopen

    for mirror in mirrors:
        address = f"{mirror.rstrip('/')}/{file.name}.gz"
        yield address, partial(urlopen, address, timeout=_TIMEOUT_SECONDS)


def _first_good(file: File, places: Places, on_fetch: OnFetch, is_local: bool) -> bytes:
    from http.client import HTTPException

    failures = []
    for place, opener in places:
        on_fetch(place)
        try:
            with opener() as stream:
                unpacked = (
                    gzip.GzipFile(fileobj=stream) if place.lower().endswith(".gz") else stream
                )
                content = unpacked.read(file.size + 1)
        except (OSError, EOFError, ValueError, zlib.error, HTTPException) as error:
            failures.append(f"{place}: {getattr(error, 'strerror', None) or error}")
            continue
        if hashlib.sha256(content).hexdigest() == file.sha256:
            return content
        failures.append(f"{place}: its checksum differs, so it is cut off or another data set")
    message = f"found no good copy of {file.name} ({'; '.join(failures)})"
    if is_local:
        raise DataError(message, help="the folder needs the data set's four original IDX files")
    raise RunError(
        message,
        help="get the four IDX files another way, then run "
        "`trainnet load-dataset fashion --from DIR`",
    )


def fetch_missing(config: Config | Draft, on_fetch: OnFetch) -> bool:
    """Download the config's data set if that is still to do, and say whether it was."""
    name = config.data.source if config.data else None
    if name not in builtin.FILES or builtin.is_present(name, home()):
        return False
    fetch(name, home(), on_fetch)
    return True
