"""The commands that train."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import asdict, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from trainnet.cli import options, output, summaries
from trainnet.cli.options import PATH, Options
from trainnet.netcfg.errors import InputError, counted
from trainnet.training.shipped import shipped_config

if TYPE_CHECKING:
    from trainnet.backends.interface import Backend
    from trainnet.cli.progress import Progress
    from trainnet.training.job import Job
    from trainnet.training.loop import Result
    from trainnet.training.ranks.roles import Leader

_RECIPES = click.Choice(["linear", "mlp", "conv", "lenet", "fast", "best"], case_sensitive=False)


def _on_ranks(given: Options, work: Callable[["Leader | None"], None]) -> None:
    """Under a launcher, the first rank does `work`, and the others help with its steps."""
    from trainnet.training.ranks import launcher

    place = launcher.place()
    if place.size == 1:
        work(None)
        return
    from trainnet.training.ranks import roles
    from trainnet.training.ranks.team import Team

    team = Team(place)
    if team.rank:
        roles.follow(team, given.open_backend)
    else:
        with roles.leading(team) as leader:
            work(leader)


def _train(config: Path, given: Options) -> None:
    _on_ranks(given, lambda leader: _start(config, given, leader))


def _start(config: Path, given: Options, leader: "Leader | None") -> None:
    from trainnet.training import run_folder
    from trainnet.training.job import runnable_job
    from trainnet.training.loop import Trainer

    job = runnable_job(config, given.overrides(), summaries.fetching)
    job.require_data()
    if given.out:
        run_folder.require_free(given.out)
    output.report(job.config.warnings)
    with _training(job, given) as (backend, progress):
        trainer = Trainer(job, backend, progress, given.weights, leader=leader)
        result = trainer.run(given.out, given.tensorboard)
    _sum_up(job, result, given)


@contextmanager
def _training(job: "Job", given: Options) -> Iterator[tuple["Backend", "Progress"]]:
    """Whatever cuts the run short says how to go on."""
    from trainnet.cli.progress import Progress
    from trainnet.training.logbook import require_tensorboard
    from trainnet.training.storage import WriteError

    if given.tensorboard:
        require_tensorboard()
    backend = given.open_backend()
    summaries.network(job, err=True)
    output.fact("device", f"{backend.name}: {backend.describe()}", err=True)
    with Progress() as progress:
        backend.on_compile = progress.compiling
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
    from trainnet.netcfg.sources import FileSpec

    spec, run = job.require_data().spec, output.quoted(run)
    if isinstance(spec, FileSpec) and spec.source in ("series", "table", "images"):
        path = Path(spec.path)
        path = path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path
        return f"trainnet predict {run} {output.quoted(path)}"
    return f"trainnet test {run}" + " --data FILE" * (not has_test)


@click.command(epilog="Example: trainnet train net.yaml --epochs 5 --set solver.schedule=cosine")
@click.argument("config", type=PATH)
@options.training()
def train(config: Path, **given: Any) -> None:
    """Train the network that a config describes."""
    _train(config, Options(**given))


@click.command(epilog="Example: trainnet resume runs/my-run --epochs 20")
@click.argument("run", type=PATH)
@click.option("--epochs", metavar="N", help="The new total; the schedule stretches to it.")
@click.option("--data", type=PATH, metavar="PATH", help="Where the data has moved to.")
@click.option("-l", "--learning-rate", metavar="RATE", help="A new rate for the schedule to scale.")
@click.option(
    "--set",
    "settings",
    multiple=True,
    metavar="KEY=VALUE",
    help="Change a limit, such as train.patience=20. Repeatable.",
)
@options.logging
@options.computing
@options.reporting
def resume(run: Path, data: Path | None, **given: Any) -> None:
    """Continue a run from its checkpoint."""
    chosen = Options(**given)
    _on_ranks(chosen, lambda leader: _resume(run, data, chosen, leader))


def _resume(run: Path, data: Path | None, chosen: Options, leader: "Leader | None") -> None:
    from trainnet.cli.progress import Progress
    from trainnet.training import run_folder
    from trainnet.training.loop import Trainer
    from trainnet.training.resuming import reopen

    folder = run_folder.folder_of(run)
    if run_folder.event_files(folder):
        chosen = replace(chosen, tensorboard=True)
    with run_folder.held(folder):
        job, checkpoint = reopen(folder, chosen.overrides(), data, Progress())
        with _training(job, chosen) as (backend, progress):
            trainer = Trainer(job, backend, progress, checkpoint=checkpoint, leader=leader)
            result = trainer.run_in(folder, chosen.tensorboard)
    _sum_up(job, result, chosen)


@click.command(epilog="Example: trainnet mnist conv --batch-size 10")
@click.argument("recipe", type=_RECIPES)
@options.training()
def mnist(recipe: str, **given: Any) -> None:
    """Train a shipped network on MNIST's digits."""
    _train(shipped_config(recipe), Options(**given))


@click.command(epilog="Example: trainnet fashion lenet")
@click.argument("recipe", type=_RECIPES)
@options.training()
def fashion(recipe: str, **given: Any) -> None:
    """Train a shipped network on Fashion-MNIST's clothes, which are fetched on first use."""
    chosen = Options(**given)
    settings = ("data.source=fashion", f"name=fashion-{recipe}", *chosen.settings)
    config = shipped_config("fashion-best" if recipe == "best" else recipe)
    _train(config, replace(chosen, settings=settings))


@click.command("load-dataset", epilog="Example: trainnet load-dataset fashion --from Downloads")
@click.argument("name", type=click.Choice(["mnist", "fashion"], case_sensitive=False))
@click.option("--from", "source", type=PATH, metavar="DIR", help="A folder with the IDX files.")
@options.reporting
def load_dataset(name: str, source: Path | None, as_json: bool) -> None:
    """Check a built-in data set, and fetch it into the cache if it is not there."""
    from trainnet.backends.cache import home
    from trainnet.data.builtin import fetch

    on_fetch = summaries.fetching if name == "fashion" else lambda place: None
    folder = fetch(name, home(), on_fetch, source)
    if as_json:
        output.say_json({"ok": True, "dataset": name, "folder": str(folder)})
    else:
        output.fact("ready", f"{name}, checked, in {folder}")


@click.command("train", epilog="Example: trainnet rnn train --file net.yaml")
@click.option("--file", type=PATH, metavar="CONFIG", help="Default: the Mackey-Glass config.")
@options.training(juice_spellings=True)
def rnn_train(file: Path | None, **given: Any) -> None:
    """Train a recurrent config."""
    if file and file.suffix.lower() not in (".yaml", ".yml") and _is_an_output(file):
        raise InputError(
            f"`--file` names the config to read, and {file} is not one",
            help=f"to say where the result goes, as Juice's `--file` did, write "
            f"`--out {output.quoted(file.with_suffix(''))}`",
            file=file,
        )
    _train(file or shipped_config("mackey-glass"), Options(**given))


def _is_an_output(file: Path) -> bool:
    return not file.exists() or file.suffix.lower() in (".juice", ".capnp")


COMMANDS = [mnist, fashion, load_dataset, train, resume]
