"""Files other than the config's own, read the way that a trained model needs them."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING

from trainnet.common.errors import DataError
from trainnet.common.wording import counted
from trainnet.data import files, gaps
from trainnet.data.columns import Columns, Input
from trainnet.data.dataset import require_samples
from trainnet.data.media.new_media import NewMedia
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

    from trainnet.data.tables.reading import Reading
    from trainnet.data.tables.table import Table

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

    @property
    def media(self) -> NewMedia:
        return NewMedia(self.config, self.scaler, self.memory)

    def read(self, source: "Path | pd.DataFrame", needs_targets: bool) -> RawData:
        needs_targets = needs_targets and not self.config.reconstructs
        if not isinstance(source, Path):
            return self._from_table(source, needs_targets)
        with files.reading(source):
            if isinstance(self.config.data, WindowedSpec):
                return self._from_table(source, needs_targets)
            if sequences.is_sequence_file(source) or arrays.is_array_file(source):
                whole, test = files.read_numbers(source, self.policy, self.memory, needs_targets)
                return test or whole
            if self.media.takes(source, needs_targets):
                return self.media.read(source, needs_targets)
            return self._from_table(source, needs_targets)

    def open_table(
        self, source: "Path | pd.DataFrame", needs_targets: bool
    ) -> "tuple[Table, Reading]":
        from trainnet.data.tables.layout import Expected
        from trainnet.data.tables.reading import Reading
        from trainnet.data.tables.source import open_table
        from trainnet.data.tables.table_file import read_table

        spec = self.config.data
        for_classes = self.config.loss.for_classes
        if isinstance(spec, ColumnsSpec) and self.columns:
            return open_table(source, spec, self.columns, for_classes, self.memory, needs_targets)
        table = read_table(source, TableFormat(), Expected(), self.memory)
        spec = self._spec_by_position(table, needs_targets)
        columns = Columns(inputs=tuple(map(Input, spec.features or ())), targets=spec.target or ())
        return table, Reading(spec, self.memory, for_classes, columns, needs_targets)

    def _from_table(self, source: "Path | pd.DataFrame", needs_targets: bool) -> RawData:
        from trainnet.data.tables.source import raw_data_of

        table, reading = self.open_table(source, needs_targets)
        if not needs_targets and isinstance(reading.spec, TableSpec):
            assert reading.columns
            positions = len(reading.columns.inputs) // len(self.scaler.mean)  # in a channel
            reading = replace(reading, means=self.scaler.repeated(max(positions, 1)).mean)
        raw_data = raw_data_of(table, reading)
        require_samples(raw_data)
        return scales.scale_by_series(raw_data, keeps_digest=False)

    def _spec_by_position(self, table: "Table", needs_targets: bool) -> ColumnsSpec:
        """Make a spec for a model without column names, which takes the numbers in the file's
        order."""
        from trainnet.data.tables import choosing
        from trainnet.data.tables.keys import find_keys

        spec = self.config.data
        size = self.config.input.size
        time = find_keys(table, (), id=()).time if isinstance(spec, MackeyGlassSpec) else ()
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

    def of_arrays(self, given: dict[str, Array]) -> RawData:
        return gaps.handle_gaps(arrays.checked("the arrays", given, [], self.memory), self.policy)
