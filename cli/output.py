"""What reaches the terminal: results on stdout, everything else on stderr."""

import csv
import io
import json
import math
import os
import re
import shlex
import subprocess
import unicodedata
from collections.abc import Iterable, Sequence
from itertools import chain
from typing import Any

import click

from trainnet.common.errors import Diagnostic, Span
from trainnet.common.wording import inert

_SNIPPET_WIDTH = 120
_FORMULA = re.compile(r"\s*[-+=@]")
_NUMBER = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?")


def _cell(value: object) -> object:
    """Users' text must not become a formula in a spreadsheet, or a command to a terminal."""
    if isinstance(value, float):
        return f"{value:.8g}" if abs(value) < 1e8 else repr(value)
    if not isinstance(value, str):
        return value
    text = value if value.isprintable() else inert(value)
    return f"'{text}" if _FORMULA.match(text) and not _NUMBER.fullmatch(text) else text


def as_csv(titles: Sequence[str], rows: Iterable[Iterable[object]]) -> str:
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows(
        map(_cell, row) for row in chain([titles], rows)
    )
    return text.getvalue()


def quoted(argument: object) -> str:
    """As it must be typed in this system's shell."""
    text = str(argument)
    return subprocess.list2cmdline([text]) if os.name == "nt" else shlex.quote(text)


def say(text: str = "", *, err: bool = False) -> None:
    click.echo(text, err=err, color=False if os.environ.get("NO_COLOR") else None)


def fact(label: str, text: str, *, err: bool = False) -> None:
    say(f"{click.style(f'{label:<11}', bold=True)}{inert(text)}", err=err)


def _finite(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _finite(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_finite(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value


def say_json(document: dict[str, Any]) -> None:
    say(json.dumps(_finite(document)))


def table(
    titles: Sequence[str], rows: Iterable[Sequence[str]], numbers: int, *, err: bool = False
) -> None:
    """The last `numbers` columns are set flush right."""
    lines = [[inert(cell) for cell in row] for row in (titles, *rows)]
    widths = [max(map(_columns, column)) for column in zip(*lines, strict=True)]
    for line in lines:
        gaps = [" " * (width - _columns(cell)) for cell, width in zip(line, widths, strict=True)]
        cells = [
            cell + gap if place < len(titles) - numbers else gap + cell
            for place, (cell, gap) in enumerate(zip(line, gaps, strict=True))
        ]
        say(click.style("  ".join(cells).rstrip(), bold=line is lines[0]), err=err)


def _columns(text: str) -> int:
    """Terminal columns: wide letters take two, and combining marks none."""
    return sum(
        (1 + (unicodedata.east_asian_width(char) in "WF")) * (not unicodedata.combining(char))
        for char in text
    )


def _snippet(span: Span, gutter: int, mark: str, color: str, label: str = "") -> list[str]:
    line = span.source.lines[span.line - span.source.first_line].replace("\t", " ")
    start = span.column - 1
    cut = start - 40 if start > _SNIPPET_WIDTH - 20 else 0
    before = ("..." if cut else "") + inert(line[cut:start])
    marked = inert(line[start : min(start + span.width, cut + _SNIPPET_WIDTH)])
    after = inert(line[start + span.width : cut + _SNIPPET_WIDTH])
    after += "..." if len(line) > cut + _SNIPPET_WIDTH else ""
    marks = click.style(mark * max(_columns(marked), 1) + label, fg=color, bold=True)
    return [
        f"{_frame(f'{span.line:>{gutter}} |')} {before}{marked}{after}".rstrip(),
        f"{_frame(' ' * gutter + ' |')} {' ' * _columns(before)}{marks}",
    ]


def _frame(text: str) -> str:
    return click.style(text, fg="blue", bold=True)


def render(diagnostic: Diagnostic) -> str:
    color = {"error": "red", "warning": "yellow", "note": "cyan"}[diagnostic.severity]
    heading = click.style(f"{diagnostic.severity}:", fg=color, bold=True)
    lines = [f"{heading} {click.style(inert(diagnostic.message), bold=True)}"]
    span, gutter = diagnostic.span, 2
    if span:
        gutter = len(str(span.line)) + 1
        place = f"{inert(span.source.name)}:{span.line}:{span.column}"
        lines += [f"{' ' * gutter}{_frame('-->')} {place}", _frame(" " * gutter + " |")]
        if diagnostic.earlier:
            lines += _snippet(diagnostic.earlier, gutter, "-", "blue", " first here")
        lines += _snippet(span, gutter, "^", color)
    elif diagnostic.file and diagnostic.file not in diagnostic.message and color != "cyan":
        lines.append(f"  {_frame('-->')} {inert(diagnostic.file)}")
    if diagnostic.help:
        label = click.style("help:", bold=True)
        lines.append(f"{' ' * gutter} {_frame('=')} {label} {inert(diagnostic.help)}")
    return "\n".join(lines)


def report(diagnostics: Iterable[Diagnostic]) -> None:
    previous = ""
    for text in map(render, diagnostics):
        say("\n" * bool(previous and "\n" in previous + text) + text, err=True)
        previous = text
