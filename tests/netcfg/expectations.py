"""Expected diagnostics, written beside the bad input that causes them.

A line such as `#~ error: has no key` expects an error on the config line above it, with those
words in its message. Several may follow one line. `--update-snapshots` never touches them, so
a new snapshot cannot accept a diagnostic that was lost, added or moved.
"""

import re
from typing import NamedTuple

_ANNOTATION = re.compile(r"#~ (error|warning): (.+)")
_PRINTED = re.compile(r"^(error|warning): (.+)(?:\n +--> .+:(\d+):\d+$)?", re.MULTILINE)


class Finding(NamedTuple):
    """A diagnostic that is expected or was printed. An expected one has a part of the message."""

    severity: str
    line: int | None
    message: str

    def matches(self, printed):
        same_place = (self.severity, self.line) == (printed.severity, printed.line)
        return same_place and self.message in printed.message


def error(message, line=None):
    """Return an expected error, for an input that cannot hold a comment."""
    return Finding("error", line, message)


def split_annotations(text):
    """Return a config's text without its `#~` lines, and the findings that those expect."""
    lines = []
    expected = []
    for line in text.splitlines(keepends=True):
        if "#~" not in line:
            lines.append(line)
            continue
        annotation = _ANNOTATION.fullmatch(line.strip())
        assert annotation, f"write `#~ error: words` on a line of its own, not {line!r}"
        expected.append(Finding(annotation[1], max(len(lines), 1), annotation[2]))
    return "".join(lines), expected


def require_exactly(expected, stderr):
    """Fail unless the printed diagnostics and the expected ones match one to one."""
    assert expected, "a bad input must say which diagnostics it expects"
    extra = [
        Finding(severity, int(line) if line else None, message)
        for severity, message, line in _PRINTED.findall(stderr)
    ]
    lost = []
    for finding in expected:
        match = next(filter(finding.matches, extra), None)
        if match:
            extra.remove(match)
        else:
            lost.append(finding)
    assert not lost, f"expected but not printed: {lost}; printed instead: {extra}"
    assert not extra, f"printed but not expected: {extra}"


def check_output(stderr, expected, snapshot, update):
    """Compare with the expected findings first, so that a wrong output is never saved."""
    require_exactly(expected, stderr)
    if update:
        snapshot.write_text(stderr, encoding="utf-8")
    assert stderr == snapshot.read_text(encoding="utf-8")
