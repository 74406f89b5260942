"""MNIST, which ships in the package, and Fashion-MNIST, which is fetched once and cached."""

import gzip
import hashlib
import os
import zlib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import IO

import numpy as np

from trainnet.data import idx
from trainnet.data.recording import Array, Recording
from trainnet.netcfg.errors import DataError, RunError

MIRROR_VARIABLE = "TRAINNET_MIRROR"
_MNIST = Path(__file__).with_name("mnist_files")
_SAMPLES = {"train": 60_000, "test": 10_000}
_TIMEOUT_SECONDS = 30
_SIDE, _CLASSES = 28, 10

OnFetch = Callable[[str], None]  # hears each address or path as it is tried


@dataclass(frozen=True)
class File:
    part: str
    kind: str
    sha256: str  # of the unpacked bytes, since copies differ in their gzip headers

    @property
    def name(self) -> str:
        axes = 3 if self.kind == "images" else 1
        return f"{'t10k' if self.part == 'test' else self.part}-{self.kind}-idx{axes}-ubyte"

    @property
    def size(self) -> int:
        samples = _SAMPLES[self.part]
        return 16 + samples * _SIDE**2 if self.kind == "images" else 8 + samples


def _files(*sums: str) -> tuple[File, ...]:
    kinds = [(part, kind) for part in _SAMPLES for kind in ("images", "labels")]
    return tuple(File(*kind, sha256) for kind, sha256 in zip(kinds, sums, strict=True))


FILES = {
    "mnist": _files(
        "ba891046e6505d7aadcbbe25680a0738ad16aec93bde7f9b65e87a2fc25776db",
        "65a50cbbf4e906d70832878ad85ccda5333a97f0f4c3dd2ef09a8a9eef7101c5",
        "0fa7898d509279e482958e8ce81c8e77db3f2f8254e26661ceb7762c4d494ce7",
        "ff7bcfd416de33731a308c3f266cc351222c34898ecbeaf847f06e48f7ec33f2",
    ),
    "fashion": _files(
        "c59f468a2f672dc815687fe0f83887768d799fd8a3f3276145d20f83aa44d888",
        "bad3541b69d912435c50bb6ba87bec294ff4f6a2e1246121d8633921760443d9",
        "5b4141f0afbad91edebe8549f8fcffe087ea10ca49f1dbef5c9a5cd8815ce37b",
        "0402a96d92fd2663957122ceb108a494c5af83dab82d92729df917d7dec38c34",
    ),
}
MIRRORS = (
    "https://storage.googleapis.com/tensorflow/tf-keras-datasets/",
    "http://fashion-mnist.s3-website.eu-central-1.amazonaws.com/",
)


def folder_of(name: str, home: Path) -> Path:
    return _MNIST if name == "mnist" else home / "data" / name


def is_present(name: str, home: Path) -> bool:
    folder = folder_of(name, home)
    return folder.is_dir() and len(idx.find(folder)) == len(FILES[name])


def read(name: str, home: Path, memory: int) -> tuple[Recording, Recording]:
    """The training and test sets. Before they are fetched, stand-ins with their shapes and class
    counts, which are enough to check a config."""
    if is_present(name, home):
        files = idx.find(folder_of(name, home))
        train, test = (idx.read_recording(files, part, memory, lazily=True) for part in _SAMPLES)
        if train and test:
            return train, test

    def absent() -> Array:
        raise DataError(
            f"`{name}` has not been fetched", help=f"run `trainnet load-dataset {name}`"
        )

    train, test = (
        Recording(
            origin=name,
            load_inputs=absent,
            row_shape=(1, _SIDE, _SIDE),
            dtype="uint8",
            targets=(np.arange(count) % _CLASSES).astype(np.uint8),
        )
        for count in _SAMPLES.values()
    )
    return train, test


def fetch(name: str, home: Path, on_fetch: OnFetch, source: Path | None = None) -> Path:
    """Fill the cache from the mirrors, or from the folder `source`. Only checked bytes go in."""
    folder = folder_of(name, home)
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
