"""Prints results on stdout, and everything else on stderr.

rich draws the tables and the colour. It is only ever given `Text`, never a string, so it finds no
markup or emoji codes in users' text. It loads on first use, since JSON, CSV and help need none.
"""

import json
import math
import os
import shlex
import subprocess
import sys
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any

import click

from trainnet.cli.streams import broken_pipe_without_reader
from trainnet.common.wording import escaped

if TYPE_CHECKING:
    from rich.console import Console

Piece = str | tuple[str, str]  # plain text, or text and its rich style

_LABEL_WIDTH = 11
_NARROWEST_COLUMN = 15  # with its gap; rich would fold numbers in a narrower one, or drop it
_PIPE_WIDTH = 1 << 24  # a pipe has no edge to wrap at


def say(text: str = "", *, err: bool = False) -> None:
    """Print text exactly as it is."""
    write(f"{text}\n", err=err)


def write(text: str, *, err: bool = False) -> None:
    """Print text without ending the line."""
    with broken_pipe_without_reader():
        click.echo(text, nl=False, err=err)


def say_json(document: dict[str, Any]) -> None:
    say(json.dumps(_finite(document)))


def say_result(fields: dict[str, Any]) -> None:
    """Print the JSON object of a command that succeeded."""
    say_json({"ok": True, **fields})


def say_rows(name: str, pieces: Iterable[list[Any]], fields: dict[str, Any]) -> None:
    """Print a result with a list `name`, written piece by piece, and its length as `rows`."""
    write(f'{{"ok": true, {json.dumps(name)}: [')
    rows = 0
    for piece in pieces:
        separator = ", " if rows else ""
        write(separator + json.dumps(_finite(piece))[1:-1])
        rows += len(piece)
    say("], " + json.dumps({"rows": rows, **fields}).removeprefix("{"))


def say_styled(lines: Iterable[Sequence[Piece]], *, err: bool = False) -> None:
    """Print whole lines, in their styles on a terminal. The caller has escaped users' text."""
    from rich.text import Text

    text = Text("\n").join(Text.assemble(*line) for line in lines)
    console = _console(err)
    with console.capture() as capture:
        console.print(text, soft_wrap=True)
    write(capture.get(), err=err)


def fact(label: str, text: str, *, err: bool = False) -> None:
    """Print a line that has a bold label in the margin."""
    say_styled([[(f"{label} ".ljust(_LABEL_WIDTH), "bold"), escaped(text)]], err=err)


def table(
    titles: Sequence[str], rows: Iterable[Sequence[str]], numbers: int, *, err: bool = False
) -> None:
    """Print a table whose last `numbers` columns are flush right.

    On a terminal, a long cell goes on in the next lines. In a pipe, each row is one line.
    """
    from rich.table import Table
    from rich.text import Text

    grid = Table(box=None, pad_edge=False, header_style="bold")
    for place, title in enumerate(titles):
        is_number = place >= len(titles) - numbers
        grid.add_column(
            Text(escaped(title)), justify="right" if is_number else "left", overflow="fold"
        )
    least = [len(title) for title in titles]  # of each column
    for row in rows:
        grid.add_row(*(Text(escaped(cell)) for cell in row))
        least = [max(width, len(cell)) for width, cell in zip(least, row, strict=True)]
    console = _console(err)
    width = max(console.width, sum(min(own + 2, _NARROWEST_COLUMN) for own in least))
    options = console.options.update_width(width if _is_terminal(err) else _PIPE_WIDTH)
    lines = []
    for segments in console.render_lines(grid, options, pad=False):
        pieces = [(segment.text, str(segment.style or "")) for segment in segments]
        lines.append(_without_trailing_spaces(pieces))
    say_styled(lines, err=err)


def quoted(argument: object) -> str:
    """Return an argument as it must be typed in this system's shell."""
    text = str(argument)
    return subprocess.list2cmdline([text]) if os.name == "nt" else shlex.quote(text)


def _is_terminal(err: bool) -> bool:
    stream = sys.stderr if err else sys.stdout
    return stream is not None and stream.isatty()


def _console(err: bool) -> "Console":
    """Return a console that only renders. click writes, as it does for all other output."""
    from rich.console import Console

    is_styled = _is_terminal(err) and not os.environ.get("NO_COLOR")
    return Console(stderr=err, force_terminal=is_styled, force_jupyter=False, legacy_windows=False)


def _without_trailing_spaces(pieces: list[tuple[str, str]]) -> list[tuple[str, str]]:
    while pieces and not pieces[-1][0].strip(" "):
        pieces.pop()
    if pieces:
        text, style = pieces[-1]
        pieces[-1] = text.rstrip(" "), style
    return pieces


def _finite(value: Any) -> Any:
    """Replace the numbers that JSON cannot hold with None."""
    if isinstance(value, dict):
        return {key: _finite(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_finite(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value
