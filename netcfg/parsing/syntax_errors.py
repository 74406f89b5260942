"""Plain words for files that are not YAML, or not quite."""

import re
from pathlib import Path

import yaml

from trainnet.common.errors import ConfigError, Source, Span

MAX_DEPTH = 32

_ARCHIVES = {
    b"PK\x03\x04": "a zip archive (.npz, .xlsx and PyTorch files are)",
    b"\x93NUMPY": "a NumPy array",
    b"\x1f\x8b": "a gzip archive",
    b"\x89PNG": "a picture",
    b"\xff\xd8\xff": "a picture",
    b"\x89HDF": "an HDF5 file",
}
_INDENT = "the keys of one section start in the same column, and so do the `-` of one list"

# What the parser says -> what went wrong, and how to mend it.
_PROBLEMS = {
    "mapping values are not allowed": (
        "a `:` stands where no key can",
        "check this line's indent and the `:` on the line above; put text with `: ` in quotes",
    ),
    "could not find expected ':'": ("this line has no `: `", "write `key: value`, with the space"),
    "did not find expected key": ("this does not line up with the keys above it", _INDENT),
    "did not find expected '-'": ("this does not line up with the list above it", _INDENT),
    "did not find expected ',' or ']'": (
        "this `[` is not closed",
        "end the list with `]`, and put commas between its items",
    ),
    "did not find expected ',' or '}'": (
        "this `{` is not closed, or a comma is missing inside it",
        "write `{key: value, key: value}`",
    ),
    "found unexpected end of stream": ("this quote is never closed", "add the closing quote"),
    "escape": (
        "in double quotes, a backslash starts an escape",
        "write a Windows path in single quotes, or with `/`",
    ),
    "hexdecimal": (
        "in double quotes, a backslash starts an escape",
        "write a Windows path in single quotes, or with `/`",
    ),
    "nesting depth": (
        f"the config is nested deeper than {MAX_DEPTH} levels, the limit",
        "flatten it",
    ),
    "cannot start any token": ("a value cannot start with this character", "put it in quotes"),
}
# For these the parser stops lines later; the place to mend is where the construct began.
_REPORTED_LATE = ("could not find expected ':'", "',' or", "end of stream")


def is_model_file(start: bytes) -> bool:
    """Tell whether a file starts as safetensors does, with a 64-bit header length and a JSON
    object."""
    return start[4:9] == b"\0\0\0\0{"


def explain_binary(path: Path, raw: bytes) -> None:
    """Raise when `raw` opens like a kind of file that gets mistaken for a config."""
    if is_model_file(raw):
        raise ConfigError(
            f"{path} is a model file, not a config",
            help=f"score it with `trainnet test {path}`, or train from it with `--weights {path}`",
            file=path,
        )
    for start, kind in _ARCHIVES.items():
        if raw.startswith(start):
            raise ConfigError(
                f"{path} is {kind}, not a config",
                help="a config is YAML text; it names its data with `data.path`",
                file=path,
            )


def explain_syntax(source: Source, error: yaml.YAMLError, offset: int) -> ConfigError:
    if not isinstance(error, yaml.MarkedYAMLError) or error.problem_mark is None:
        before = source.text.encode()[: offset + getattr(error, "position", 0)]
        lines = before.decode(errors="ignore").split("\n")
        return ConfigError(
            "the file holds a control character, so it is not YAML text",
            help="remove the character, or check that this is the config",
            span=Span(source, len(lines), len(lines[-1]) + 1),
        )
    problem = error.problem or ""
    mark = error.problem_mark
    line = source.lines[min(mark.line, len(source.lines) - 1)]
    if fence := re.search(r"^ *(```|~~~)", source.text, re.MULTILINE):
        return ConfigError(
            "this line is a Markdown fence, which is no part of a config",
            help=f"remove the lines that start with {fence[1]}, and any text outside them",
            span=Span(source, source.text.count("\n", 0, fence.start()) + 1, len(fence[0]) - 2, 3),
        )
    if indent := re.match(r" *(- *)?\t", line):
        return ConfigError(
            "this line is indented with a tab",
            help="YAML indents with plain spaces only: replace it with spaces",
            span=Span(source, mark.line + 1, indent.end()),
        )
    if error.context_mark and any(words in problem for words in _REPORTED_LATE):
        mark = error.context_mark
    message, advice = next(
        (explained for words, explained in _PROBLEMS.items() if words in problem),
        (f"this is not valid YAML: {problem}", "check the brackets, quotes and indent near here"),
    )
    column = mark.column + 1 + (offset if mark.line == 0 else 0)
    span = Span(source, min(mark.line + 1, len(source.lines)), column)
    return ConfigError(message, help=advice, span=span)
