"""Ended trials, best first."""

from collections.abc import Iterable
from dataclasses import dataclass

from optuna.trial import FrozenTrial

from trainnet.workflows.sweep.space import Params
from trainnet.workflows.sweep.study import Outcome

_ORDER = ("complete", "pruned", "diverged", "invalid")


@dataclass(frozen=True)
class Record:
    number: int
    params: Params
    outcome: Outcome
    value: float | None  # the best validation score of any epoch
    epochs: int
    seconds: float
    note: str


def ranked(trials: Iterable[FrozenTrial], maximize: bool) -> list[Record]:
    """A trial that was cut short never ranks above a complete one. Ties go to the earlier."""

    def standing(record: Record) -> tuple[int, float, int]:
        value = record.value or 0.0
        return _ORDER.index(record.outcome), -value if maximize else value, record.number

    ended = (t for t in trials if t.state.is_finished() and "result" in t.user_attrs)
    return sorted(
        (Record(t.number, t.params, **t.user_attrs["result"]) for t in ended), key=standing
    )
