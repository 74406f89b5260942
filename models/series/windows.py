"""Describes the windows that a series model takes as arrays."""

from dataclasses import dataclass

import numpy as np

from trainnet.backends.interface import Array
from trainnet.common.errors import DataError
from trainnet.data.columns import Columns, Input
from trainnet.data.raw_data import RawData, Timeline, Windows
from trainnet.models.model_file import Model
from trainnet.netcfg.sections.data import WindowedSpec


@dataclass(frozen=True)
class WindowLayout:
    """What the windows [batch, window, inputs] of a series model hold."""

    spec: WindowedSpec
    columns: Columns
    has_amounts: bool  # the model predicts numbers, not classes

    @classmethod
    def of(cls, model: Model) -> "WindowLayout":
        assert isinstance(model.config.data, WindowedSpec)
        columns = model.columns or Columns(inputs=(Input("y"),), targets=("y",))  # Mackey-Glass
        return cls(model.config.data, columns, not model.config.loss.for_classes)

    @property
    def needs_past_targets(self) -> bool:
        return self.has_amounts and (self.spec.relative or bool(self.columns.series))

    def required_target_places(self) -> list[int]:
        if (places := self.columns.target_places) is None:
            raise DataError(
                "this needs the targets' past values, and they are not among the model's inputs",
                help="give a DataFrame with the columns that it was trained on",
            )
        return places

    def end_to_end(self, x: Array, targets: Array) -> RawData:
        """Join the items of `x` [batch, rows, inputs] into data in which no window spans two."""
        count, rows, _ = x.shape
        series = np.arange(count).repeat(rows) if self.columns.series else None
        timeline = Timeline(edges=np.arange(count + 1) * rows, series=series)
        return RawData.of(
            "the windows",
            np.ascontiguousarray(x).reshape(count * rows, -1),
            targets.reshape(count * rows, -1),
            windows=Windows.of(self.spec),
            timeline=timeline,
            columns=self.columns,
        )
