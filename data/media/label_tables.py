"""Reads labels from tables that have a row for each file.

The column of files is the one whose cells name files that exist. A cell may be a path, a name, or
a name without its suffix.
"""

import re
from collections import defaultdict
from pathlib import Path
from unicodedata import normalize

import numpy as np

from trainnet.common.errors import DataError, note
from trainnet.common.wording import counted, listing
from trainnet.data.media.listing import Labelled, Layout, Medium, NoLabelsError, part_named
from trainnet.data.tables.layout import Expected
from trainnet.data.tables.table import Table
from trainnet.data.tables.table_file import read_table
from trainnet.netcfg.fields import folded, word_for
from trainnet.netcfg.sections.data import MediaSpec
from trainnet.netcfg.sections.table_format import TableFormat

_LABEL_NAMES = ("label", "labels", "class", "classname", "category", "target", "y")
_DEPTHS = (4, 3, 2, 1)  # how many of a path's last names may have to agree


class _Index:
    """An index finds files by the end of their paths, with or without the suffix."""

    def __init__(self, files: list[Path]) -> None:
        self._files: dict[tuple[str, ...], list[Path]] = defaultdict(list)
        for file in files:
            folders = _names(str(file.parent))
            name, stem = _names(f"{file.name}/{file.stem}")
            # A table's reader takes `007` for the number 7.
            number = str(int(stem)) if stem.isdecimal() else stem
            for last in {name, stem, number}:
                for key in {(*folders, last)[-depth:] for depth in _DEPTHS}:
                    self._files[key].append(file)

    def find(self, cells: list[str]) -> list[list[Path]]:
        """Return the files that each cell may name, by the longest ends that suit most cells.

        A path's start may be left from another machine.
        """
        paths = [_names(cell) for cell in cells]
        for depth in _DEPTHS:
            found = [self._files.get(path[-depth:], []) for path in paths]
            if _mostly(found):
                break
        return found


def _names(path: str) -> tuple[str, ...]:
    names = normalize("NFC", path).casefold().replace("\\", "/").split("/")
    return tuple(name for name in names if name not in ("", ".", ".."))


def _mostly(found: list[list[Path]]) -> bool:
    return sum(map(bool, found)) > len(found) / 2


def read_labels(
    paths: list[Path],
    files: list[Path],
    folders: dict[str, Path],
    medium: Medium,
    spec: MediaSpec,
    memory: int,
) -> Layout | None:
    """Return the labels that these tables give the files, or None if no table lists them.

    `folders` are those of the parts, such as `train`, if the files are divided so.
    """
    layout = Layout({}, "")
    sources: dict[Path, tuple[str, str]] = {}  # each file's part and label
    listed = []
    for path in paths:
        part = part_named(path.stem)
        part = part or next((p for p, f in folders.items() if path.is_relative_to(f)), None)
        folder = folders.get(part or "")
        index = _Index([file for file in files if not folder or file.is_relative_to(folder)])
        opened = _open(path, index, spec, memory)
        if not opened:
            continue
        table, file_column, found = opened
        rows = _Rows(table, file_column, part, folders)
        listed.append(rows)
        column = rows.label_column(spec.target[0] if spec.target else None)
        if column is None:
            continue
        layout.tables.append(path)
        layout.method = layout.method or f"{listing(column, 3)} in {path.name}"
        layout.are_amounts |= rows.are_amounts(column)
        left_out = rows.add_to(sources, found, column, medium, spec.missing != "error")
        if left_out:
            what = f"{counted(len(left_out), 'row')} of {path} without a {medium.noun} or a label"
            layout.notes.append(note(f"left out {what}, such as `{left_out[0]}`"))
    parts: dict[str, Labelled] = defaultdict(dict)
    for file, (part, label) in sorted(sources.items()):
        parts[part][file] = label
    if not parts and listed:
        raise listed[0].without_labels(medium)
    if not parts:
        return None
    layout.parts = dict(parts) if "train" in parts else {"train": _joined(parts)}
    return layout


def _joined(parts: dict[str, Labelled]) -> Labelled:
    return {file: label for labelled in parts.values() for file, label in labelled.items()}


def _open(
    path: Path, index: _Index, spec: MediaSpec, memory: int
) -> tuple[Table, str, list[list[Path]]] | None:
    """Return a table, its column of files and what each row may name, or None if it has none."""
    table = read_table(path, TableFormat(), Expected(spec.target or ()), memory)
    # A row that names a file is no header. One of words that name none is.
    first_row = table.names
    if not table.has_header:
        first_row = [cell for name in table.names for cell in _cells(table, name)[:1]]
    may_be_header = table.has_header or not any(re.search(r"\d", cell) for cell in first_row)
    has_header = may_be_header and not any(index.find([cell])[0] for cell in first_row)
    if has_header != table.has_header:
        table = read_table(path, TableFormat(header=has_header), Expected(), memory)
    found = {name: index.find(_cells(table, name)) for name in table.names}

    def merit(name: str) -> tuple[bool, bool, int]:
        """Prefer text to numbers, which may be row numbers that happen to be names too."""
        named = len({file for files in found[name] for file in files})
        is_listing = _mostly(found[name]) and named > len(table) / 10
        return is_listing, table.kind(name) != "number", named

    best = max(reversed(table.names), key=merit)
    return (table, best, found[best]) if merit(best)[0] else None


def _cells(table: Table, name: str) -> list[str]:
    codes, distinct = table.distinct(name)
    texts = [*map(word_for, distinct), ""]
    return [texts[code] for code in codes.tolist()]


class _Rows:
    """The rows of one table. `part` is the part that the table's name or folder states, if any."""

    def __init__(
        self, table: Table, file_column: str, part: str | None, folders: dict[str, Path]
    ) -> None:
        self.table = table
        self.file_column = file_column
        self.part = part
        self.folders = folders
        self.part_column = next(filter(self._names_parts, table.names), None)
        self._empty = [name for name in table.names if not table.words(name, is_key=True).names]

    def _names_parts(self, name: str) -> bool:
        words = self.table.words(name).names
        return name != self.file_column and bool(words) and all(map(part_named, words))

    def label_column(self, wanted: str | None) -> list[str] | None:
        """Return the column of labels, or the columns if each class has one, or else None."""
        table = self.table
        if wanted:
            is_held_out = self.part in ("validation", "test") and not table.match(wanted)
            return None if is_held_out else [table.find(wanted, "data.target")]
        others = [name for name in table.names if name not in (self.file_column, self.part_column)]
        others = [name for name in others if name not in self._empty]
        if set(_LABEL_NAMES) & set(map(folded, self._empty)):  # no other column stands in for it
            others = [name for name in others if folded(name) in _LABEL_NAMES]
        if len(others) > 1:
            others = [name for name in others if not self._numbers_rows(name)]
        named = [name for name in others if folded(name) in _LABEL_NAMES]
        if len(others) <= 1 or self._is_one_hot(others):
            return others or None
        if len(named) == 1:
            return named
        if self.part == "test" and not named:
            return None
        raise DataError(
            f"which column of {table.origin} holds the labels? It has {listing(others, 8)}",
            help="name it with `--target` for `init`, or with `data.target` in the config",
            key="data.target",
            file=table.origin,
        )

    def without_labels(self, medium: Medium) -> NoLabelsError:
        origin = self.table.origin
        cause = f"nothing stands in {listing(self._empty, 3)}"
        if not self._empty:
            cause = f"it has no column of labels, only {listing(self.table.names, 8)}"
        message = f"{origin} lists the {medium.noun}s, but {cause}"
        advice = f"write each {medium.noun}'s label beside it, in a column such as `label`"
        return NoLabelsError(message, help=advice, file=origin)

    def _numbers_rows(self, name: str) -> bool:
        if self.table.kind(name) != "number":
            return False
        numbers = self.table.numbers(name)
        return len(np.unique(numbers)) == len(numbers) and bool((numbers % 1 == 0).all())

    def _is_one_hot(self, names: list[str]) -> bool:
        if any(self.table.kind(name) != "number" for name in names):
            return False
        flags = np.column_stack([self.table.numbers(name) for name in names])
        return bool(np.isin(flags, (0, 1)).all() and (flags.sum(1) == 1).all())

    def are_amounts(self, column: list[str]) -> bool:
        table = self.table
        return table.kind(column[0]) == "number" and bool((table.numbers(column[0]) % 1 > 0).any())

    def _labels(self, column: list[str]) -> list[str]:
        """Return each row's label, which is empty where the row has none."""
        table = self.table
        if len(column) > 1:
            chosen = np.column_stack([table.numbers(name) for name in column]).argmax(1)
            return [column[place] for place in chosen.tolist()]
        if self.are_amounts(column):
            return ["" if np.isnan(n) else repr(n) for n in table.numbers(column[0]).tolist()]
        words = table.words(column[0], is_key=table.kind(column[0]) != "number")
        names = [*words.names, ""]
        return [names[code] for code in words.codes.tolist()]

    def _part_of(self, file: Path) -> str:
        inside = (part for part, folder in self.folders.items() if file.is_relative_to(folder))
        return self.part or next(inside, "train")

    def add_to(
        self,
        sources: dict[Path, tuple[str, str]],
        found: list[list[Path]],
        column: list[str],
        medium: Medium,
        may_drop: bool,
    ) -> list[str]:
        """Enter each file's part and label in `sources`. Return the cells of the rows left out."""
        table = self.table
        cells = _cells(table, self.file_column)
        stated = _cells(table, self.part_column) if self.part_column else [""] * len(table)
        left_out = []
        for row, (files, label) in enumerate(zip(found, self._labels(column), strict=True)):
            part = part_named(stated[row])
            if len(files) > 1:  # the parts may each have a file of that name
                files = [
                    file for file in files if self._part_of(file) == (part or "train")
                ] or files
            if len(files) > 1:
                problem = f"may mean {files[0]} or {files[1]}"
                raise table.fault(row, self.file_column, problem, "write more of each path")
            if not (files and label):
                if not may_drop:
                    raise self._gap(row, column[0] if files else None, cells[row], found, medium)
                left_out.append(cells[row])
                continue
            part = part or self._part_of(files[0])
            earlier_part, earlier = sources.get(files[0], (part, label))
            if earlier != label:
                problem = f"gives `{cells[row]}` the label `{label}` after `{earlier}`"
                raise table.fault(row, column[0], problem, "a file can have one label")
            # A table of all the files may stand beside one of those to hold out.
            sources[files[0]] = (earlier_part if part == "train" else part), label
        return left_out

    def _gap(
        self, row: int, label_column: str | None, cell: str, found: list[list[Path]], medium: Medium
    ) -> DataError:
        advice = "mend it, or set `data.missing: drop` to leave such rows out"
        if label_column:
            return self.table.fault(row, label_column, f"has no label for `{cell}`", advice)
        count = counted(sum(not files for files in found), "row")
        problem = f"names `{cell}`, and there is no such {medium.noun} ({count} in all)"
        return self.table.fault(row, self.file_column, problem, advice)
