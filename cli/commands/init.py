"""`trainnet init` writes a first config."""

from dataclasses import replace
from pathlib import Path

import click

from trainnet.cli import options, output
from trainnet.cli.diagnostics import show_diagnostics
from trainnet.cli.options import PATH
from trainnet.netcfg.shipped import shipped_names
from trainnet.workflows.init.request import DEFAULT_QUANTILES, Request


@click.command(epilog="Example: trainnet init sales.csv --target units --horizon 14")
@click.argument("data", type=PATH, required=False)
@click.option("--target", multiple=True, metavar="COLUMN", help="What to predict. Repeatable.")
@click.option("--horizon", metavar="N", help="Steps to forecast.")
@click.option("--every", metavar="PERIOD", help="Resample a series, such as to 1d.")
@click.option(
    "--quantiles",
    is_flag=False,
    flag_value=DEFAULT_QUANTILES,
    metavar="[LIST]",
    help=f"Predict a range too. Default: {DEFAULT_QUANTILES}.",
)
@options.setting("Settle a key of `data`. Repeatable.", "data.KEY=VALUE")
@click.option(
    "--from",
    "shipped",
    type=click.Choice(shipped_names(), case_sensitive=False),
    metavar="NAME",
    help=f"Copy a shipped config: {', '.join(shipped_names())}. "
    "With pictures, a ResNet is the backbone to start from.",
)
@click.option("--from-scratch", is_flag=True, help="Use no pretrained weights for photos.")
@click.option(
    "-o",
    "--output",
    "path",
    type=PATH,
    metavar="FILE",
    default="net.yaml",
    help="Default: net.yaml.",
)
@options.reporting
def init(
    data: Path | None,
    target: tuple[str, ...],
    horizon: str | None,
    every: str | None,
    quantiles: str | None,
    settings: tuple[str, ...],
    shipped: str | None,
    from_scratch: bool,
    path: Path,
    as_json: bool,
) -> None:
    """Write a commented config that trains as it is.

    DATA is a table, a folder of pictures or sounds, or a file of sequences or arrays.
    """
    from trainnet.workflows.init.write_config import write_config

    if quantiles and not data and Path(quantiles).exists():  # `init --quantiles sales.csv`
        data = Path(quantiles)
        quantiles = DEFAULT_QUANTILES
    request = Request(
        target=target,
        horizon=horizon,
        every=every,
        quantiles=quantiles,
        settings=settings,
        from_scratch=from_scratch,
    )
    config = write_config(path, data, request, shipped)
    show_diagnostics(replace(warning, file=None) for warning in config.warnings)
    if as_json:
        output.say_result(config.to_json())
        return
    for label, choice in config.choices:
        output.fact(label, choice)
    output.fact("wrote", str(path))
    first = "" if config.has_data else "write your `data` in place of `input`, then: "
    output.fact("next", f"{first}trainnet train {output.quoted(path)}")
