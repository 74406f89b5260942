"""`trainnet compare` ranks runs."""

import json
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from trainnet.cli import options, output
from trainnet.cli.options import PATH, Options

if TYPE_CHECKING:
    from trainnet.workflows.compare import Comparison, Ranking

_WIDEST_KEYS = 30  # characters; more get a table of their own


@click.command(epilog="Example: trainnet compare runs/*")
@click.argument("runs", metavar="RUN...", nargs=-1, required=True, type=PATH)
@click.option("--by", metavar="SCORE", help="Default: their monitor, or else accuracy or rmse.")
@click.option("--data", type=PATH, metavar="FILE", help="Score every run on this file.")
@options.computing
@options.reporting
def compare(runs: tuple[Path, ...], by: str | None, data: Path | None, **shared: Any) -> None:
    """Rank runs, with their times and the keys that differ.

    A RUN is a folder that `train`, `evaluate` or `sweep` made, or a model file.
    """
    from trainnet.cli.progress import Progress
    from trainnet.workflows.compare import compare

    given = Options(**shared)
    with Progress() as progress:
        result = compare(runs, by, data, lambda: progress.watch(given.open_backend()), progress)
    if given.as_json:
        output.say_result(result.to_json())
        return
    for number, ranking in enumerate(result.rankings):
        if number:
            output.say()
        _show(result, ranking)


def _show(comparison: "Comparison", ranking: "Ranking") -> None:
    from trainnet.workflows.report.summaries import SCORE_NAMES, figure, score_text
    from trainnet.workflows.run_summary import SPLITS

    score = ranking.score or ""
    splits = [split for split in SPLITS if any(split in run.scores for run in ranking.runs)]
    settings = [_settings(comparison.differences[run.run]) for run in ranking.runs]
    longest = max(map(len, settings))
    has_keys = 0 < longest <= _WIDEST_KEYS
    titles = ["rank", "run", *(["keys"] if has_keys else []), *splits, "epochs", "seconds"]
    rows = []
    for rank, run in enumerate(ranking.runs, 1):
        keys = [settings[rank - 1]] if has_keys else []
        scores = (score_text(score, run.scores.get(split, {}).get(score)) for split in splits)
        epochs = "-" if run.epochs is None else f"{run.epochs:,}"
        seconds = "-" if run.train_seconds is None else figure(float(f"{run.train_seconds:.3g}"))
        rows.append([str(rank), run.run, *keys, *scores, epochs, seconds])
    if ranking.split:
        output.fact("score", f"{SCORE_NAMES[score]}; ranked by {ranking.split}")
    output.table(titles, rows, numbers=len(splits) + 2)
    if longest > _WIDEST_KEYS:
        output.say()
        by_rank = [(str(rank), text) for rank, text in enumerate(settings, 1)]
        output.table(("rank", "keys"), by_rank, numbers=0)


def _settings(values: dict[str, Any]) -> str:
    """Write the keys that a run has as `--set` takes them."""
    return " ".join(f"{key}={_text(value)}" for key, value in values.items() if value is not None)


def _text(value: object) -> str:
    if isinstance(value, list):
        return f"[{','.join(map(_text, value))}]"
    if isinstance(value, float):
        return f"{value:.6g}"
    return value if isinstance(value, str) else json.dumps(value, separators=(",", ":"))
