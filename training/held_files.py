"""Lets training go on while another program holds one of its files, as Windows lets it."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

from trainnet.common.listener import Listener
from trainnet.common.writing import FileInUseError

_ADVICE = "training goes on, and writes it once it is closed; after the run, `trainnet resume` does"


class HeldFiles:
    """Warns once of each file that cannot be written for now."""

    def __init__(self, listener: Listener) -> None:
        self._listener = listener
        self._named: set[str | None] = set()

    @contextmanager
    def tolerated(self) -> Iterator[None]:
        """Leave the block at a file that is in use. The caller must write it again later."""
        try:
            yield
        except FileInUseError as error:
            (finding,) = error.diagnostics
            if finding.file not in self._named:
                self._named.add(finding.file)
                self._listener.warned(replace(finding, severity="warning", help=_ADVICE))
