"""Python's arguments, in the form that the command line would have given them."""

import json
import os
import re
from collections.abc import Mapping
from numbers import Integral
from pathlib import Path

from trainnet.backends.interface import Backend
from trainnet.common.errors import ConfigError, InputError
from trainnet.models.devices import open_backend
from trainnet.netcfg.geometry import MAX_THREADS

PathLike = str | os.PathLike[str]

_YAML_TEXT = re.compile(r"[-+.]?\w[\w.+-]*|\[.*\]|\{.*\}")  # a word, a number, a list or a mapping


def as_path(given: object, what: str) -> Path:
    if not isinstance(given, str | os.PathLike):
        raise InputError(f"{what} must be a path, got {type(given).__name__}")
    return Path(given).expanduser()


def as_yaml(value: object, indent: int | None = None) -> str:
    """JSON is YAML too."""
    return json.dumps(value, ensure_ascii=False, indent=indent, default=_plain)


def setting_text(value: object) -> str:
    """`"1e-3"` and `"[2, 2]"` mean what they do after `--set`; other text stays as it is."""
    return value if isinstance(value, str) and _YAML_TEXT.fullmatch(value) else as_yaml(value)


def _plain(value: object) -> object:
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if isinstance(value, Mapping):
        return dict(value)
    if hasattr(value, "tolist"):  # NumPy's and pandas's numbers and arrays
        return value.tolist()
    raise ConfigError(
        f"a config cannot hold a value of the type {type(value).__name__}",
        help="it takes numbers, text, lists and dicts; save data to a file, and give its path",
    )


def whole(name: str, value: object, least: int, most: int | None = None) -> int | None:
    if value is None:
        return None
    is_whole = isinstance(value, Integral) and not isinstance(value, bool)
    if not is_whole or (number := int(str(value))) < least or number > (most or number):
        limits = f"from {least} to {most:,}" if most else f"of at least {least}"
        raise InputError(f"`{name}` must be a whole number {limits}, got {value!r}")
    return number


def chosen_backend(backend: str | None, device: int | None, threads: int | None) -> Backend:
    name = str(backend or os.environ.get("TRAINNET_BACKEND") or "native")
    if name.lower() not in ("native", "cuda"):
        raise InputError(f"there is no backend `{name}`", help="choose `native` or `cuda`")
    device, threads = whole("device", device, 0), whole("threads", threads, 1, MAX_THREADS)
    return open_backend(name.lower(), device, threads)
