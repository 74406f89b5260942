"""Safetensors files with a checksum, written so that a crash leaves the old file whole."""

import errno
import hashlib
import json
import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.numpy
from safetensors import SafetensorError, safe_open

from trainnet.backends.interface import Array
from trainnet.netcfg.errors import ModelFileError, RunError

METADATA_KEY = "trainnet"  # one key, as safetensors stores several in no fixed order


class WriteError(RunError):
    pass


def write_atomically(path: Path, content: bytes) -> None:
    write_together([(path, content)])


def write_together(files: Iterable[tuple[Path, bytes]]) -> None:
    """No file takes its place until all are on the disk. Then they do so in order."""
    partials: dict[Path, Path] = {}
    try:
        for path, content in files:
            partials[path] = path.with_name(f".{path.name[:60]}.{os.getpid()}.partial")
            with _writing(path), partials[path].open("wb") as file:
                file.write(content)
                file.flush()
                os.fsync(file.fileno())
        for path, partial in partials.items():
            with _writing(path):
                partial.replace(path)
    finally:
        for partial in partials.values():
            with suppress(OSError):
                partial.unlink()


def remove_partials(folder: Path, names: Iterable[str]) -> None:
    """Those that killed processes left behind."""
    for partial in [file for name in names for file in folder.glob(f".{name}.*.partial")]:
        with suppress(OSError):
            partial.unlink()


def append(path: Path, content: bytes) -> None:
    """All of it, or nothing."""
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


def cannot_write(path: Path, error: OSError) -> WriteError:
    is_full = error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
    remedy = "free some space" if is_full else "use a folder that you may write to"
    return WriteError(
        f"cannot write {path}: {error.strerror}",
        help=f"files saved earlier are whole; {remedy}",
        file=path,
    )


def _checksum(tensors: dict[str, Array], header: dict[str, Any]) -> str:
    digest = hashlib.sha256(json.dumps(header, sort_keys=True).encode())
    for name in sorted(tensors):
        digest.update(f"{name}{list(tensors[name].shape)}".encode())
        digest.update(tensors[name].tobytes())
    return digest.hexdigest()


def sealed(tensors: dict[str, Array], header: dict[str, Any]) -> bytes:
    tensors = {name: np.ascontiguousarray(values, "<f4") for name, values in tensors.items()}
    text = json.dumps(header | {"checksum": _checksum(tensors, header)})
    return safetensors.numpy.save(tensors, {METADATA_KEY: text})


def load(path: Path, versions: dict[str, int]) -> tuple[dict[str, Array], dict[str, Any] | None]:
    """The tensors and our header; None for another program's file. `versions` has the newest
    version that is understood of each format."""
    if not path.is_file():
        raise ModelFileError(
            f"there is no file {path}", help="give a run folder or a model file", file=path
        )
    try:
        with safe_open(path, "numpy") as file:  # type: ignore[no-untyped-call, unused-ignore]
            text = (file.metadata() or {}).get(METADATA_KEY)
            tensors = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
    except OSError as error:
        raise ModelFileError(f"cannot read {path}: {error}", file=path) from error
    except (TypeError, AttributeError) as error:
        message = f"{path} holds a number type that NumPy lacks ({error})"
        raise ModelFileError(message, help="save the tensors as float32", file=path) from error
    except SafetensorError as error:
        raise ModelFileError(
            f"{path} is not a safetensors file, or is cut off ({error})",
            help="copy it again; from PyTorch, save with `safetensors.torch.save_file`, "
            "as trainnet never unpickles",
            file=path,
        ) from error
    return tensors, None if text is None else _unsealed(path, tensors, text, versions)


def _unsealed(
    path: Path, tensors: dict[str, Array], text: str, versions: dict[str, int]
) -> dict[str, Any]:
    try:
        header: dict[str, Any] = json.loads(text)
        kind, version = header["format"], header["version"]
        if version > versions[kind]:
            raise ModelFileError(
                f"{path} is in {kind} format {version}, and this trainnet reads up to "
                f"{versions[kind]}",
                help="upgrade trainnet",
                file=path,
            )
        if header.pop("checksum") == _checksum(tensors, header):
            return header
    except (ValueError, KeyError, TypeError, RecursionError):
        pass
    raise ModelFileError(
        f"{path} is damaged: its contents do not match its checksum",
        help="copy it again from where it was saved",
        file=path,
    )
