"""Shows errors, warnings and notes on stderr, each with the line that it points at."""

from collections.abc import Iterable

from trainnet.cli import output
from trainnet.cli.output import Piece
from trainnet.common.errors import Diagnostic, Span
from trainnet.common.wording import escaped

_STYLES = {"error": "bold red", "warning": "bold yellow", "note": "bold cyan"}
_FRAME = "bold blue"
_SNIPPET_WIDTH = 120
_CONTEXT_WIDTH = 40  # characters kept before a span that lies too far to the right

Line = list[Piece]


class DiagnosticPrinter:
    """Prints diagnostics in turn, with an empty line between two unless both are one line long."""

    def __init__(self) -> None:
        self._previous_height = 0

    def show(self, diagnostic: Diagnostic) -> None:
        lines = _lines(diagnostic)
        if self._previous_height and max(self._previous_height, len(lines)) > 1:
            output.say(err=True)
        output.say_styled(lines, err=True)
        self._previous_height = len(lines)


def show_diagnostics(diagnostics: Iterable[Diagnostic]) -> None:
    printer = DiagnosticPrinter()
    for diagnostic in diagnostics:
        printer.show(diagnostic)


def _lines(diagnostic: Diagnostic) -> list[Line]:
    style = _STYLES[diagnostic.severity]
    lines: list[Line] = [
        [(f"{diagnostic.severity}:", style), " ", (escaped(diagnostic.message), "bold")]
    ]
    span = diagnostic.span
    file = diagnostic.file
    gutter = " " * (len(str(span.line)) + 1 if span else 2)
    if span:
        place = f"{escaped(span.source.name)}:{span.line}:{span.column}"
        lines.append([gutter, ("-->", _FRAME), f" {place}"])
        lines.append([(f"{gutter} |", _FRAME)])
        if diagnostic.earlier:
            lines += _snippet(diagnostic.earlier, gutter, "-", _FRAME, " first here")
        lines += _snippet(span, gutter, "^", style)
    elif file and file not in diagnostic.message and diagnostic.severity != "note":
        lines.append([gutter, ("-->", _FRAME), f" {escaped(file)}"])
    if diagnostic.help:
        lines.append([(f"{gutter} =", _FRAME), (" help: ", "bold"), escaped(diagnostic.help)])
    return lines


def _snippet(span: Span, gutter: str, mark: str, style: str, label: str = "") -> list[Line]:
    """Return a span's source line, and below it a line that underlines the span."""
    from rich.cells import cell_len

    line = span.source.lines[span.line - span.source.first_line].replace("\t", " ")
    start = span.column - 1
    stop = start + span.width
    left = start - _CONTEXT_WIDTH if start > _SNIPPET_WIDTH - 20 else 0
    right = left + _SNIPPET_WIDTH
    before = escaped(line[left:start])
    marked = escaped(line[start : min(stop, right)])
    after = escaped(line[stop:right])
    if left:
        before = f"...{before}"
    if len(line) > right:
        after = f"{after}..."
    number = str(span.line).rjust(len(gutter))
    indent = " " * (cell_len(before) + 1)
    underline = mark * max(cell_len(marked), 1)
    return [
        [(f"{number} |", _FRAME), f" {before}{marked}{after}".rstrip()],
        [(f"{gutter} |", _FRAME), indent, (underline + label, style)],
    ]
