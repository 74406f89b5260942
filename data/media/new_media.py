"""Pictures and sounds other than the config's own, read the way that a trained model needs them."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import prod
from pathlib import Path
from typing import Any

import numpy as np

from trainnet.common.errors import DataError, Diagnostic, note, warning
from trainnet.common.wording import comma_list
from trainnet.data.media import reading
from trainnet.data.media.folders import TABLE_SUFFIXES, find_layout
from trainnet.data.media.listing import PICTURES, SOUNDS, Medium, files_below
from trainnet.data.media.reading import Reader
from trainnet.data.raw_data import RawData
from trainnet.data.scaling import Scaler
from trainnet.netcfg.config import Config
from trainnet.netcfg.sections.data import BuiltInSpec, ImagesSpec, MediaSpec, SoundsSpec


@dataclass(frozen=True)
class NewMedia:
    config: Config
    scaler: Scaler  # of the inputs
    memory: int

    @property
    def medium(self) -> Medium:
        return SOUNDS if isinstance(self.config.data, SoundsSpec) else PICTURES

    def takes(self, path: Path, needs_targets: bool) -> bool:
        """Tell whether a path that holds no arrays should be read here, and not as a table."""
        spec = self.config.data
        if path.is_dir() or PICTURES.holds(path) or SOUNDS.holds(path):
            return True
        if path.suffix.lower() in (*TABLE_SUFFIXES, ".txt"):
            return isinstance(spec, MediaSpec) and needs_targets and not self._holds_rows(path)
        return isinstance(spec, MediaSpec | BuiltInSpec)

    def _holds_rows(self, table: Path) -> bool:
        """Tell whether a table is wide enough to have a sample's values in each row."""
        with table.open("rb") as file:
            line = file.readline(1 << 20)
        return max(map(line.count, b",;\t ")) + 1 >= self.config.input.size

    def read(self, path: Path, needs_targets: bool) -> RawData:
        if not needs_targets:
            return self.read_each([path], str(path))
        spec = self.config.data
        if not isinstance(spec, MediaSpec):
            spec = ImagesSpec(source="images", path=str(path))
        reader = self._reader(str(path))
        layout = find_layout(path, self.medium, spec, self.config.classes, self.memory)
        parts = layout.parts
        files = parts.get("test") or parts.get("validation") or parts["train"]
        as_amounts = layout.are_amounts and not self.config.classes
        return reading.read_labelled(str(path), files, as_amounts, reader).with_notes(layout.notes)

    def read_each(self, sources: Sequence[Any], origin: str) -> RawData:
        """Read files, folders or Pillow's pictures, without labels."""
        files = [file for source in sources for file in self._files_in(source)]
        are_paths = all(isinstance(file, Path) for file in files)
        if self.medium == SOUNDS and not are_paths:
            raise DataError("this model takes sounds, not pictures", help="give their paths")
        # Without names, only its place tells which result belongs to a picture. So none is dropped.
        return self._reader(origin, may_drop=are_paths)(origin, files)

    def _files_in(self, source: Any) -> list[Any]:
        if not (isinstance(source, Path) and source.is_dir()):
            return [source]
        files = [file for file in files_below(source) if self.medium.holds(file)]
        if not files:
            message = f"the folder {source} holds no {self.medium.noun}s or arrays"
            raise DataError(message, file=source)
        return files

    def _reader(self, origin: str, may_drop: bool = True) -> Reader:
        spec = self.config.data
        if isinstance(spec, SoundsSpec):
            return reading.sound_reader(spec, self.memory)
        from trainnet.data.media.pictures import Fitter

        if isinstance(spec, BuiltInSpec):
            return self._read_sketches
        fitter = Fitter.of(spec) if isinstance(spec, ImagesSpec) else Fitter(self._shape(origin))
        may_drop &= isinstance(spec, ImagesSpec) and spec.missing != "error"
        read = reading.picture_reader(fitter, may_drop, self.memory)
        if fitter.depth > 8:
            return read
        return lambda origin, files: self._in_training_units(read(origin, files))

    def _shape(self, origin: str) -> tuple[int, ...]:
        """Return the shape of a picture, for a model that was not trained on a folder of them."""
        assert self.config.facts
        given = self.config.input
        shapes = (self.config.facts.input_shape, given.axes)
        shape = next((s for s in shapes if len(s) == 3 and s[0] in (1, 3)), None)
        if shape is None or (given.is_sequence and prod(shape) != given.size):
            message = f"{origin} is no data for this model, which takes {given}"
            raise DataError(message, help="give it a file like the one it was trained on")
        return shape

    def _read_sketches(self, origin: str, files: Sequence[Any]) -> RawData:
        from trainnet.data.media.sketches import SHAPE, Sketcher

        assert self.config.data
        sketcher = Sketcher(is_digit=self.config.data.source == "mnist")
        read = reading.memory_reader(sketcher, SHAPE, "uint8", False, self.memory)
        raw_data = read(origin, files)
        if not sketcher.inverted:
            return raw_data
        first = comma_list(sketcher.inverted, 1)
        return raw_data.with_notes([note(f"inverted {first}: the model knows light ink on black")])

    def _in_training_units(self, raw_data: RawData) -> RawData:
        spec = self.config.data
        if spec and spec.normalize == "none":
            return raw_data  # nothing is known of the training pixels
        mean, deviation = (float(np.mean(v)) for v in (self.scaler.mean, self.scaler.deviation))
        notes: list[Diagnostic] = []
        top = 255
        if not isinstance(spec, ImagesSpec) and mean + deviation < 1.5:
            raw_data = raw_data.with_inputs(raw_data.inputs / np.float32(255))
            top = 1
            notes.append(note("divided the pixels by 255, as training saw them from 0 to 1"))
        brightness = raw_data.inputs.reshape(raw_data.rows, -1).mean(1)
        is_opposite = (brightness - top / 2) * (mean - top / 2) < -((0.27 * top) ** 2)
        if is_opposite.any() and raw_data.keys:
            ours, theirs = ("light", "dark") if mean < top / 2 else ("dark", "light")
            first = raw_data.keys[1][int(np.argmax(is_opposite))]
            message = f"{first} is mostly {ours}, and the training pictures are mostly {theirs}"
            notes.append(warning("data", message, "if it is ink on paper, invert it first"))
        return raw_data.with_notes(notes)
