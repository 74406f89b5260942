"""What a model remembers of its table, so that it can read another one the same way."""

from dataclasses import dataclass, field
from typing import Any, Literal


@dataclass(frozen=True)
class Input:
    """An input is one number of a row, as the network sees it."""

    column: str  # or the calendar's cycle
    kind: Literal["number", "word", "calendar"] = "number"
    part: str = ""  # the word that it is 1 for; or `sin` or `cos`
    is_later: bool = False  # taken from `lead + horizon - 1` rows on

    def __str__(self) -> str:
        name = f"{self.column}={self.part}" if self.part else self.column
        return f"{name} (later)" if self.is_later else name


@dataclass(frozen=True, kw_only=True)
class Columns:
    inputs: tuple[Input, ...]
    targets: tuple[str, ...]
    has_header: bool = True
    per_step: bool = False  # a long table's targets change within a sequence
    date_order: Literal["dmy", "mdy", "ymd"] | None = None
    rhythm: tuple[int, int] = (0, 0)  # a usual step, in months or else microseconds
    weekdays: tuple[int, ...] = ()  # that its times keep to, from Monday's 0
    decimal: Literal[".", ","] | None = None
    own_scale: tuple[int, ...] = ()  # the inputs that each series scales for itself
    # For each series: the centers, then the spreads, of those inputs and of the targets.
    series: dict[str, list[list[float]]] = field(default_factory=dict)

    @classmethod
    def of_json(cls, fields: dict[str, Any]) -> "Columns":
        fields = fields | {"inputs": [Input(**item) for item in fields["inputs"]]}
        fields = {k: tuple(item) if isinstance(item, list) else item for k, item in fields.items()}
        return cls(**fields)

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
    def sees_ahead(self) -> bool:
        return any(item.is_later for item in self.inputs)
