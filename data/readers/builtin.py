"""MNIST, which ships in the package, and Fashion-MNIST, which is read from the cache."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from trainnet.common.errors import DataError
from trainnet.data.raw_data import Array, RawData
from trainnet.data.readers import idx

_MNIST = Path(__file__).parent.with_name("mnist_files")
_SAMPLES = {"train": 60_000, "test": 10_000}
_SIDE = 28
_CLASSES = 10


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


def folder_of(name: str, home: Path) -> Path:
    return _MNIST if name == "mnist" else home / "data" / name


def is_present(name: str, home: Path) -> bool:
    folder = folder_of(name, home)
    return folder.is_dir() and len(idx.find(folder)) == len(FILES[name])


def read(name: str, home: Path, memory: int) -> tuple[RawData, RawData]:
    """Return the training and test sets. Until they are fetched, return stand-ins with their shapes
    and class counts, which are enough to check a config."""
    if is_present(name, home):
        files = idx.find(folder_of(name, home))
        train, test = (idx.read_raw_data(files, part, memory, lazily=True) for part in _SAMPLES)
        if train and test:
            return train, test

    def absent() -> Array:
        raise DataError(
            f"`{name}` has not been fetched", help=f"run `trainnet load-dataset {name}`"
        )

    train, test = (
        RawData(
            origin=name,
            load_inputs=absent,
            row_shape=(1, _SIDE, _SIDE),
            dtype="uint8",
            targets=(np.arange(count) % _CLASSES).astype(np.uint8),
        )
        for count in _SAMPLES.values()
    )
    return train, test
