"""IDX files, MNIST's format: plain or gzipped, under either spelling of their names."""

import gzip
import re
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from io import BufferedIOBase
from math import prod
from pathlib import Path

import numpy as np

from trainnet.common.errors import DataError
from trainnet.data.raw_data import Array, RawData, require_fit

_DTYPES = {0x08: "u1", 0x09: "i1", 0x0B: ">i2", 0x0C: ">i4", 0x0D: ">f4", 0x0E: ">f8"}
_NAME = re.compile(r"(?:.*[-_])?(train|t10k|test)[-_](images|labels)[-_.]idx\d-\w+(\.gz)?", re.I)
_READ_BYTES = 1 << 20


def find(folder: Path) -> dict[tuple[str, str], Path]:
    """Return the folder's IDX files by part (`train` or `test`) and kind (`images` or `labels`)."""
    found: dict[tuple[str, str], Path] = {}
    for path in sorted(folder.iterdir()):
        if (match := _NAME.fullmatch(path.name)) and path.is_file():
            key = "train" if match[1].lower() == "train" else "test", match[2].lower()
            if key in found and path.name != f"{found[key].name}.gz":
                raise DataError(
                    f"{found[key].name} and {path.name} are both {' '.join(key)}",
                    help="keep one data set in a folder",
                    file=folder,
                )
            found.setdefault(key, path)
    return found


def read_raw_data(
    files: dict[tuple[str, str], Path], part: str, memory: int, lazily: bool = False
) -> RawData | None:
    images = files.get((part, "images"))
    labels = files.get((part, "labels"))
    if not images or not labels:
        if lone := images or labels:
            raise DataError(
                f"{lone} has no {'labels' if images else 'images'} beside it", file=lone
            )
        return None
    with _open(images, memory) as (_, dtype, shape):
        targets = read(labels, memory)
    if shape[0] != len(targets) or not len(targets):
        raise DataError(
            f"{images.name} has {shape[0]:,} images, but {labels.name} has {len(targets):,} labels",
            file=images,
        )
    raw_data = RawData(
        origin=str(images),
        load_inputs=lambda: read(images, memory),
        row_shape=(1, *shape[1:]) if len(shape) == 3 else shape[1:] or (1,),
        dtype="int16" if dtype == np.int8 else dtype.name,
        targets=targets,
    )
    if not lazily:
        _ = raw_data.inputs
    return raw_data


def read(path: Path, memory: int) -> Array:
    with _open(path, memory) as (file, dtype, shape):
        values = np.empty(shape, dtype)
        space = values.reshape(-1).view(np.uint8).data
        filled = 0
        while count := file.readinto(space[filled : filled + _READ_BYTES]):
            filled += count
        if filled < values.nbytes or file.read(1):
            raise EOFError(f"its header promises {values.nbytes:,} bytes of data")
    return values.astype("int16" if dtype == np.int8 else dtype.name, copy=False)


@contextmanager
def _open(
    path: Path, memory: int
) -> Iterator[tuple[BufferedIOBase, np.dtype[np.generic], tuple[int, ...]]]:
    try:
        with gzip.open(path) if path.suffix.lower() == ".gz" else path.open("rb") as file:
            magic = file.read(4)
            if len(magic) < 4 or magic[:2] != b"\0\0" or magic[2] not in _DTYPES or not magic[3]:
                raise ValueError("it does not start like one")
            dtype = np.dtype(_DTYPES[magic[2]])
            shape = tuple(int(size) for size in np.frombuffer(file.read(4 * magic[3]), ">u4"))
            if len(shape) < magic[3]:
                raise EOFError("its header is cut off")
            require_fit(str(path), prod(shape) * dtype.itemsize, memory)
            yield file, dtype, shape
    except (OSError, EOFError, ValueError, zlib.error) as error:
        raise DataError(
            f"{path} is not a whole IDX file: {error}",
            help="a download may have been cut off, or saved an error page; fetch it again",
            file=path,
        ) from error
