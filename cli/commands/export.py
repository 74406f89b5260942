"""`export`."""

from pathlib import Path

import click

from trainnet.cli import options, output
from trainnet.cli.options import PATH
from trainnet.common.destinations import require_writable
from trainnet.common.extras import require_extra


@click.command(epilog="Example: trainnet export runs/my-run --output model.onnx")
@click.argument("model", type=PATH)
@click.option(
    "-o", "--output", "path", type=PATH, metavar="FILE", required=True, help="The .onnx file."
)
@options.reporting
def export(model: Path, path: Path, as_json: bool) -> None:
    """Write a model as ONNX, with its scaling and labels inside."""
    require_writable("--output", path, [".onnx"], [model])
    require_extra("onnx", "`export`")
    from trainnet.common.writing import write_atomically
    from trainnet.models.model_file import load_model
    from trainnet.models.onnx.graph import signature
    from trainnet.models.onnx.model import to_onnx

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
