"""The ONNX nodes of `parallel`."""

from functools import partial, reduce

from trainnet.models.onnx.graph import Graph, Value
from trainnet.netcfg.layers.base import Layer
from trainnet.netcfg.layers.parallel import ParallelSpec
from trainnet.netcfg.shapes import Shape


def parallel(graph: Graph, layer: Layer, spec: ParallelSpec, value: Value) -> Value:
    outputs = [graph.translate(branch, value) for branch in layer.branches]
    shapes = [branch[-1].output if branch else layer.input for branch in layer.branches]
    graph.scope = layer.name
    lengths = next((output.lengths for output in outputs if output.lengths), None)
    names = [output.name for output in outputs]
    if spec.merge == "concat":
        return Value(graph.op("Concat", *names, axis=2 if layer.output.is_sequence else 1), lengths)
    terms = map(partial(_broadcastable, graph, layer.output), names, shapes)
    return Value(reduce(partial(graph.op, "Add" if spec.merge == "add" else "Mul"), terms), lengths)


def _broadcastable(graph: Graph, whole: Shape, x: str, shape: Shape) -> str:
    """Give a branch with one value for each channel the axes of `whole` that it lacks."""
    if shape == whole:
        return x
    steps = [0 if shape.is_sequence else 1] if whole.is_sequence else []
    return graph.reshape(x, 0, *steps, whole.channels, *(1 for _ in whole.dims[1:]))
