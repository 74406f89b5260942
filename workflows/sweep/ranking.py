"""Ranks a sweep's ended trials."""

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
    """Return the ended trials, best first."""
    records = [
        Record(trial.number, trial.params, **trial.user_attrs["result"])
        for trial in trials
        if trial.state.is_finished() and "result" in trial.user_attrs
    ]
    return best_first(records, maximize)


def best_first(records: Iterable[Record], maximize: bool) -> list[Record]:
    """Sort records by their values. Complete ones lead, and ties go to the earlier."""

    def sort_key(record: Record) -> tuple[int, float, int]:
        value = record.value or 0.0
        return _ORDER.index(record.outcome), -value if maximize else value, record.number

    return sorted(records, key=sort_key)
