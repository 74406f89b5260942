"""The `.ts` format of the UEA archive, sktime and aeon: `@` headers, then a sequence on each line,
with commas between its steps and colons between its channels and its target."""

import re
from pathlib import Path

import numpy as np

from trainnet.common.errors import DataError, Source, Span
from trainnet.common.text import decode
from trainnet.common.wording import counted
from trainnet.data import labels
from trainnet.data.raw_data import LARGEST, Array

_STAMPED = re.compile(r"\([^(),]*,([^()]*)\)")  # (time, value)
_MISSING = ("?", "nan", "na", "")


def read(path: Path, allows_gaps: bool) -> tuple[list[Array], Array]:
    """Return each sequence as [steps, channels], and the targets."""
    text, _ = decode(path.read_bytes(), errors="replace")  # comments may be in any encoding
    source = Source(str(path), re.sub("\r\n?", "\n", text))
    headers: dict[str, list[str]] = {}
    sequences: list[Array] = []
    targets: list[str] = []
    for number, line in enumerate(source.lines, 1):
        place = Span(source, number, 1, len(line))
        words = line.split(None, 1)
        if not words or words[0][0] in "#%":
            continue
        if "@data" not in headers:
            if words[0][0] == "@":
                headers[words[0].lower()] = line.split()[1:]
            continue
        *channels, target = _STAMPED.sub(r"\1", line).split(":")
        _require_target(headers, channels, target.strip(), place)
        sequences.append(_sequence(channels, place, allows_gaps))
        targets.append(target.strip())
        first = sequences[0].shape[1]
        if len(channels) != first:
            message = f"this line has {counted(len(channels), 'channel')}, the first {first}"
            raise DataError(message, help="colons separate channels, and the target", span=place)
    if not sequences:
        problem = "no sequences after `@data`" if "@data" in headers else "no `@data` line"
        raise DataError(f"{path} has {problem}", help="is it a UEA or sktime file?", file=path)
    are_amounts = _is_set(headers, "@targetlabel")
    return sequences, np.array(targets, np.float64) if are_amounts else labels.as_array(targets)


def _is_set(headers: dict[str, list[str]], key: str) -> bool:
    return [word.lower() for word in headers.get(key, [])[:1]] == ["true"]


def _require_target(
    headers: dict[str, list[str]], channels: list[str], target: str, place: Span
) -> None:
    is_amount = _is_set(headers, "@targetlabel")
    if not is_amount and not _is_set(headers, "@classlabel"):
        raise DataError(
            f"{place.source.name} has no targets",
            help="its header needs `@classLabel true ...` or `@targetLabel true`",
            file=place.source.name,
        )
    listed = [label.lower() for label in headers.get("@classlabel", [])[1:]]
    if not channels or not target or "," in target:
        problem = "this line does not end with `:` and a target; is the file cut off?"
    elif is_amount:
        problem = "" if _is_number(target) else f"the target `{target[:40]}` is not a number"
    elif "\ufffd" in target:
        problem = "this label is not UTF-8 text"
    elif listed and target.lower() not in listed:
        problem = f"the label `{target[:40]}` is not listed in `@classLabel`"
    else:
        problem = ""
    if problem:
        column = len(place.source.lines[place.line - 1].rstrip()) - len(target) + 1
        raise DataError(problem, span=Span(place.source, place.line, column, len(target)))


def _is_number(cell: str) -> bool:
    try:
        return abs(float(cell)) <= LARGEST
    except ValueError:
        return False


def _sequence(channels: list[str], place: Span, allows_gaps: bool) -> Array:
    columns = []
    for number, channel in enumerate(channels, 1):
        cells = channel.split(",")
        while cells and cells[-1].strip().lower() in _MISSING:
            cells.pop()  # the archive pads short sequences this way
        gaps = [
            at for at, cell in enumerate(cells) if allows_gaps and cell.strip().lower() in _MISSING
        ]
        for at in gaps:
            cells[at] = "0"
        try:
            values = np.array(cells, np.float64)
            are_numbers = bool((np.abs(values) <= LARGEST).all())
        except ValueError:
            are_numbers = False
        if not are_numbers:
            step, cell = next(pair for pair in enumerate(cells, 1) if not _is_number(pair[1]))
            raise DataError(
                f"step {step} of channel {number} is `{cell.strip()[:40]}`, not a number",
                help="mend it; for `?` and `NaN`, set `data.missing` to `drop` or `fill`",
                span=place,
            )
        values[gaps] = np.nan
        columns.append(values)
    lengths = sorted({len(column) for column in columns})
    if allows_gaps and lengths[0]:
        columns = [np.pad(c, (0, lengths[-1] - len(c)), constant_values=np.nan) for c in columns]
    elif len(lengths) > 1 or not lengths[0]:
        message = f"the channels of this line have {' and '.join(map(str, lengths))} steps"
        raise DataError(message, help="each needs the same number, at least 1", span=place)
    return np.stack(columns, axis=1)
