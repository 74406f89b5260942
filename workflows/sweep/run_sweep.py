"""Searches a config's `sweep` section. `trainnet sweep` starts here."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from trainnet.backends.interface import Backend
from trainnet.common.csv_text import csv_text
from trainnet.common.errors import ConfigError, InputError, Source
from trainnet.common.extras import require_extra
from trainnet.common.listener import Listener
from trainnet.common.writing import write_atomically
from trainnet.netcfg.draft import Draft, parse_draft
from trainnet.netcfg.parsing.overrides import Override
from trainnet.training.job import runnable_job
from trainnet.workflows.sweep.folder import BEST_FILE, TABLE_FILE

if TYPE_CHECKING:  # these need Optuna, which is an extra
    from trainnet.workflows.sweep.ranking import Record
    from trainnet.workflows.sweep.search import Search, Winner


class SweepListener(Listener):
    """Hears how a sweep goes. This base class ignores everything."""

    def started(self, search: "Search", trials: int) -> None: ...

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
    out: Path | None = None,
    weights: Path | None = None,
    storage: str | None = None,
    is_first_rank: bool = True,
) -> SweepResult | None:
    """Run trials until `trials` have ended in all processes, and score the best one on test.

    Ranks other than the first only run trials, and return None.
    """
    job = runnable_job(parse_draft(config, overrides), listener.fetching)
    _require_sweep(job.config.draft, overrides)
    require_extra("sweep", "`sweep`")
    from trainnet.workflows.sweep.locks import locked
    from trainnet.workflows.sweep.search import Search
    from trainnet.workflows.sweep.space import Space
    from trainnet.workflows.sweep.stores import storage_failures

    if is_first_rank:
        for warning in job.config.warnings:
            listener.warned(warning)
    with storage_failures():
        search = Search(Space(job, weights), open_backend(), out, storage)
        listener.started(search, trials)
        search.run(trials, listener.trial_ended, listener.waiting)
        if not is_first_rank:
            return None
        with locked(search.folder):
            records = search.records()
            _write_table(search, records)
            return SweepResult(search, records, search.winner())


def _require_sweep(draft: Draft, overrides: Sequence[Override]) -> None:
    if not draft.sweep:
        raise ConfigError(
            "the config has no `sweep` section",
            help="add one, such as `sweep: {solver.learning_rate: [0.001, 0.01, 0.1]}`",
            key="sweep",
            file=draft.source.name,
        )
    swept = {dimension.key: dimension for dimension in draft.sweep}
    for override in overrides:
        if override.key in swept:
            raise InputError(
                f"`{override.option}` sets `{override.key}`, which the sweep searches",
                help="leave out the option, or remove the key from `sweep`",
                key=f"sweep.{override.key}",
                span=swept[override.key].node.place,
            )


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
