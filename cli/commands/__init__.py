"""A module for each command, which loads only when that command is asked for.

`--help` loads them all, so each imports its heavy modules inside its function.
"""

from collections import UserDict
from importlib import import_module
from typing import Any

import click

_NAMES = (
    "compare",
    "devices",
    "evaluate",
    "export",
    "fashion",
    "init",
    "load-dataset",
    "mnist",
    "predict",
    "report",
    "resume",
    "rnn",
    "schema",
    "sweep",
    "test",
    "time",
    "train",
    "validate",
)


class LazyCommands(UserDict[str, Any]):
    """The commands by name. A command's module and its function both carry that name."""

    def __init__(self) -> None:
        super().__init__({name: name.replace("-", "_") for name in _NAMES})

    def __getitem__(self, name: str) -> click.Command:
        identifier = self.data[name]
        command: click.Command = getattr(import_module(f"{__name__}.{identifier}"), identifier)
        return command
