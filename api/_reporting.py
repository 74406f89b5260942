"""How results, errors and warnings reach a Python caller. Nothing is printed."""

import logging
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from trainnet.common.errors import Diagnostic, TrainnetError

log = logging.getLogger("trainnet")
log.addHandler(logging.NullHandler())  # or Python would print warnings on stderr


class Fields(dict[str, Any]):
    """A JSON object, whose fields are attributes too."""

    def __init__(self, fields: Mapping[str, Any]) -> None:
        super().__init__({name: _with_attributes(value) for name, value in fields.items()})

    def __getattr__(self, name: str) -> Any:
        if name not in self:
            raise AttributeError(f"there is no `{name}`; the fields are {', '.join(self)}")
        return self[name]


def succeeded(fields: Mapping[str, Any]) -> Fields:
    """Return the object that a command prints with `--json` when it succeeds."""
    return Fields({"ok": True, **fields})


def _with_attributes(value: object) -> object:
    if isinstance(value, list | tuple):
        return [_with_attributes(item) for item in value]
    return Fields(value) if isinstance(value, Mapping) else value


def described(diagnostic: Diagnostic) -> str:
    """Return a diagnostic's message, place and help line as plain text."""
    lines = [diagnostic.message]
    span = diagnostic.span
    if span:
        lines.append(f"  --> {span.source.name}:{span.line}:{span.column}")
    elif diagnostic.file and diagnostic.file not in diagnostic.message:
        lines.append(f"  --> {diagnostic.file}")
    if diagnostic.help:
        lines.append(f"   = help: {diagnostic.help}")
    return "\n".join(lines)


def warn(diagnostic: Diagnostic) -> None:
    level = logging.INFO if diagnostic.severity == "note" else logging.WARNING
    log.log(level, described(diagnostic))


@contextmanager
def explained() -> Iterator[None]:
    """Add to the text of an error the places and help lines that the command line shows."""
    try:
        yield
    except TrainnetError as error:
        errors = [item for item in error.diagnostics if item.severity == "error"]
        error.args = ("\n".join(map(described, errors)),)
        raise
