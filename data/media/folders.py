"""Finds the files of a data set, their labels, and the parts that it is divided into.

Labels come from the names of folders, or else from a table, or else from the files' names.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from pathlib import Path

from trainnet.common.errors import DataError, Diagnostic, note, warning
from trainnet.common.wording import counted
from trainnet.data.media.listing import (
    Labelled,
    Layout,
    Medium,
    NoLabelsError,
    files_below,
    part_named,
)
from trainnet.data.raw_data import require_path
from trainnet.netcfg.sections.data import MediaSpec

TABLE_SUFFIXES = (".csv", ".tsv", ".xlsx", ".parquet")
_NUMBERED_NAME = re.compile(r"([^\W\d]+(?:[- ][^\W\d]+)*?)[-_. ]*\(?\d+\)?")  # such as `cat.12`

Group = tuple[Path, list[Path]]  # a folder, and the files at any depth below it


def find_layout(
    path: Path, medium: Medium, spec: MediaSpec, classes: Sequence[str], memory: int
) -> Layout:
    """Return the labelled files of a folder, or of a table that lists them.

    `classes` are those that are known already, from the config or from a trained model.
    """
    require_path(path)
    every = files_below(path if path.is_dir() else path.parent)
    files = [file for file in every if medium.holds(file)]
    if not path.is_dir():
        if spec.names_input_as_target:
            spec = spec.model_copy(update={"target": None})
        return _listed_in(path, files, medium, spec, memory)
    if not files:
        raise DataError(f"{path} holds no {medium.noun}s", help=how_to_label(medium), file=path)
    root, _ = _entered((path, files), classes)
    groups = _part_groups((root, files))
    if spec.names_input_as_target:
        return Layout(
            {part: dict.fromkeys(own, "") for part, (_, own) in groups.items()}, "nowhere"
        )
    tables = _tables_among(every, path, root)
    layout = None if spec.target else _by_folders(groups, classes)
    if layout:
        layout.notes += _other_labels(tables, layout, medium, spec, memory)
    try:
        layout = layout or _by_tables(tables, groups, files, medium, spec, memory)
    except NoLabelsError:
        if not (layout := _by_names(groups)):
            raise
    layout = layout or _by_names(groups)
    if not layout:
        raise DataError(
            f"{groups['train'][0]} has no folder for each class, and no table lists its "
            f"{medium.noun}s",
            help=how_to_label(medium),
            file=path,
        )
    _note_unused(layout, every, medium)
    return layout


def how_to_label(medium: Medium) -> str:
    return (
        f"put the {medium.noun}s of each class in a folder named after it, or list each file and "
        "its label in a CSV file beside them"
    )


def _subfolders(group: Group) -> dict[str, Group]:
    folder, files = group
    depth = len(folder.parts)
    members = defaultdict(list)
    for file in files:
        if len(file.parts) > depth + 1:
            members[file.parts[depth]].append(file)
    return {name: (folder / name, inside) for name, inside in members.items()}


def _entered(group: Group, classes: Sequence[str]) -> Group:
    """Go down while all the files lie in one folder that is no class, as in an unpacked archive."""
    inside = _subfolders(group)
    if len(inside) != 1:
        return group
    ((name, lone),) = inside.items()
    has_most = len(lone[1]) > len(group[1]) / 2  # a cover picture may lie beside it
    return _entered(lone, classes) if has_most and name not in classes else group


def _part_groups(whole: Group) -> dict[str, Group]:
    """Return the folders of the parts, such as `train` and `test`, or else the whole as `train`."""
    inside = _subfolders(whole)
    named = {name: part for name in inside if (part := part_named(name))}
    groups: dict[str, Group] = {}
    for name, part in sorted(named.items(), key=lambda item: not _subfolders(inside[item[0]])):
        groups.setdefault(part, inside[name])
    if "train" not in groups:
        return {"train": whole}
    # Among `car` and `truck`, `train` is a class.
    is_a_part = bool(_subfolders(groups["train"])) or len(groups) > len(inside) / 2
    return groups if is_a_part else {"train": whole}


def _by_folders(groups: dict[str, Group], classes: Sequence[str]) -> Layout | None:
    def labelled(group: Group, known: Sequence[str]) -> Labelled:
        inside = _subfolders(_entered(group, known))
        if len(inside) == 1 and not set(inside) & set(known):
            return {}
        return {file: name for name, (_, files) in inside.items() for file in files}

    train = labelled(groups["train"], classes)
    if not train:
        return None
    known = [*classes, *dict.fromkeys(train.values())]
    others = {part: labelled(group, known) for part, group in groups.items() if part != "train"}
    parts = {"train": train} | {part: files for part, files in others.items() if files}
    return Layout(parts, "the folders' names")


def _by_names(groups: dict[str, Group]) -> Layout | None:
    """Take the labels from names such as `cat.12.jpg`, if every name is a word and a number."""

    def labelled(files: list[Path]) -> Labelled:
        matches = {file: _NUMBERED_NAME.fullmatch(file.stem) for file in files}
        found = {file: match[1].strip("_") for file, match in matches.items() if match}
        return found if len(found) == len(files) else {}

    parts = {part: labelled(files) for part, (_, files) in groups.items()}
    counts = Counter(parts["train"].values())
    if len(counts) < 2 or min(counts.values()) < 2:
        return None
    parts = {part: files for part, files in parts.items() if set(files.values()) & set(counts)}
    file, label = next(iter(parts["train"].items()))
    message = f"took the labels from the files' names: {file.name} is `{label}`"
    return Layout(parts, "the files' names", notes=[note(message)])


def _tables_among(files: list[Path], path: Path, root: Path) -> list[Path]:
    """Return the tables that may list labels: those at most one folder below the root."""
    return [
        file
        for file in files
        if file.suffix.lower() in TABLE_SUFFIXES
        and len(file.parts) <= max(len(root.parts), len(path.parts)) + 2
        and "submission" not in file.stem.lower()  # a competition's form, with made-up labels
    ]


def _by_tables(
    tables: list[Path],
    groups: dict[str, Group],
    files: list[Path],
    medium: Medium,
    spec: MediaSpec,
    memory: int,
) -> Layout | None:
    if not tables:
        return None
    from trainnet.data.media.label_tables import read_labels

    folders = {part: folder for part, (folder, _) in groups.items()} if len(groups) > 1 else {}
    return read_labels(tables, files, folders, medium, spec, memory)


def _listed_in(
    table: Path, files: list[Path], medium: Medium, spec: MediaSpec, memory: int
) -> Layout:
    layout = None
    if files and not medium.holds(table):
        groups = _part_groups(_entered((table.parent, files), ()))
        layout = _by_tables([table], groups, files, medium, spec, memory)
    if not layout:
        raise DataError(
            f"{table} is neither a folder, nor a table that lists {medium.noun}s in its own folder",
            help=how_to_label(medium),
            file=table,
        )
    return layout


def _other_labels(
    tables: list[Path], layout: Layout, medium: Medium, spec: MediaSpec, memory: int
) -> list[Diagnostic]:
    """Warn if a table divides the files into other classes than their folders do."""
    by_folder = layout.parts["train"]
    try:
        listed = _by_tables(tables, {}, list(by_folder), medium, _dropping(spec), memory)
    except DataError:
        return []
    if not listed:
        return []
    pairs = {(by_folder[file], label) for file, label in listed.parts["train"].items()}
    if len(pairs) == len({folder for folder, _ in pairs}):
        return []
    message = f"the classes are the folders' names, but {listed.tables[0]} gives other labels"
    return [warning("data.path", message, "to use those, name their column in `data.target`")]


def _dropping(spec: MediaSpec) -> MediaSpec:
    return spec.model_copy(update={"missing": "drop"})


def _note_unused(layout: Layout, every: list[Path], medium: Medium) -> None:
    used = {*layout.tables, *(file for files in layout.parts.values() for file in files)}
    unused = [file for file in every if file not in used]
    unlabelled = [file for file in unused if medium.holds(file)]
    others = [file for file in unused if not medium.holds(file)]
    if unlabelled:
        what = f"{counted(len(unlabelled), medium.noun)} without a label"
        layout.notes.append(note(f"passed over {what}, such as {unlabelled[0]}"))
    if others:
        what = f"{counted(len(others), 'file')} of another kind"
        layout.notes.append(note(f"passed over {what}, such as {others[0]}"))
