"""Shows a training as it runs, says how to go on if it is cut short, and sums it up."""

import os
from collections.abc import Callable
from contextlib import suppress
from dataclasses import asdict, replace
from pathlib import Path
from typing import TYPE_CHECKING

from trainnet.cli import output, summaries
from trainnet.cli.options import Options
from trainnet.cli.progress import TrainingProgress
from trainnet.common.wording import counted
from trainnet.common.writing import WriteError
from trainnet.models.model_file import wants_refit
from trainnet.netcfg.parsing.document import read_source
from trainnet.netcfg.sections.data import FileSpec
from trainnet.training.ensembles.trainer import EnsembleResult
from trainnet.training.job import Job
from trainnet.training.ranks.run_on_ranks import run_on_ranks
from trainnet.training.result import Result
from trainnet.training.train import RunSetup, train

if TYPE_CHECKING:
    from trainnet.training.ranks.roles import Leader


def show_new_run(config: Path, given: Options) -> None:
    def start(setup: RunSetup) -> Result:
        source = read_source(config)
        return train(source, given.overrides(), setup, out=given.out)

    show_run(start, given)


def show_run(start: Callable[[RunSetup], Result], given: Options) -> None:
    """Call `start` on the first rank, with a setup that shows the progress."""

    def lead(leader: "Leader | None") -> None:
        progress = TrainingProgress()
        try:
            with progress:
                result = start(RunSetup(given.open_backend, progress, given.tensorboard, leader))
        except KeyboardInterrupt as stop:
            if not progress.folder:
                raise
            when = str(stop) or "without saving"
            command = _resume_command(progress.folder, given)
            raise KeyboardInterrupt(f"{when}. To go on: {command}") from stop
        except WriteError as error:
            if progress.folder:
                then = f", then go on with `{_resume_command(progress.folder, given)}`"
                error.diagnostics = [replace(d, help=f"{d.help}{then}") for d in error.diagnostics]
            raise
        if given.as_json:
            output.say_result(asdict(result))
        else:
            with suppress(BrokenPipeError):  # the run is saved, whether or not anyone reads on
                _sum_up(progress.job, result)

    run_on_ranks(lead, given.open_backend)


def _resume_command(folder: Path, given: Options) -> str:
    """Return the command that resumes a run, with the options that its bits depend on."""
    is_default = given.backend == os.environ.get("TRAINNET_BACKEND", "native") == "native"
    kept = {
        "backend": None if is_default else given.backend,
        "device": given.device,
        "threads": given.threads,
    }
    name = f"./{folder}" if str(folder).startswith("-") else folder
    flags = [f" --{option} {value}" for option, value in kept.items() if value]
    return f"trainnet resume {output.quoted(name)}{''.join(flags)}"


def _sum_up(job: Job, result: Result) -> None:
    output.say(err=True)
    kept = f"; kept epoch {result.best_epoch}" if result.validation else ""
    length = f"{counted(result.epochs, 'epoch')}, {counted(result.steps, 'step')}"
    if isinstance(result, EnsembleResult):
        count = counted(len(result.members), "member")
        output.fact("trained", f"{count} of up to {length} in {result.train_seconds:.3g} s")
        summaries.members(result, job.config.train.monitor)
    else:
        output.fact("trained", f"{length} in {result.train_seconds:.3g} s{kept}")
    summaries.held_out_scores(result)
    if wants_refit(job.config):
        output.fact("refit", "`predict` and `export` use the model that trained on every row")
    output.fact("run", result.run)
    output.fact("next", _next_command(job, result))


def _next_command(job: Job, result: Result) -> str:
    spec = job.require_data().spec
    run = output.quoted(result.run)
    if isinstance(spec, FileSpec) and spec.source in ("series", "table", "images"):
        path = Path(spec.path)
        if path.is_relative_to(Path.cwd()):
            path = path.relative_to(Path.cwd())
        return f"trainnet predict {run} {output.quoted(path)}"
    if result.test is None:
        return f"trainnet test {run} --data FILE"
    return f"trainnet test {run}"
