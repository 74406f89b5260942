"""Searches a config's `sweep` section. `trainnet sweep` starts here."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from trainnet.backends.cuda.queues import ask_for_queues
from trainnet.backends.interface import Backend
from trainnet.common.csv_text import csv_text
from trainnet.common.errors import ConfigError, Source
from trainnet.common.extras import require_extra
from trainnet.common.listener import Listener
from trainnet.common.writing import write_atomically
from trainnet.netcfg.draft import Draft, parse_draft
from trainnet.netcfg.parsing.overrides import Override
from trainnet.netcfg.parsing.sweep import warn_of_unlike_losses
from trainnet.training.findings import findings_of
from trainnet.training.job import runnable_job
from trainnet.training.many.side_by_side import SideBySide
from trainnet.training.ranks.launcher import Place
from trainnet.training.start_warnings import start_warnings
from trainnet.training.variants import require_not_swept
from trainnet.workflows.sweep.folder import BEST_FILE, TABLE_FILE

if TYPE_CHECKING:  # these need Optuna, which is an extra
    from trainnet.workflows.sweep.ranking import Record
    from trainnet.workflows.sweep.search import Search, Winner


class SweepListener(Listener):
    """Hears how a sweep goes. This base class ignores everything."""

    def started(self, search: "Search", trials: int, at_once: int) -> None: ...

    def trial_ended(self, number: int) -> None: ...

    def waiting(self) -> None:
        """Only other processes' trials are left. This call repeats until they end."""


@dataclass(frozen=True)
class SweepResult:
    """A finished sweep. `records` has its trials, best first."""

    search: "Search"
    records: "list[Record]"
    winner: "Winner"

    def to_json(self) -> dict[str, Any]:
        folder = self.search.folder
        best = self.winner.record
        return {
            "trials": len(self.records),
            "states": Counter(record.outcome for record in self.records),
            "folder": str(folder),
            "table": str(folder / TABLE_FILE),
            "best": {
                **asdict(self.winner.result),
                "trial": best.number,
                "value": best.value,
                "params": self.search.space.plain(best.params),
                "config": str(folder / BEST_FILE),
            },
        }


def run_sweep(
    config: Source,
    overrides: Sequence[Override],
    open_backend: Callable[[], Backend],
    listener: SweepListener,
    *,
    trials: int,
    place: Place,
    at_once: int | None = None,
    out: Path | None = None,
    storage: str | None = None,
) -> SweepResult | None:
    """Run trials until `trials` have ended in all processes, and score the best one on test.

    Up to `at_once` train side by side. Ranks other than the first only run trials, and return None.
    """
    job = runnable_job(parse_draft(config, overrides), listener.fetching)
    _require_sweep(job.config.draft, overrides)
    require_extra("sweep", "`sweep`")
    from trainnet.workflows.sweep.earlier_reading import as_begun
    from trainnet.workflows.sweep.locks import locked
    from trainnet.workflows.sweep.search import Search, default_at_once
    from trainnet.workflows.sweep.space import Space
    from trainnet.workflows.sweep.stores import is_in_memory, storage_failures

    job = as_begun(job, out)
    if job.config.train.members > 1:  # as `train` would not compare them, the draft did not warn
        warn_of_unlike_losses(job.config.draft.sweep, job.config.draft.diagnostics)
    told = listener if place.rank == 0 else Listener()
    for warning in (*job.config.warnings, *start_warnings(job)):
        told.warned(warning)
    most = 1 if is_in_memory(storage) else at_once or default_at_once(trials, place.size)
    ask_for_queues(most)
    with storage_failures():
        search = Search(Space(job, told), open_backend(), out, storage)
        if not at_once and search.backend.is_filled_by(job.plan.ops):
            most = 1  # more would save little time, and make the search worse
        left = trials - len(search.records())
        side_by_side = SideBySide(search.backend, job.plan, min(most, left))
        listener.started(search, trials, len(side_by_side.slots))
        search.run(trials, side_by_side, listener.trial_ended, listener.waiting)
        if place.rank > 0:
            return None
        with locked(search.folder):
            records = search.records()
            _write_table(search, records)
            winner = search.winner()
    for finding in findings_of(search.space.job(winner.record.params).config, winner.result):
        listener.warned(finding)
    return SweepResult(search, records, winner)


def _require_sweep(draft: Draft, overrides: Sequence[Override]) -> None:
    if not draft.sweep:
        raise ConfigError(
            "the config has no `sweep` section",
            help="add one, such as `sweep: {solver.learning_rate: [0.001, 0.01, 0.1]}`",
            key="sweep",
            file=draft.source.name,
        )
    require_not_swept(draft, overrides)


def _write_table(search: "Search", records: "Sequence[Record]") -> None:
    keys = [dimension.key for dimension in search.space.dimensions]
    score = f"validation_{search.monitor}"
    titles = ["rank", "trial", "state", score, *keys, "epochs", "seconds", "note"]
    rows = [
        [
            rank,
            record.number,
            record.outcome,
            record.value,
            *(record.params[key] for key in keys),
            record.epochs,
            round(record.seconds, 3),
            record.note,
        ]
        for rank, record in enumerate(records, 1)
    ]
    write_atomically(search.folder / TABLE_FILE, csv_text(titles, rows).encode())
