"""Train convolutional and recurrent networks from a YAML file. Only `__all__` is public."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from trainnet._commands import compare, evaluate, export, init, report, resume, train, validate
    from trainnet._model import Model, load
    from trainnet._pooling import Pooling
    from trainnet.common.errors import (
        ConfigError,
        DataError,
        DeviceError,
        DivergedError,
        InputError,
        ModelFileError,
        RunError,
        TrainnetError,
    )

__all__ = [
    "ConfigError",
    "DataError",
    "DeviceError",
    "DivergedError",
    "InputError",
    "Model",
    "ModelFileError",
    "Pooling",
    "RunError",
    "TrainnetError",
    "compare",
    "evaluate",
    "export",
    "init",
    "load",
    "report",
    "resume",
    "train",
    "validate",
]

_MODULES = {"Model": "_model", "load": "_model", "Pooling": "_pooling"}
_MODULES |= dict.fromkeys(
    ["compare", "evaluate", "export", "init", "report", "resume", "train", "validate"], "_commands"
)

if not TYPE_CHECKING:  # so that a type checker still finds a misspelt name

    def __getattr__(name: str) -> object:
        """Load a name's module on first use, since every command imports this package."""
        if name not in __all__:
            raise AttributeError(f"module 'trainnet' has no attribute {name!r}")
        return getattr(import_module(f"trainnet.{_MODULES.get(name, 'common.errors')}"), name)


def __dir__() -> list[str]:
    return __all__
