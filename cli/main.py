"""The `trainnet` command: where it starts, and how each kind of failure ends it."""

import errno
import gc
import glob
import os
import sys
import traceback
from collections.abc import Sequence
from contextlib import suppress

import click

from trainnet.cli import options, output, streams
from trainnet.cli.commands import LazyCommands
from trainnet.cli.diagnostics import show_diagnostics
from trainnet.common.errors import Diagnostic, InputError, RunError, TrainnetError
from trainnet.training.ranks import launcher

INTERRUPTED = 130


@click.group(
    commands=LazyCommands(),
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
    epilog="Example: trainnet mnist conv",
)
@click.version_option(package_name="trainnet", message="%(package)s %(version)s")
@options.debugging
def trainnet() -> None:
    """Train convolutional and recurrent networks from a YAML file."""


def _explained(error: BaseException) -> tuple[int, list[Diagnostic]]:
    """Return the exit status for a failure, and what to say about it."""
    if isinstance(error, click.Abort):
        error = error.__cause__ or error
    if isinstance(error, KeyboardInterrupt):
        return INTERRUPTED, [Diagnostic(str(error) or "interrupted")]
    if isinstance(error, click.ClickException):
        context = getattr(error, "ctx", None)
        advice = f"see `{context.command_path if context else 'trainnet'} --help`"
        message = " ".join(error.format_message().split())
        error = InputError(message[:1].lower() + message[1:], help=advice)
    elif isinstance(error, MemoryError) or getattr(error, "errno", None) == errno.ENOMEM:
        error = RunError("this machine ran out of memory", help="use less data or a smaller batch")
    elif isinstance(error, OSError):
        place = f"cannot use {error.filename}" if error.filename else "cannot write the output"
        error = RunError(f"{place}: {error.strerror}" if error.strerror else str(error))
    elif not isinstance(error, TrainnetError):
        error = RunError(
            f"trainnet itself failed: {type(error).__name__}: {error}",
            help="this is a bug; run again with `--debug`, and report the traceback",
        )
    return error.exit_status, error.diagnostics


def run(arguments: Sequence[str]) -> int:
    """Run a command line, and return its exit status."""
    # These two flags are read here, since they also apply when the other arguments do not parse.
    as_json = "--json" in arguments
    debug = "--debug" in arguments
    try:
        return trainnet.main(arguments, "trainnet", standalone_mode=False) or 0
    except click.exceptions.NoArgsIsHelpError as error:
        error.show()
        return InputError.exit_status
    except (Exception, KeyboardInterrupt) as error:
        if debug:
            traceback.print_exc()
        status, diagnostics = _explained(error)
        if status == INTERRUPTED:
            output.fact("stopped", diagnostics[0].message, err=True)
        else:
            show_diagnostics(diagnostics)
        if as_json and not launcher.place().rank:  # ranks share one stdout
            errors = [item.to_json() for item in diagnostics if item.severity == "error"]
            with suppress(OSError):  # stdout may be the very thing that failed
                output.say_json({"ok": False, "errors": errors})
        return status


def expand_wildcards(arguments: Sequence[str]) -> list[str]:
    """Expand `*` and `?`, which Windows' shells leave to the program and its file names never hold.

    click's own expansion would also rewrite `%NAME%` in a time format, and `[1]` in a file's name.
    """
    expanded = []
    for argument in arguments:
        matches = []
        if "*" in argument or "?" in argument:
            matches = sorted(glob.glob(argument.replace("[", "[[]")))  # noqa: PTH207
        expanded += matches or [argument]
    return expanded


def main() -> None:
    # trainnet's own threads do the arithmetic; BLAS's pool would only slow the start.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    os.environ.setdefault("PYDANTIC_DISABLE_PLUGINS", "__all__")  # finding them reads every package
    # Arrow's own allocator reserves 1 GiB of addresses, which counts against `ulimit -v`.
    os.environ.setdefault("ARROW_DEFAULT_MEMORY_POOL", "system")
    gc.set_threshold(500_000)  # importing and compiling make many objects, and little garbage
    streams.prepare()
    arguments = sys.argv[1:]
    status = run(expand_wildcards(arguments) if os.name == "nt" else arguments)
    streams.discard_unwritten()
    gc.freeze()  # the process ends; searching it for garbage first takes a tenth of a second
    sys.exit(status)
