"""What a model remembers of its table, so that it can read another one the same way."""

from dataclasses import asdict, dataclass, replace
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray


@dataclass(frozen=True)
class Input:
    """An input is one number of a row, as the network sees it."""

    column: str  # or the calendar's cycle
    kind: Literal["number", "word", "calendar", "holiday"] = "number"
    part: str = ""  # the word that it is 1 for; `sin` or `cos`; or the holidays' region
    is_later: bool = False  # taken from `lead + horizon - 1` rows on

    def __str__(self) -> str:
        name = f"{self.column}={self.part}" if self.part else self.column
        return f"{name} (later)" if self.is_later else name


@dataclass(frozen=True)
class SeriesScales:
    """The centers and spreads that each of many series was scaled by in training."""

    names: tuple[str, ...]
    values: NDArray[np.float64]  # [series, center then spread, own inputs + targets]

    def __eq__(self, other: object) -> bool:
        return (
            isinstance(other, SeriesScales)
            and self.names == other.names
            and np.array_equal(self.values, other.values)
        )


@dataclass(frozen=True)
class TrainedRows:
    """The first and the last row that each series trained on. A lone series has no name."""

    names: tuple[str, ...]
    firsts: tuple[int, ...]
    lasts: tuple[int, ...]
    are_times: bool  # else they are row numbers within the series


@dataclass(frozen=True, kw_only=True)
class Columns:
    inputs: tuple[Input, ...]
    targets: tuple[str, ...]
    has_header: bool = True
    per_step: bool = False  # a long table's targets change within a sequence
    time_forms: tuple[str, ...] = ()  # how its times were spelled, such as `dmy` or `hhmm`
    rhythm: tuple[int, int] = (0, 0)  # a usual step, in months or else microseconds
    weekdays: tuple[int, ...] = ()  # that its times keep to, from Monday's 0
    decimal: Literal[".", ","] | None = None
    separator: str | None = None
    units: tuple[tuple[str, str], ...] = ()  # a column's folded name, and the `kg` of its `12 kg`
    dtype: str = "float64"  # of the inputs before they are scaled
    # A run of release 0.1.0 has 1. Its labels were numbers, and no zeros followed a last sale.
    rules: int = 1
    own_scale: tuple[int, ...] = ()  # the inputs that each series scales for itself
    series: SeriesScales | None = None
    static: tuple[str, ...] = ()
    sized: tuple[str, ...] = ()  # the columns that each window divides by its own mean
    trained: TrainedRows | None = None

    def to_json(self) -> dict[str, Any]:
        """Return the fields for a model file's header, which has the series' names alone."""
        names = self.series.names if self.series else ()
        trained = self.trained and vars(self.trained)
        fields = asdict(replace(self, series=None, trained=None))
        order = next((form for form in self.time_forms if form in ("dmy", "mdy", "ymd")), None)
        return fields | {"series": names, "trained": trained, "date_order": order}

    @classmethod
    def of_json(cls, fields: dict[str, Any], scales: NDArray[np.float64] | None) -> "Columns":
        series = None if scales is None else SeriesScales(tuple(fields["series"]), scales)
        fields = fields | {"inputs": [Input(**item) for item in fields["inputs"]], "series": series}
        fields["units"] = list(map(tuple, fields.get("units", ())))
        if order := fields.pop("date_order", None):  # release 0.1.0 kept no other form
            fields.setdefault("time_forms", [order])
        if trained := fields.get("trained"):
            fields["trained"] = TrainedRows(**with_tuples(trained))
        return cls(**with_tuples(fields))

    @property
    def target_inputs(self) -> dict[int, int]:
        """Map the position of each numeric input that is also a target to that target's
        position."""
        return {
            place: self.targets.index(item.column)
            for place, item in enumerate(self.inputs)
            if item.kind == "number" and item.column in self.targets
        }

    @property
    def target_places(self) -> list[int] | None:
        """Return each target's position among the inputs, or None if some target is no input."""
        places = {target: place for place, target in self.target_inputs.items()}
        targets = range(len(self.targets))
        return [places[at] for at in targets] if len(places) == len(targets) else None

    @property
    def sees_ahead(self) -> bool:
        return any(item.is_later for item in self.inputs)


def with_tuples(fields: dict[str, Any]) -> dict[str, Any]:
    """Return fields that were read from JSON, with tuples in place of their lists."""
    return {key: tuple(item) if isinstance(item, list) else item for key, item in fields.items()}
