"""`trainnet validate` checks configs without running them."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from trainnet.cli import options, output, summaries
from trainnet.cli.diagnostics import show_diagnostics
from trainnet.cli.options import PATH, Options
from trainnet.common.errors import InputError
from trainnet.common.wording import counted, escaped

if TYPE_CHECKING:
    from trainnet.workflows.validate import Verdict


@click.command(epilog="Example: trainnet validate net.yaml")
@click.argument("configs", metavar="CONFIG...", nargs=-1, required=True, type=PATH)
@options.setting()
@options.reporting
def validate(configs: tuple[Path, ...], **shared: Any) -> int:
    """Report every mistake in a config, or show its layers.

    Checks local data files too. Needs no GPU, download or compilation.
    """
    given = Options(**shared)
    fields: dict[str, list[object]] = {"errors": [], "warnings": [], "layers": []}
    for number, path in enumerate(configs):
        verdict = _verdict(path, given)
        if number and not given.as_json:
            output.say(err=verdict.job is None)
        _show(verdict, given.as_json)
        for name, items in verdict.to_json().items():
            fields[name] += items
    if given.as_json:
        output.say_json({"ok": not fields["errors"], **fields})
    return InputError.exit_status if fields["errors"] else 0


def _verdict(path: Path, given: Options) -> "Verdict":
    """Validate one config. Its errors do not stop the others from being checked."""
    from trainnet.netcfg.parsing.document import read_source
    from trainnet.workflows.validate import Verdict, validate

    try:
        return validate(read_source(path), given.overrides())
    except InputError as error:
        return Verdict(str(path), error.diagnostics)


def _show(verdict: "Verdict", as_json: bool) -> None:
    show_diagnostics(verdict.diagnostics)
    if verdict.job is None:
        output.say(
            f"\n{escaped(verdict.file)}: {counted(verdict.count('error'), 'error')}", err=True
        )
    elif not as_json:
        summaries.network(verdict.job)
        warnings = verdict.count("warning")
        doubts = f", with {counted(warnings, 'warning')}" if warnings else ""
        output.fact("ok", f"{verdict.file}{doubts}")
