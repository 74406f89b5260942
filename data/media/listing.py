"""The files below a folder, and lists of files with their labels."""

import os
import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from trainnet.common.errors import DataError, Diagnostic

_PICTURE_ENDS = "png jpg jpeg jfif bmp gif tif tiff webp pgm ppm pbm"
_SOUND_ENDS = "wav flac ogg mp3 aif aiff"
_PART_WORDS = {
    "train": "train|training",
    "validation": "val|valid|validation",
    "test": "test|testing",
}


@dataclass(frozen=True)
class Medium:
    """A kind of file that holds one sample."""

    source: str  # as a config names it
    noun: str
    suffixes: tuple[str, ...]

    def holds(self, file: Path) -> bool:
        return file.suffix.lower() in self.suffixes


PICTURES = Medium("images", "picture", tuple(f".{end}" for end in _PICTURE_ENDS.split()))
SOUNDS = Medium("sounds", "sound", tuple(f".{end}" for end in _SOUND_ENDS.split()))
MEDIA = {medium.source: medium for medium in (PICTURES, SOUNDS)}

Labelled = dict[Path, str]  # each file's label, in the order of the samples


@dataclass
class Layout:
    """The labelled files of a data set, by the part that they came in.

    `parts` always has `train`, and may have `validation` and `test`.
    """

    parts: dict[str, Labelled]
    method: str  # where the labels come from, in words
    tables: list[Path] = field(default_factory=list)  # that gave the labels
    are_amounts: bool = False  # the labels are numbers, and not all whole
    notes: list[Diagnostic] = field(default_factory=list)


class NoLabelsError(DataError):
    """A table lists the files, and gives none of them a label."""


def files_below(folder: Path) -> list[Path]:
    """Return the visible files at any depth, in order. A link to a folder is followed once."""
    found: list[Path] = []
    followed = {folder.resolve()}

    def is_entered(path: Path) -> bool:
        if not path.is_symlink():
            return True
        is_new = path.resolve() not in followed
        followed.add(path.resolve())
        return is_new

    def fail(error: OSError) -> None:
        raise error

    for parent, folders, files in os.walk(folder, onerror=fail, followlinks=True):
        folders[:] = [name for name in _visible(folders) if is_entered(Path(parent, name))]
        found += (Path(parent, name) for name in _visible(files))
    return sorted(found)


def _visible(names: Sequence[str]) -> list[str]:
    return sorted(name for name in names if not name.startswith((".", "__MACOSX")))


def part_named(name: str) -> str | None:
    """Return the part that a name such as `seg_train`, `test1` or `trainLabels` stands for."""
    words = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower()
    for part, spellings in _PART_WORDS.items():
        if re.search(f"(?<![a-z])({spellings})(set|data)?(?![a-z])", words):
            return part
    return None
