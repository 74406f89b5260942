"""`init`, which writes a first config."""

import json
import re
from dataclasses import replace
from pathlib import Path

import click

from trainnet.cli import options, output
from trainnet.cli.options import PATH
from trainnet.common.errors import InputError
from trainnet.netcfg.shipped import shipped_config, shipped_names

_QUANTILES = "0.1,0.5,0.9"


def _quantile_loss(listed: str) -> str:
    """`10,50,90` are percentages."""
    try:
        shares = [float(word) for word in re.split(r"[\s,;%]+", listed.strip("[] %"))]
    except ValueError as error:
        message = f"`--quantiles` takes a list such as {_QUANTILES}, got `{listed}`"
        raise InputError(message) from error
    shares = [share / 100 for share in shares] if min(shares) >= 1 else shares
    return f"{{type: quantile, quantiles: {sorted({*shares, 0.5})}}}"


@click.command(epilog="Example: trainnet init sales.csv --target units --horizon 14")
@click.argument("data", type=PATH, required=False)
@click.option("--target", multiple=True, metavar="COLUMN", help="What to predict. Repeatable.")
@click.option("--horizon", metavar="N", help="Steps to forecast.")
@click.option("--every", metavar="PERIOD", help="Resample a series, such as to 1d.")
@click.option(
    "--quantiles",
    is_flag=False,
    flag_value=_QUANTILES,
    metavar="[LIST]",
    help=f"Predict a range too. Default: {_QUANTILES}.",
)
@options.setting("Settle a key of `data`. Repeatable.", "data.KEY=VALUE")
@click.option(
    "--from",
    "shipped",
    type=click.Choice(shipped_names(), case_sensitive=False),
    metavar="NAME",
    help=f"Copy a shipped config: {', '.join(shipped_names())}.",
)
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
    path: Path,
    as_json: bool,
) -> None:
    """Write a commented config that trains as it is.

    DATA is a table, a folder of pictures by class, or a file of sequences or arrays.
    """
    from trainnet.netcfg.parsing.overrides import Override
    from trainnet.workflows.init import write_config

    if quantiles and not data and Path(quantiles).exists():  # `init --quantiles sales.csv`
        data, quantiles = Path(quantiles), _QUANTILES
    asked = {
        "data.target": (json.dumps(target, ensure_ascii=False) if target else None, "--target"),
        "data.horizon": (horizon, "--horizon"),
        "data.resample.every": (every, "--every"),
        "loss": (quantiles and _quantile_loss(quantiles), "--quantiles"),
    }
    overrides = [Override(key, value, option) for key, (value, option) in asked.items() if value]
    overrides += map(Override.of_setting, settings)
    write_config.require_new(path)
    if data and shipped:
        raise InputError(
            "`--from` copies a shipped config, so it takes no DATA", help="leave one out"
        )
    if not data and overrides:
        advice = "for example `trainnet init sales.csv --target units`"
        raise InputError(f"`{overrides[0].option}` needs DATA to look at", help=advice)
    if data:
        page, job = write_config.start(data, path, overrides)
        text, facts = page.text(), page.facts
        found = {
            item.message: replace(item, span=None) for item in (*page.notes, *job.config.warnings)
        }
    else:
        text, found = shipped_config(shipped or "conv").read_text(encoding="utf-8"), {}
        facts = [("copied", f"the shipped config `{shipped or 'conv'}`")]
    write_config.write_new(path, text)
    output.report(replace(item, file=None) for item in found.values())
    if as_json:
        warnings = [item.to_json() for item in found.values()]
        output.say_json(
            {"ok": True, "config": str(path), "choices": dict(facts), "warnings": warnings}
        )
        return
    for label, fact in (
        *facts,
        ("wrote", str(path)),
        ("next", f"trainnet train {output.quoted(path)}"),
    ):
        output.fact(label, fact)
