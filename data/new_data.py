"""Files other than the config's own, read the way that a trained model needs them."""

from dataclasses import dataclass, replace
from math import prod
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from trainnet.common.errors import DataError, Diagnostic, note, warning
from trainnet.common.wording import comma_list, counted
from trainnet.data import files, gaps
from trainnet.data.columns import Columns, Input
from trainnet.data.dataset import require_samples
from trainnet.data.raw_data import Array, RawData
from trainnet.data.readers import arrays, sequences
from trainnet.data.scaling import Scaler
from trainnet.data.series import scales
from trainnet.netcfg.config import Config
from trainnet.netcfg.sections.data import (
    BuiltInSpec,
    ColumnsSpec,
    MackeyGlassSpec,
    SeriesSpec,
    TableSpec,
    WindowedSpec,
)
from trainnet.netcfg.sections.table_format import Gaps, TableFormat

if TYPE_CHECKING:
    import pandas as pd

    from trainnet.data.tables.encoding import Reading
    from trainnet.data.tables.table import Table

_TABLE_SUFFIXES = (".csv", ".tsv", ".txt", ".xlsx", ".parquet")
_LABEL_NAMES = ("label", "class", "target", "y", "digit")


@dataclass(frozen=True)
class NewData:
    config: Config
    columns: Columns | None
    scaler: Scaler  # of the inputs
    memory: int

    @property
    def policy(self) -> Gaps:
        return self.config.data if isinstance(self.config.data, Gaps) else Gaps()

    def read(self, source: "Path | pd.DataFrame", needs_targets: bool) -> RawData:
        if not isinstance(source, Path):
            return self._from_table(source, needs_targets)
        with files.reading(source):
            if isinstance(self.config.data, WindowedSpec):
                return self._from_table(source, needs_targets)
            if sequences.is_sequence_file(source) or arrays.is_array_file(source):
                whole, test = files.read_numbers(source, self.policy, self.memory, needs_targets)
                return test or whole
            from trainnet.data.readers import pictures

            is_image_model = self.config.data and self.config.data.source in (
                "mnist",
                "fashion",
                "images",
            )
            is_picture = is_image_model and source.suffix.lower() not in _TABLE_SUFFIXES
            if source.is_dir() or is_picture or source.suffix.lower() in pictures.SUFFIXES:
                return self._from_pictures(source, needs_targets)
            return self._from_table(source, needs_targets)

    def open_table(
        self, source: "Path | pd.DataFrame", needs_targets: bool
    ) -> "tuple[Table, Reading]":
        from trainnet.data.tables.encoding import Reading
        from trainnet.data.tables.layout import Expected
        from trainnet.data.tables.reading import read_table
        from trainnet.data.tables.source import open_table

        spec = self.config.data
        for_classes = self.config.loss.for_classes
        if isinstance(spec, ColumnsSpec) and self.columns:
            return open_table(source, spec, self.columns, for_classes, self.memory, needs_targets)
        table = read_table(source, TableFormat(), Expected(), self.memory)
        spec = self._spec_by_position(table, needs_targets)
        columns = Columns(inputs=tuple(map(Input, spec.features or ())), targets=spec.target or ())
        return table, Reading(spec, columns, for_classes, needs_targets, self.memory)

    def _from_table(self, source: "Path | pd.DataFrame", needs_targets: bool) -> RawData:
        from trainnet.data.tables.source import raw_data_of

        raw_data = raw_data_of(*self.open_table(source, needs_targets))
        require_samples(raw_data)
        return scales.scale_by_series(raw_data, keeps_digest=False)

    def _spec_by_position(self, table: "Table", needs_targets: bool) -> ColumnsSpec:
        """Make a spec for a model without column names, which takes the numbers in the file's
        order."""
        from trainnet.data.tables import choosing, dates

        spec = self.config.data
        size = self.config.input.size
        time = dates.find_time(table, ()) if isinstance(spec, MackeyGlassSpec) else ()
        names = [n for n in table.names if n not in time and choosing.unusable(table, n) is None]
        names = table.names if len(table.names) == size else names
        if isinstance(spec, MackeyGlassSpec):
            if len(names) != 1:
                message = f"{table.origin} has {counted(len(names), 'column')} of values"
                raise DataError(f"{message}, but the model takes one series", file=table.origin)
            keys = {
                key: getattr(spec, key)
                for key in ("window", "horizon", "lead", "relative", "season")
            }
            only = tuple(names)
            return SeriesSpec(
                source="series", path="-", target=only, features=only, time=time, **keys
            )
        label = next((name for name in names if name.lower() in _LABEL_NAMES), None)
        if not label and isinstance(spec, BuiltInSpec) and len(names) > size:
            label = names[0]
        features = tuple(name for name in names if name != label)
        if len(features) != size or (needs_targets and not label):
            wanted = counted(size, "number")
            if needs_targets:
                wanted += " and a `label`"
            message = f"{table.origin} has {counted(len(names), 'usable column')}"
            advice = f"it was trained without column names, so a row must be {wanted}"
            raise DataError(
                f"{message}, which does not fit the model", help=advice, file=table.origin
            )
        return TableSpec(source="table", path="-", target=(label or "label",), features=features)

    def _from_pictures(self, path: Path, needs_targets: bool) -> RawData:
        from trainnet.data.readers import pictures, sketches

        assert self.config.facts
        shapes = (self.config.facts.input_shape, self.config.input.axes)
        shape = next((s for s in shapes if len(s) == 3 and s[0] in (1, 3)), None)
        if shape is None or (
            self.config.input.is_sequence and prod(shape) != self.config.input.size
        ):
            message = f"{path} is no data for this model, which takes {self.config.input}"
            raise DataError(
                message, help="give it a file like the one it was trained on", file=path
            )
        source = self.config.data.source if self.config.data else ""
        sketcher = sketches.Sketcher(source == "mnist") if source in ("mnist", "fashion") else None
        fit = sketcher or pictures.resize
        if needs_targets:
            folder, test = pictures.own_split(path)
            raw_data = pictures.read_classes(test or folder, shape, self.memory, fit)
        else:
            found = pictures.files_in(path) if path.is_dir() else [path]
            if not found:
                raise DataError(f"the folder {path} holds no pictures or arrays", file=path)
            raw_data = pictures.read_files(str(path), found, shape, self.memory, fit)
        notes: list[Diagnostic] = []
        if sketcher and sketcher.inverted:
            first = comma_list(map(str, sketcher.inverted), 1)
            notes.append(note(f"inverted {first}: the model knows light ink on black"))
        elif not sketcher:
            raw_data, notes = self._in_training_units(raw_data, source != "images")
        return replace(raw_data, warnings=(*raw_data.warnings, *notes))

    def _in_training_units(
        self, raw_data: RawData, may_be_fractions: bool
    ) -> tuple[RawData, list[Diagnostic]]:
        mean, deviation = (float(np.mean(v)) for v in (self.scaler.mean, self.scaler.deviation))
        if self.config.data and self.config.data.normalize == "none":
            return raw_data, []  # nothing is known of the training pixels
        notes = []
        top = 255
        if may_be_fractions and mean + deviation < 1.5:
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
        return raw_data, notes

    def of_arrays(self, given: dict[str, Array]) -> RawData:
        return gaps.handle_gaps(arrays.checked("the arrays", given, [], self.memory), self.policy)
