"""The commands that score or export a saved model."""

from importlib.util import find_spec
from pathlib import Path
from typing import Any

import click

from trainnet.cli import options, output, summaries
from trainnet.cli.options import PATH, F, Options
from trainnet.netcfg.errors import InputError
from trainnet.training.shipped import shipped_config


def reading_keys(function: F) -> F:
    about = "Say how to read the file, such as data.decimal=. or data.missing=fill."
    return click.option("--set", "settings", multiple=True, metavar="KEY=VALUE", help=about)(
        function
    )


def _scoring(function: F) -> F:
    about = "Score every sample of this file, not the test split."
    function = reading_keys(options.computing(options.reporting(function)))
    function = click.option(
        "-b",
        "--batch-size",
        "batch",
        type=click.IntRange(1),
        metavar="N",
        help="Samples at a time. Default: as in training.",
    )(function)
    return click.option("--data", type=PATH, metavar="FILE", help=about)(function)


def _test(path: Path, data: Path | None, batch: int | None, given: Options) -> None:
    from trainnet.cli.progress import Progress
    from trainnet.training.model import load_model, reading_as
    from trainnet.training.testing import score_model

    model, backend = reading_as(load_model(path), given.settings), given.open_backend()
    output.fact("model", f"{model.config.name}, from {path}", err=True)
    output.fact("device", f"{backend.name}: {backend.describe()}", err=True)
    with Progress() as progress:
        backend.on_compile = progress.compiling
        scores = score_model(model, backend, data, batch, progress)
    if given.as_json:
        output.say_json({"ok": True, **scores})
    else:
        summaries.scores("test", scores)
        summaries.breakdown(scores)


@click.command(epilog="Example: trainnet test runs/my-run --data more.npz")
@click.argument("model", type=PATH)
@_scoring
def test(model: Path, data: Path | None, batch: int | None, **given: Any) -> None:
    """Score a run folder or a model file."""
    _test(model, data, batch, Options(**given))


@click.command("test", epilog="Example: trainnet rnn test --file net.yaml")
@click.option(
    "--file",
    type=PATH,
    metavar="CONFIG|MODEL",
    help="A config stands for its newest run. Default: the Mackey-Glass config.",
)
@_scoring
def rnn_test(file: Path | None, data: Path | None, batch: int | None, **given: Any) -> None:
    """Score a recurrent model."""
    from trainnet.training.testing import newest_run

    file = file or shipped_config("mackey-glass")
    is_config = file.suffix.lower() in (".yaml", ".yml")
    _test(newest_run(file) if is_config else file, data, batch, Options(**given))


def _require_exportable(path: Path, model: Path) -> None:
    if path.suffix.lower() != ".onnx" or path.is_dir():
        advice = "for example `--output model.onnx`"
        raise InputError(f"`--output` writes an `.onnx` file, not {path}", help=advice)
    if path.exists() and model.exists() and path.samefile(model):
        raise InputError(f"`--output {path}` would overwrite the model", help="choose another name")
    if not path.parent.is_dir():
        raise InputError(f"there is no folder {path.parent} for `--output`", help="make it first")
    if not find_spec("onnx"):
        advice = 'in trainnet\'s folder, run `pip install ".[onnx]"`'
        raise InputError("`export` needs onnx, which is not installed", help=advice)


@click.command(epilog="Example: trainnet export runs/my-run --output model.onnx")
@click.argument("model", type=PATH)
@click.option(
    "-o", "--output", "path", type=PATH, metavar="FILE", required=True, help="The .onnx file."
)
@options.reporting
def export(model: Path, path: Path, as_json: bool) -> None:
    """Write a model as ONNX, with its scaling and labels inside."""
    _require_exportable(path, model)
    from trainnet.training.export.graph import signature
    from trainnet.training.export.model import to_onnx
    from trainnet.training.model import load_model
    from trainnet.training.storage import write_atomically

    exported = to_onnx(load_model(model))
    write_atomically(path, exported.SerializeToString())
    inputs, outputs = signature(exported.graph.input), signature(exported.graph.output)
    if as_json:
        output.say_json({"ok": True, "output": str(path), "inputs": inputs, "outputs": outputs})
        return
    output.fact("wrote", str(path))
    for label, tensors in (("input", inputs), ("output", outputs)):
        for item in tensors:
            shape = ", ".join(map(str, item["shape"]))
            output.fact(label, f"{item['name']}: {item['type']} [{shape}]")


COMMANDS = [test, export]
