"""What trainnet tells users when something is wrong: a message, a place and a help line."""

from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import ClassVar, Literal


@dataclass(frozen=True)
class Source:
    """The text that settings came from: a config file or a command-line option."""

    name: str
    text: str = field(default="", repr=False)
    folder: Path = Path()  # relative paths in the text start here
    first_line: int = 1  # of `text`, when it is only a part of its file

    @cached_property
    def lines(self) -> list[str]:
        return self.text.split("\n")


@dataclass(frozen=True)
class Span:
    """A range of characters on one line. Lines and columns count from 1."""

    source: Source
    line: int
    column: int
    width: int = 1

    @property
    def text(self) -> str:
        line = self.source.lines[self.line - self.source.first_line]
        return line[self.column - 1 : self.column - 1 + self.width]


@dataclass(frozen=True)
class Diagnostic:
    """An error, a warning or a note, with its place and a line of help."""

    message: str
    help: str | None = None
    key: str | None = None
    span: Span | None = None
    earlier: Span | None = None  # a second place to show, such as a repeated key's first use
    file: str | None = None  # for a fault in a file that has no lines to point at
    severity: Literal["error", "warning", "note"] = "error"

    def to_json(self) -> dict[str, object]:
        span = self.span
        return {
            "file": span.source.name if span else self.file,
            "line": span.line if span else None,
            "column": span.column if span else None,
            "key": self.key,
            "message": self.message,
            "help": self.help,
        }


class TrainnetError(Exception):
    """A failure that users can act on."""

    exit_status: ClassVar[int] = 1

    def __init__(
        self,
        message: str,
        *,
        help: str | None = None,
        key: str | None = None,
        file: Path | str | None = None,
        span: Span | None = None,
    ) -> None:
        super().__init__(message)
        name = None if file is None else str(file)
        self.diagnostics = [Diagnostic(message, help=help, key=key, span=span, file=name)]


class InputError(TrainnetError):
    """The config, data, model file or arguments are wrong."""

    exit_status = 2


class ConfigError(InputError):
    """A config, or an option that changes it, is wrong."""

    @classmethod
    def of(cls, diagnostics: list[Diagnostic]) -> "ConfigError":
        """Return one error that carries all of these diagnostics."""
        error = cls("\n".join(item.message for item in diagnostics))
        error.diagnostics = diagnostics
        return error


class DataError(InputError):
    """The data cannot be read, or cannot be used as asked."""


class ModelFileError(InputError):
    """A file of weights is damaged, or does not fit its use."""


class RunError(TrainnetError):
    """The input was accepted, and the run failed."""


class DeviceError(RunError):
    """The device is missing, full or failing."""


class DivergedError(RunError):
    """Training stopped because its numbers are no longer finite."""


def key_error(key: str, message: str, help: str | None = None) -> Diagnostic:
    """Return an error about the config key `key`, without a place in the file yet."""
    return Diagnostic(message, help, key)


def warning(key: str, message: str, help: str | None = None) -> Diagnostic:
    """Return a warning about the config key `key`, without a place in the file yet."""
    return Diagnostic(message, help, key, severity="warning")


def note(message: str, help: str | None = None) -> Diagnostic:
    """Return a note on something that trainnet decided and that users should know."""
    return Diagnostic(message, help, severity="note")
