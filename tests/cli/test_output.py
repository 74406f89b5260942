"""Tables and colour, on a terminal and in a pipe."""

import io
import re
import sys

import pytest

from trainnet.cli import output
from trainnet.cli.diagnostics import show_diagnostics
from trainnet.common.errors import Diagnostic, Source, Span

ODD = "[bold]a[/bold] [/] :smile: \\[x] \x1b[2J\r\u202e"
SPELLED_OUT = "[bold]a[/bold] [/] :smile: \\[x] \\x1b[2J\\r\\u202e"


@pytest.fixture
def printed(monkeypatch):
    """Return what a call prints, on a terminal of 60 columns or in a pipe."""
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setenv("COLUMNS", "60")
    monkeypatch.delenv("NO_COLOR", raising=False)

    def run(call, is_terminal):
        stream = io.StringIO()
        stream.isatty = lambda: is_terminal
        with monkeypatch.context() as patch:
            patch.setattr(sys, "stdout", stream)
            patch.setattr(sys, "stderr", stream)
            call()
        return stream.getvalue()

    return run


def unstyled(text):
    return re.sub(r"\x1b\[[\d;]*m", "", text)


def print_everything():
    output.fact("label", ODD)
    output.table([ODD], [[ODD]], numbers=0)
    show_diagnostics([Diagnostic(ODD, ODD, span=Span(Source(ODD, ODD), 1, 1))])


@pytest.mark.parametrize("is_terminal", [False, True])
def test_users_text_stays_text(is_terminal, printed):
    text = printed(print_everything, is_terminal)
    assert ("\x1b" in text) == is_terminal
    assert unstyled(text).count(SPELLED_OUT) == 7


@pytest.mark.parametrize(("variable", "is_terminal"), [("NO_COLOR", True), ("FORCE_COLOR", False)])
def test_colour_needs_a_terminal_that_wants_it(variable, is_terminal, printed, monkeypatch):
    monkeypatch.setenv(variable, "1")
    assert "\x1b" not in printed(print_everything, is_terminal)


def test_a_pipe_gets_one_aligned_line_for_each_row(printed):
    rows = [("隠れ", "1,000"), ("a b " * 25, "")]
    text = printed(lambda: output.table(("layer", "size"), rows, numbers=1), is_terminal=False)
    assert text.splitlines() == [f"{'layer':<102} size", f"{'隠れ':<100}1,000", rows[1][0].strip()]


@pytest.mark.parametrize("columns", [2, 40])
def test_a_terminal_cuts_off_no_cell(columns, printed):
    row = ["x" * 200, *["1,234,567"] * (columns - 1)]
    text = unstyled(printed(lambda: output.table(["a"] * columns, [row], columns - 1), True))
    assert (text.count("x"), text.count("1,234,567")) == (200, columns - 1)
    assert columns > 2 or max(map(len, text.splitlines())) <= 60
