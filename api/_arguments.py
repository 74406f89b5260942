"""Checks Python's arguments, and gives them the form that the command line would have given."""

import json
import os
import re
import sys
from collections.abc import Mapping
from numbers import Integral
from pathlib import Path
from typing import TYPE_CHECKING, Any

from trainnet.backends.interface import Backend
from trainnet.common.errors import ConfigError, InputError, Source
from trainnet.common.limits import MAX_THREADS
from trainnet.models.devices import open_backend
from trainnet.netcfg.parsing.document import read_source
from trainnet.netcfg.parsing.overrides import Override, of_options

if TYPE_CHECKING:
    import pandas as pd

PathLike = str | os.PathLike[str]
ConfigLike = PathLike | Mapping[str, Any]

_YAML_TEXT = re.compile(r"[-+.]?\w[\w.+-]*|\[.*\]|\{.*\}")  # a word, a number, a list or a mapping


def as_path(given: object, what: str) -> Path:
    if not isinstance(given, str | os.PathLike):
        raise InputError(f"{what} must be a path, got {type(given).__name__}")
    return Path(given).expanduser()


def optional_path(given: object, what: str) -> Path | None:
    return None if given is None else as_path(given, what)


def as_table(given: Any) -> "Path | pd.DataFrame | None":
    """Return a path or a DataFrame, or None if `given` stands for neither."""
    if isinstance(given, str | os.PathLike):
        return as_path(given, "the data")
    pandas = sys.modules.get("pandas")  # a caller who has a DataFrame has imported it
    if pandas is None or not isinstance(given, pandas.DataFrame | pandas.Series):
        return None
    frame: pd.DataFrame = given.to_frame() if given.ndim == 1 else given
    return frame


def as_files(given: Any) -> list[Any] | None:
    """Return Pillow's pictures or several paths as a list, or None if `given` is something else."""
    pillow = sys.modules.get("PIL.Image")  # a caller who has a picture has imported it
    picture = (pillow.Image,) if pillow else ()
    items = list(given) if isinstance(given, list | tuple) else [given]
    if items and all(isinstance(item, (str, os.PathLike, *picture)) for item in items):
        return [item if isinstance(item, picture) else as_path(item, "a file") for item in items]
    return None


def as_source(config: ConfigLike) -> Source:
    if isinstance(config, Mapping):
        return Source("config", as_yaml(config, indent=2))
    return read_source(as_path(config, "a config that is no dict"))


def as_settings(settings: Mapping[str, Any] | None) -> list[str]:
    """Return each entry of a `set` dict as the `dotted.key=value` of `--set`."""
    if not isinstance(settings, Mapping | None):
        raise InputError("`set` must be a dict", help='for example {"solver.learning_rate": 1e-3}')
    return [f"{key}={as_option(value)}" for key, value in (settings or {}).items()]


def as_overrides(
    settings: Mapping[str, Any] | None, weights: PathLike | None = None, **options: object
) -> list[Override]:
    given = {name: as_option(value) for name, value in options.items() if value is not None}
    overrides = [*map(Override.of_setting, as_settings(settings)), *of_options(given)]
    if weights is not None:
        overrides.append(Override.of_weights(as_path(weights, "`weights`")))
    return overrides


def as_yaml(value: object, indent: int | None = None) -> str:
    """Write a value as JSON, which is YAML too."""
    return json.dumps(value, ensure_ascii=False, indent=indent, default=_plain)


def as_option(value: object) -> str:
    """Write an option's value. Text such as `"1e-3"` or `"[2, 2]"` means what it does in YAML."""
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


def whole_number(name: str, value: object, least: int, most: int | None = None) -> int | None:
    """Check an optional argument that must be a whole number within these limits."""
    if value is None:
        return None
    if isinstance(value, Integral) and not isinstance(value, bool):
        number = int(value)
        if number >= least and (most is None or number <= most):
            return number
    limits = f"from {least} to {most:,}" if most else f"of at least {least}"
    raise InputError(f"`{name}` must be a whole number {limits}, got {value!r}")


def chosen_backend(backend: str | None, device: int | None, threads: int | None) -> Backend:
    name = str(backend or os.environ.get("TRAINNET_BACKEND") or "native")
    if name.lower() not in ("native", "cuda"):
        raise InputError(f"there is no backend `{name}`", help="choose `native` or `cuda`")
    device = whole_number("device", device, 0)
    threads = whole_number("threads", threads, 1, MAX_THREADS)
    return open_backend(name.lower(), device, threads)
