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


def _with_attributes(value: object) -> object:
    if isinstance(value, list | tuple):
        return [_with_attributes(item) for item in value]
    return Fields(value) if isinstance(value, Mapping) else value


def described(finding: Diagnostic) -> str:
    lines = [finding.message]
    if span := finding.span:
        lines.append(f"  --> {span.source.name}:{span.line}:{span.column}")
    elif finding.file and finding.file not in finding.message:
        lines.append(f"  --> {finding.file}")
    return "\n".join([*lines, f"   = help: {finding.help}"] if finding.help else lines)


def warn(finding: Diagnostic) -> None:
    log.log(logging.INFO if finding.severity == "note" else logging.WARNING, described(finding))


@contextmanager
def explained() -> Iterator[None]:
    """An error's text gains the places and help lines that the command line shows."""
    try:
        yield
    except TrainnetError as error:
        errors = [item for item in error.diagnostics if item.severity == "error"]
        error.args = ("\n".join(map(described, errors)),)
        raise
