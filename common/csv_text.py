"""Writes rows as CSV that is safe to open in a spreadsheet or to show in a terminal."""

import csv
import io
import re
from collections.abc import Iterable, Sequence

from trainnet.common.wording import escaped

_FORMULA = re.compile(r"\s*[-+=@]")
_NUMBER = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?")


def csv_text(titles: Sequence[str] | None, rows: Iterable[Iterable[object]]) -> str:
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    if titles:
        writer.writerow(map(_cell, titles))
    writer.writerows(map(_cell, row) for row in rows)
    return text.getvalue()


def _cell(value: object) -> object:
    """Round a number, and keep text from acting as a formula or as a terminal's command."""
    if isinstance(value, float):
        return f"{value:.8g}" if abs(value) < 1e8 else repr(value)
    if not isinstance(value, str):
        return value
    text = value if value.isprintable() else escaped(value)
    return f"'{text}" if _FORMULA.match(text) and not _NUMBER.fullmatch(text) else text
