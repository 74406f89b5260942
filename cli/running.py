"""A training as the commands run it: on ranks, with progress, and with a summary at its end."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import asdict, replace
from pathlib import Path
from typing import TYPE_CHECKING

from trainnet.cli import output, summaries
from trainnet.cli.options import Options
from trainnet.common.extras import require_extra
from trainnet.common.wording import counted

if TYPE_CHECKING:
    from trainnet.backends.interface import Backend
    from trainnet.cli.progress import Progress
    from trainnet.training.job import Job
    from trainnet.training.loop import Result
    from trainnet.training.ranks.roles import Leader


def _on_ranks(given: Options, work: Callable[["Leader | None"], None]) -> None:
    """Under a launcher, the first rank does `work`, and the others help with its steps."""
    from trainnet.training.ranks import launcher

    place = launcher.place()
    if place.size == 1:
        work(None)
        return
    from trainnet.training.ranks import roles
    from trainnet.training.ranks.communicator import Communicator

    team = Communicator(place)
    if team.rank:
        roles.follow(team, given.open_backend)
    else:
        with roles.leading(team) as leader:
            work(leader)


def train(config: Path, given: Options) -> None:
    _on_ranks(given, lambda leader: _start(config, given, leader))


def _start(config: Path, given: Options, leader: "Leader | None") -> None:
    from trainnet.training import run_folder
    from trainnet.training.loop import Trainer

    job = given.job(config)
    job.require_data()
    if given.out:
        run_folder.require_free(given.out)
    output.report(job.config.warnings)
    with _training(job, given) as (backend, progress):
        trainer = Trainer(job, backend, progress, given.weights, leader=leader)
        result = trainer.run(given.out, given.tensorboard)
    _sum_up(job, result, given)


def resume(run: Path, data: Path | None, given: Options) -> None:
    _on_ranks(given, lambda leader: _resume(run, data, given, leader))


def _resume(run: Path, data: Path | None, given: Options, leader: "Leader | None") -> None:
    from trainnet.backends.shortage import batch_advice
    from trainnet.cli.progress import Progress
    from trainnet.training import run_folder
    from trainnet.training.loop import Trainer
    from trainnet.training.resume import reopen

    folder = run_folder.folder_of(run)
    if run_folder.event_files(folder):
        given = replace(given, tensorboard=True)
    with run_folder.held(folder):
        job, checkpoint = reopen(folder, given.overrides(), data, Progress())
        with _training(job, given) as (backend, progress):
            with batch_advice(None):
                trainer = Trainer(job, backend, progress, checkpoint=checkpoint, leader=leader)
            result = trainer.run_in(folder, given.tensorboard)
    _sum_up(job, result, given)


@contextmanager
def _training(job: "Job", given: Options) -> Iterator[tuple["Backend", "Progress"]]:
    """Whatever cuts the run short says how to go on."""
    from trainnet.cli.progress import Progress
    from trainnet.common.writing import WriteError

    if given.tensorboard:
        require_extra("tensorboard", "`--tensorboard`")
    backend = given.open_backend()
    summaries.network(job, err=True)
    summaries.device(backend)
    with Progress(backend) as progress:
        try:
            yield backend, progress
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


def _resume_command(folder: Path, given: Options) -> str:
    """With the options that the bits depend on."""
    is_default = given.backend == os.environ.get("TRAINNET_BACKEND", "native") == "native"
    kept = {
        "backend": None if is_default else given.backend,
        "device": given.device,
        "threads": given.threads,
    }
    name = f"./{folder}" if str(folder).startswith("-") else folder
    flags = [f" --{option} {value}" for option, value in kept.items() if value]
    return f"trainnet resume {output.quoted(name)}{''.join(flags)}"


def _sum_up(job: "Job", result: "Result", given: Options) -> None:
    if given.as_json:
        output.say_json({"ok": True, **asdict(result)})
        return
    output.say(err=True)
    picked = f"; kept epoch {result.best_epoch}" if result.validation else ""
    length = f"{counted(result.epochs, 'epoch')}, {counted(result.steps, 'step')}"
    output.fact("trained", f"{length} in {result.train_seconds:.3g} s{picked}")
    for label, scores in (("validation", result.validation), ("test", result.test)):
        if scores:
            summaries.scores(label, scores)
    output.fact("run", result.run)
    output.fact("next", _next_command(job, result.run, has_test=result.test is not None))


def _next_command(job: "Job", run: str, has_test: bool) -> str:
    from trainnet.netcfg.sections.data import FileSpec

    spec, run = job.require_data().spec, output.quoted(run)
    if isinstance(spec, FileSpec) and spec.source in ("series", "table", "images"):
        path = Path(spec.path)
        path = path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path
        return f"trainnet predict {run} {output.quoted(path)}"
    return f"trainnet test {run}" + " --data FILE" * (not has_test)
