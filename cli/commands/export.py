"""`trainnet export` writes a model as ONNX."""

from dataclasses import asdict
from pathlib import Path

import click

from trainnet.cli import options, output
from trainnet.cli.options import PATH


@click.command(epilog="Example: trainnet export runs/my-run --output model.onnx")
@click.argument("model", type=PATH)
@click.option(
    "-o", "--output", "path", type=PATH, metavar="FILE", required=True, help="The .onnx file."
)
@options.reporting
def export(model: Path, path: Path, as_json: bool) -> None:
    """Write a model as ONNX, with its scaling and labels inside."""
    from trainnet.cli.progress import Progress
    from trainnet.models.export import export

    exported = export(model, path, Progress())
    if as_json:
        output.say_result(asdict(exported))
        return
    output.fact("wrote", exported.output)
    for label, tensors in (("input", exported.inputs), ("output", exported.outputs)):
        for item in tensors:
            shape = ", ".join(map(str, item["shape"]))
            output.fact(label, f"{item['name']}: {item['type']} [{shape}]")
