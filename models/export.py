"""Writes a model as an ONNX file. `trainnet export` starts here."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from trainnet.common.destinations import require_writable
from trainnet.common.extras import require_extra
from trainnet.common.listener import Listener
from trainnet.common.writing import write_atomically
from trainnet.models.model_file import load_to_predict


@dataclass(frozen=True)
class Exported:
    """An ONNX file, with the name, type and shape of each of its graph's inputs and outputs."""

    output: str
    inputs: list[dict[str, Any]]
    outputs: list[dict[str, Any]]


def export(model: Path, output: Path, listener: Listener) -> Exported:
    """Export a run folder or a model file, with its scaling and labels inside the graph."""
    require_writable("--output", output, [".onnx"], [model])
    require_extra("onnx", "`export`")
    from trainnet.models.onnx.graph import signature
    from trainnet.models.onnx.model import to_onnx

    translated = to_onnx(load_to_predict(model, listener))
    write_atomically(output, translated.SerializeToString())
    graph = translated.graph
    return Exported(str(output), signature(graph.input), signature(graph.output))
