"""Options that several commands share."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import click

from trainnet.common.limits import MAX_THREADS

if TYPE_CHECKING:
    from trainnet.backends.interface import Backend
    from trainnet.netcfg.parsing.overrides import Override

F = TypeVar("F", bound=Callable[..., Any])
PATH = click.Path(path_type=Path)
RECIPE = click.Choice(["linear", "mlp", "conv", "lenet", "fast", "best"], case_sensitive=False)


def _all(*decorators: Callable[[F], F]) -> Callable[[F], F]:
    """Join decorators into one. `--help` lists their options in this order."""

    def decorate(function: F) -> F:
        for decorator in reversed(decorators):
            function = decorator(function)
        return function

    return decorate


def reporting(function: F) -> F:
    return _all(
        click.option("--json", "as_json", is_flag=True, help="Print one JSON object on stdout."),
        debugging,
    )(function)


def debugging(function: F) -> F:
    about = "Show a traceback on errors."
    return click.option("--debug", is_flag=True, expose_value=False, help=about)(function)


def computing(function: F) -> F:
    return _all(
        click.option(
            "--backend",
            type=click.Choice(["native", "cuda"], case_sensitive=False),
            default="native",
            envvar="TRAINNET_BACKEND",
            show_default=True,
            show_envvar=True,
            help="The CPU, or an NVIDIA GPU.",
        ),
        click.option("--device", type=click.IntRange(0), metavar="N", help="Which GPU, from 0."),
        click.option(
            "--threads",
            type=click.IntRange(1, MAX_THREADS),
            metavar="N",
            help="The most CPU threads. Default: one for each core.",
        ),
        click.option(
            "--precision",
            type=click.Choice(["auto", "float32", "bfloat16"], case_sensitive=False),
            help="How exact a GPU's products are in training. `bfloat16` is the fastest.",
        ),
    )(function)


def setting(
    about: str = "Change a config key, such as layers.pool.stride=2. Repeatable.",
    metavar: str = "KEY=VALUE",
) -> Callable[[F], F]:
    return click.option("--set", "settings", multiple=True, metavar=metavar, help=about)


def reading(function: F) -> F:
    about = "Say how to read the file, such as data.decimal=, or data.missing=fill."
    return setting(about)(function)


def scoring(function: F) -> F:
    about = "Score every sample of this file, not the test split."
    return _all(
        click.option("--data", type=PATH, metavar="FILE", help=about),
        click.option(
            "-b",
            "--batch-size",
            "batch",
            type=click.IntRange(1),
            metavar="N",
            help="Samples at a time. Default: as in training.",
        ),
        reading,
        computing,
        reporting,
    )(function)


def tuning(juice_spellings: bool = False) -> Callable[[F], F]:
    batch = ["--batchSize"] if juice_spellings else []
    rate = ["--learningRate"] if juice_spellings else []
    return _all(
        click.option("-b", "--batch-size", *batch, metavar="N", help="Samples in a batch."),
        click.option("-l", "--learning-rate", *rate, metavar="RATE", help="The solver's rate."),
        click.option("-m", "--momentum", metavar="M", help="Momentum, or Adam's first beta."),
        click.option("--epochs", metavar="N", help="Passes over the data."),
        click.option("--seed", metavar="N", help="Decides first weights, order and dropout."),
        setting(),
    )


def members(function: F) -> F:
    about = "Train N networks, and predict their mean."
    return click.option("--members", metavar="N", help=about)(function)


def weights(function: F) -> F:
    about = "Start from a run, a safetensors file or hf://OWNER/NAME."
    return click.option("--weights", type=PATH, metavar="FILE", help=about)(function)


def tensorboard(function: F) -> F:
    about = "Also write TensorBoard's events, in the run folder."
    return click.option("--tensorboard", is_flag=True, help=about)(function)


def training(juice_spellings: bool = False) -> Callable[[F], F]:
    return _all(
        tuning(juice_spellings),
        members,
        tensorboard,
        weights,
        click.option("--out", type=PATH, metavar="DIR", help="Default: a new folder under runs/."),
        computing,
        reporting,
    )


@dataclass(frozen=True, kw_only=True)
class Options:
    """The values of the shared options. One that a command lacks keeps its default."""

    as_json: bool = False
    backend: str = "native"
    device: int | None = None
    threads: int | None = None
    precision: str | None = None
    batch_size: str | None = None
    learning_rate: str | None = None
    momentum: str | None = None
    epochs: str | None = None
    seed: str | None = None
    members: str | None = None
    settings: tuple[str, ...] = ()
    weights: Path | None = None
    out: Path | None = None
    tensorboard: bool = False

    def overrides(self) -> "list[Override]":
        from trainnet.netcfg.parsing.overrides import Override, of_options

        overrides = [*map(Override.of_setting, self.settings), *of_options(vars(self))]
        if self.weights:
            overrides.append(Override.of_weights(self.weights))
        return overrides

    def open_backend(self) -> "Backend":
        from trainnet.training.ranks import launcher
        from trainnet.training.ranks.devices import open_for_rank

        return open_for_rank(self.backend, self.device, self.threads, launcher.place())
