"""Reads the file or folder that a source names. Each reader's libraries load only when needed."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import TypeVar

from trainnet.common.errors import DataError
from trainnet.data import gaps
from trainnet.data.columns import Columns
from trainnet.data.media.reading import read_source
from trainnet.data.raw_data import RawData, require_path
from trainnet.data.readers import arrays, sequences
from trainnet.netcfg.sections.data import ColumnsSpec, FileSpec, MediaSpec, SequencesSpec
from trainnet.netcfg.sections.table_format import Gaps

S = TypeVar("S", bound=FileSpec)


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """Turn the system's errors in a block that reads `path` into data errors."""
    try:
        require_path(path)
        yield
    except OSError as error:
        raise DataError(f"cannot read {path}: {error.strerror or error}", file=path) from error


def read_file(
    path: Path,
    spec: S,
    columns: Columns | None,
    for_classes: bool,
    memory: int,
    group: str | None = None,
) -> tuple[S, RawData, RawData | None]:
    """Return the spec with the defaults that the file decides, the samples, and any test set that
    comes with them. `group` names the column or the array that they are to be split by."""
    with reading(path):
        if isinstance(spec, MediaSpec):
            return read_source(path, spec, for_classes, memory)
        if sequences.is_sequence_file(path) and not isinstance(spec, SequencesSpec):
            message = f"{path} holds sequences, but the source is `{spec.source}`"
            raise DataError(message, help="write `source: sequences`", file=path)
        if isinstance(spec, ColumnsSpec) and not sequences.is_sequence_file(path):
            from trainnet.data.tables import source

            table, how = source.open_table(path, spec, columns, for_classes, memory)
            raw_data = source.raw_data_of(table, replace(how, group=group))
            settled = dict(how.spec) | {"target": how.targets or spec.target}
            return spec.model_copy(update=settled), raw_data, None
        return spec, *read_numbers(path, spec, memory, not spec.names_input_as_target, group)


def read_numbers(
    path: Path, policy: Gaps, memory: int, needs_targets: bool = True, group: str | None = None
) -> tuple[RawData, RawData | None]:
    """Read NumPy, IDX, `.ts` or Soli files, and return the samples and any test set."""
    if group and not arrays.has_named_arrays(path):
        message = f"data `split.group` needs a table or NumPy arrays, and {path} is neither"
        raise DataError(message, help="remove it", key="data.split.group")
    if sequences.is_sequence_file(path):
        max_length = getattr(policy, "max_length", None)
        allows_gaps = policy.missing != "error"
        return gaps.handle_gaps(sequences.read(path, max_length, allows_gaps, memory), policy), None
    main, test = arrays.read(path, memory, needs_targets)
    if group:
        main = replace(main, groups=arrays.read_groups(path, group, main.rows, memory))
    return gaps.handle_gaps(main, policy), test and gaps.handle_gaps(test, policy)
