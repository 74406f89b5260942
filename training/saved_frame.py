"""Saves a DataFrame in a new run's folder, so that the run can train on it as on any file.

`resume`, `test` and `report` then find the same rows later, whatever has become of the frame.
"""

import csv
import json
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import pandas as pd

from trainnet.common.errors import DataError, Diagnostic, InputError, Source, TrainnetError
from trainnet.common.writing import write_atomically
from trainnet.data.tables.table_file import of_frame
from trainnet.models.model_file import FRAME_FILE
from trainnet.netcfg.draft import Draft, parse_draft
from trainnet.netcfg.parsing.overrides import Override
from trainnet.netcfg.sections.data import ColumnsSpec
from trainnet.training import run_folder

_ORIGIN = "the DataFrame"


@contextmanager
def folder_with_frame(
    frame: pd.DataFrame, config: Source, overrides: Sequence[Override], out: Path | None
) -> Iterator[tuple[Path, Draft]]:
    """Yield a new, locked run folder that holds the frame as CSV, and a draft that reads it."""
    draft = parse_draft(config, [*overrides, Override.of_path("data.path", Path(FRAME_FILE))])
    content, has_header = _as_csv(frame, _table_spec(draft))
    if out:
        run_folder.require_free(out)
    with run_folder.created(draft.name, out) as folder:
        path = folder.resolve() / FRAME_FILE
        if os.path.lexists(path):
            message = f"saving {_ORIGIN} would overwrite {folder / FRAME_FILE}"
            raise InputError(message, help="choose another `out`", file=folder / FRAME_FILE)
        header = Override("data.header", json.dumps(has_header))
        settled = [Override.of_path("data.path", path), header]
        try:
            write_atomically(path, content)
            yield folder, parse_draft(config, [*overrides, *settled])
        except TrainnetError as error:
            error.diagnostics = [_naming_the_frame(item, path) for item in error.diagnostics]
            raise
        finally:
            if not (folder / run_folder.CONFIG_FILE).exists():  # there is no run to keep it for
                path.unlink(missing_ok=True)
                run_folder.discard_if_empty(folder)


def _table_spec(draft: Draft) -> ColumnsSpec:
    if draft.data is None:
        draft.diagnostics.require_no_errors()
    if not isinstance(draft.data, ColumnsSpec):
        raise InputError(
            "a DataFrame needs a config whose `data.source` reads a table",
            help="write `table`, `series`, `windows` or `sequences`, and name the `target`",
            key="data.source",
        )
    return draft.data


def _as_csv(frame: pd.DataFrame, spec: ColumnsSpec) -> tuple[bytes, bool]:
    """Write the frame in the format that the config states, and say whether it has a header."""
    table = of_frame(_ORIGIN, frame)
    if not len(table):
        raise DataError(f"{_ORIGIN} has no rows")
    has_header = table.has_header if spec.header is None else spec.header
    separator = spec.separator_character or ","
    text = table.frame.to_csv(
        index=False,
        header=has_header,
        sep=separator,
        decimal=spec.decimal or ".",
        date_format=spec.time_format,
        lineterminator="\n",
        # Between spaces, only quotes can show an empty cell.
        quoting=csv.QUOTE_ALL if separator == " " else csv.QUOTE_MINIMAL,
    )
    try:
        return text.encode(spec.encoding or "utf-8"), has_header
    except UnicodeEncodeError as error:
        character = ascii(text[error.start])
        message = f"{_ORIGIN} holds the character {character}, which {error.encoding} cannot store"
        raise DataError(message, help="remove the character, or `data.encoding`") from error


def _naming_the_frame(diagnostic: Diagnostic, path: Path) -> Diagnostic:
    """Speak of the caller's frame in place of its file, which a failed start removes."""
    span = diagnostic.span
    if span and span.source.name == str(path):
        span = replace(span, source=replace(span.source, name=f"{_ORIGIN} as CSV"))
    return replace(
        diagnostic,
        message=diagnostic.message.replace(str(path), _ORIGIN),
        span=span,
        file=None if diagnostic.file == str(path) else diagnostic.file,
    )
