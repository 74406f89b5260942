"""Reads and writes safetensors files that have a JSON header and a checksum."""

import hashlib
import json
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.numpy
from safetensors import SafetensorError, safe_open

from trainnet.backends.interface import Array
from trainnet.common.errors import ModelFileError

METADATA_KEY = "trainnet"  # one key, as safetensors stores several in no fixed order
# safetensors refuses over 100 MB of metadata, in which escaping can double a header's length.
_LONGEST_HEADER = 1 << 25
_HEADER_TENSOR = ".header"  # holds a longer header


def _checksum(tensors: dict[str, Array], header: dict[str, Any]) -> str:
    digest = hashlib.sha256(json.dumps(header, sort_keys=True).encode())
    for name in sorted(tensors):
        digest.update(f"{name}{list(tensors[name].shape)}".encode())
        digest.update(tensors[name].tobytes())
    return digest.hexdigest()


def to_bytes(tensors: dict[str, Array], header: dict[str, Any]) -> bytes:
    """Encode the tensors, with `header` and a checksum of both in the metadata.

    Weights become float32. A tensor whose name starts with a dot keeps its number type.
    """
    tensors = {
        name: np.ascontiguousarray(values, None if name.startswith(".") else "<f4")
        for name, values in tensors.items()
    }
    if len(whole := json.dumps(header)) > _LONGEST_HEADER:
        tensors[_HEADER_TENSOR] = np.frombuffer(whole.encode(), np.uint8)
        header = {key: header[key] for key in ("format", "version")}
    text = json.dumps(header | {"checksum": _checksum(tensors, header)})
    return safetensors.numpy.save(tensors, {METADATA_KEY: text})


def load(path: Path, versions: dict[str, int]) -> tuple[dict[str, Array], dict[str, Any] | None]:
    """Read a file's tensors and its header, which is None if another program wrote the file.

    `versions` has the newest version of each format that can be read.
    """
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
    return tensors, None if text is None else _verified_header(path, tensors, text, versions)


def _verified_header(
    path: Path, tensors: dict[str, Array], text: str, versions: dict[str, int]
) -> dict[str, Any]:
    try:
        header: dict[str, Any] = json.loads(text)
        kind = header["format"]
        version = header["version"]
        if version > versions[kind]:
            raise ModelFileError(
                f"{path} is in {kind} format {version}, and this trainnet reads up to "
                f"{versions[kind]}",
                help="upgrade trainnet",
                file=path,
            )
        if header.pop("checksum") == _checksum(tensors, header):
            if _HEADER_TENSOR in tensors:
                header = json.loads(tensors.pop(_HEADER_TENSOR).tobytes())
            return header
    except (ValueError, KeyError, TypeError, RecursionError):
        pass
    raise ModelFileError(
        f"{path} is damaged: its contents do not match its checksum",
        help="copy it again from where it was saved",
        file=path,
    )
