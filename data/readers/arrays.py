"""The `arrays` source: an .npz file, a folder of .npy files, or a folder of IDX files."""

import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from math import prod
from pathlib import Path
from tokenize import TokenError
from typing import IO

import numpy as np

from trainnet.common.errors import DataError, warning
from trainnet.common.wording import listing
from trainnet.data.raw_data import KERNEL_DTYPES, Array, RawData, require_fit, require_path
from trainnet.data.readers import idx
from trainnet.netcfg.geometry import MAX_ELEMENTS

_NAMES = ("x", "y", "lengths")
_HOW = "save it with `numpy.savez(path, x=inputs, y=targets)`"


def is_array_file(path: Path) -> bool:
    if not path.is_dir():
        return path.suffix.lower() in (".npz", ".npy")
    return bool(_npy_files(path) or idx.find(path))


def read(path: Path, memory: int, needs_y: bool = True) -> tuple[RawData, RawData | None]:
    """Return the samples, and the test set if the files bring one of their own."""
    require_path(path)
    if path.is_dir() and not _npy_files(path):
        idx_files = idx.find(path)
        main, test = (idx.read_raw_data(idx_files, part, memory) for part in ("train", "test"))
        if main:
            return main, test
        if test:
            return test, None
    names = _NAMES if needs_y else ("x", "lengths")
    return checked(str(path), *load(path, names, memory), memory), None


def has_named_arrays(path: Path) -> bool:
    return bool(_npy_files(path)) if path.is_dir() else path.suffix.lower() == ".npz"


def read_groups(path: Path, name: str, samples: int, memory: int) -> Array:
    """Return a number for each sample's value in the array `name`, in the order of appearance."""
    arrays, stored = load(path, (name.lower(),), memory)
    values = next(iter(arrays.values()), None)
    if values is None:
        message = f"{path} has no array `{name}`; it holds {listing(stored, 10)}"
        raise DataError(message, key="data.split.group")
    if values.size != samples:
        message = f"`{name}` is {list(values.shape)}, not one value for each of the {samples:,}"
        raise DataError(f"in {path}, {message} samples", key="data.split.group")
    _, firsts, codes = np.unique(values.ravel(), return_index=True, return_inverse=True)
    groups: Array = firsts[codes].astype(np.int32)
    return groups


def _npy_files(folder: Path) -> dict[str, Path]:
    return {file.stem: file for file in folder.iterdir() if file.suffix.lower() == ".npy"}


def load(path: Path, names: tuple[str, ...], memory: int) -> tuple[dict[str, Array], list[str]]:
    """Return the arrays of these names, and the names of all stored arrays. The last of `names` may
    be absent. A lone .npy file is `x`."""
    with _explain_errors(path):
        if path.is_dir():
            files = _npy_files(path)
        elif path.suffix.lower() == ".npy" and names[:-1] == ("x",):
            files = {"x": path}
        else:
            return _read_npz(path, names, memory)
        arrays = {}
        for name, stored in _stored_names(path, names, list(files)).items():
            with files[stored].open("rb") as file:
                _promised_bytes(files[stored], name, file, files[stored].stat().st_size)
            arrays[name] = np.load(files[stored], mmap_mode="r", allow_pickle=False)
        return arrays, list(files)


@contextmanager
def _explain_errors(path: Path) -> Iterator[None]:
    try:
        yield
    except (
        zipfile.BadZipFile,
        zlib.error,
        ValueError,
        EOFError,
        RuntimeError,
        TokenError,
    ) as error:
        advice = f"if it was cut off, copy it again; else {_HOW}"
        if path.suffix.lower() == ".npy":
            advice = "give the folder that holds `x.npy` and `y.npy`"
        elif path.suffix.lower() in (".csv", ".tsv", ".txt", ".xlsx", ".parquet"):
            advice = "for a table, write `source: table` or `source: series`"
        message = f"{path} does not hold whole NumPy arrays: {error}"
        raise DataError(message, help=advice, file=path) from error


def _stored_names(path: Path, names: tuple[str, ...], stored: list[str]) -> dict[str, str]:
    """Map each of `names` to the stored name, which may be in another letter case."""
    spelled = {name.lower(): name for name in sorted(stored)}
    if missing := [name for name in names[:-1] if name not in spelled]:
        held = listing(stored, 10) or "no arrays"
        raise DataError(
            f"{path} has no `{'` or `'.join(missing)}`; it holds {held}",
            help="a folder needs `x.npy` and `y.npy`, or IDX files" if path.is_dir() else _HOW,
            file=path,
        )
    return {name: spelled[name] for name in names if name in spelled}


def _promised_bytes(path: Path, name: str, file: IO[bytes], stored_bytes: int) -> int:
    """Return the size that an array's header states, after checking that the file holds that
    much."""
    if np.lib.format.read_magic(file) == (1, 0):
        shape, _, dtype = np.lib.format.read_array_header_1_0(file)
    else:
        shape, _, dtype = np.lib.format.read_array_header_2_0(file)
    if dtype.hasobject:
        raise DataError(
            f"`{name}` in {path} holds Python objects, which trainnet never unpickles",
            help="convert it with `.astype(float)` or `.astype(str)`; pad sequences to one "
            "length, and save their `lengths`",
            file=path,
        )
    promised = prod(shape) * dtype.itemsize
    if promised > stored_bytes:
        raise ValueError(f"`{name}` promises {promised:,} bytes, and has {stored_bytes:,}")
    return promised


def _read_npz(
    path: Path, names: tuple[str, ...], memory: int
) -> tuple[dict[str, Array], list[str]]:
    with zipfile.ZipFile(path) as archive:
        members = {item.filename.removesuffix(".npy"): item for item in archive.infolist()}
        wanted = {
            name: members[stored]
            for name, stored in _stored_names(path, names, list(members)).items()
        }
        total = 0
        for name, member in wanted.items():
            with archive.open(member) as file:
                total += _promised_bytes(path, name, file, member.file_size)
        require_fit(str(path), total, memory)
        arrays = {}
        for name, member in wanted.items():
            with archive.open(member) as file:
                arrays[name] = np.lib.format.read_array(file, allow_pickle=False)
    return arrays, list(members)


def checked(path: str, arrays: dict[str, Array], stored: list[str], memory: int) -> RawData:
    """Check the arrays' shapes and types, and return them as raw data."""

    def fail(message: str, advice: str | None = None) -> DataError:
        return DataError(f"in {path}, {message}", help=advice, file=path)

    x = arrays["x"]
    lengths = arrays.get("lengths")
    for name, array in arrays.items():
        if array.ndim == 0 or array.size == 0:
            raise fail(f"`{name}` has the shape {list(array.shape)}, so it holds no samples")
        if array.dtype.kind not in ("biufUS" if name == "y" else "biuf"):
            raise fail(f"`{name}` holds {array.dtype.name} values, not real numbers")
        if len(array) != len(x):
            raise fail(
                f"`x` has {len(x):,} samples, but `{name}` has {len(array):,}",
                "the first axis of each array counts the samples",
            )
    if x.ndim > 6 or len(x) > MAX_ELEMENTS:
        raise fail(f"`x` is {list(x.shape)}; the limits are 6 axes and {MAX_ELEMENTS:,} samples")
    if lengths is not None:
        steps = x.shape[1] if x.ndim > 1 else 1
        if lengths.size != len(x):
            raise fail(f"`lengths` is {list(lengths.shape)}, not one number for each sample")
        lengths = lengths.reshape(-1)
        wrong = np.flatnonzero(~((lengths >= 1) & (lengths <= steps) & (lengths % 1 == 0)))
        if len(wrong):
            raise fail(
                f"`lengths[{wrong[0]}]` is {lengths[wrong[0]]}, not a whole number of steps "
                f"from 1 to {steps}",
                "`x` is [samples, steps, ...], with each sample's real steps first",
            )
        lengths = lengths.astype(np.int32)
    if not (x.dtype.name in KERNEL_DTYPES and x.dtype.isnative and x.flags.c_contiguous):
        dtype = next((name for name in KERNEL_DTYPES if np.can_cast(x.dtype, name)), "float64")
        advice = (
            f"`x` has to be copied; save it as `numpy.ascontiguousarray(x, '{dtype}')` in a folder "
            "of `.npy` files, which is read without a copy"
        )
        require_fit(path, x.size * np.dtype(dtype).itemsize, memory, advice)
        x = np.ascontiguousarray(x, dtype)
    notes = tuple(
        warning(
            "data.path", f"`{name}` in {path} is not read", "did you mean to call it `lengths`?"
        )
        for name in stored
        if lengths is None and "len" in name.lower()
    )
    y = np.asarray(arrays.get("y", np.zeros(len(x))))
    return RawData.of(path, x, y, lengths=lengths, warnings=notes)
