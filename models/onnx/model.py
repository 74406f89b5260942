"""The whole graph: scaling, the layers, and the numbers that `predict` gives."""

import json
from importlib.metadata import version
from math import prod

import numpy as np
import onnx
from onnx import helper

from trainnet.common.errors import InputError
from trainnet.common.wording import byte_size
from trainnet.data.scaling import Scaler
from trainnet.models.forward import quantiles_of
from trainnet.models.model_file import Model
from trainnet.models.onnx.graph import Dimension, Graph, Value, described
from trainnet.models.onnx.layers import TRANSLATIONS
from trainnet.models.onnx.series import ML_DOMAIN, SeriesFrame
from trainnet.models.series.windows import WindowLayout
from trainnet.netcfg.config import Config
from trainnet.netcfg.sections.data import WindowedSpec
from trainnet.network.plan import without_final_softmax

OPSETS = {"": 17, ML_DOMAIN: 3}
IR_VERSION = 8
MAX_BYTES = 2**31 - 2**24  # protobuf's limit, less room for the nodes


def to_onnx(model: Model) -> onnx.ModelProto:
    config, graph = model.config, Graph(model.state, TRANSLATIONS)
    if (size := sum(tensor.nbytes for tensor in model.state.values())) > MAX_BYTES:
        raise InputError(
            f"the model's tensors take {byte_size(size)}, and an ONNX file holds 2 GiB at most",
            help="make the network smaller, or load the model file into PyTorch",
        )
    value, frame = _inputs(graph, config), None
    if isinstance(config.data, WindowedSpec):
        frame = SeriesFrame(graph, WindowLayout.of(model), value.name)
    value = Value(_scaled(graph, model, frame.x if frame else value.name, frame), value.lengths)
    layers = without_final_softmax(config.layers) if config.loss.for_classes else config.layers
    value = graph.translate(layers, value)
    graph.scope = "output"
    shape = _output(graph, model, value, frame)
    outputs = [described("y", np.float32, shape)]
    domains = sorted({node.domain for node in graph.nodes})
    result = helper.make_model(
        helper.make_graph(graph.nodes, config.name, graph.inputs, outputs, graph.constants),
        opset_imports=[helper.make_opsetid(domain, OPSETS[domain]) for domain in domains],
        ir_version=IR_VERSION,
        producer_name="trainnet",
        producer_version=version("trainnet"),
    )
    helper.set_model_props(result, _metadata(model))
    return result


def _inputs(graph: Graph, config: Config) -> Value:
    """A sample of `x` has the shape that it had in the training data."""
    assert config.facts
    sample = config.facts.input_shape
    if config.input.shortest is None:
        return Value(graph.input("x", np.float32, ("batch", *sample)))
    x = graph.input("x", np.float32, ("batch", "steps", *sample[1:]))
    return Value(x, graph.input("lengths", np.int64, ["batch"]))


def _scaled(graph: Graph, model: Model, x: str, frame: SeriesFrame | None) -> str:
    shape, scaler = model.config.input, model.scalers.inputs
    steps = [] if shape.steps is None else [0 if shape.shortest else shape.steps]
    x = graph.reshape(x, 0, *steps, *shape.dims)
    by_channel = (-1, *[1] * (len(shape.dims) - 1))
    center, spread = np.reshape(scaler.center, by_channel), np.reshape(scaler.spread, by_channel)
    if frame and frame.level:
        is_relative = np.tile(frame.relative, frame.layout.spec.window).reshape(shape.axes)
        center = np.where(is_relative, 0, center)
    return graph.op("Mul", graph.op("Sub", x, graph.constant(center)), graph.constant(1 / spread))


def _output(graph: Graph, model: Model, value: Value, frame: SeriesFrame | None) -> list[Dimension]:
    """Adds the nodes that end in `y`, and gives its shape."""
    shape, scaler = model.config.output, model.scalers.targets
    y = graph.reshape(value.name, 0, -1, shape.step_size)
    if scaler:
        y = _amounts(graph, y, scaler, model.config.loss.outputs_each, frame)
    else:
        y = graph.op("Softmax", y, axis=2)
    dims: list[Dimension]
    if shape.steps and not frame:
        y = graph.masked(Value(graph.reshape(y, 0, -1, shape.step_size), value.lengths))
        dims = ["output_steps" if value.lengths else shape.steps, shape.step_size]
    else:
        y, dims = graph.reshape(y, 0, prod(shape.axes)), [shape.size]
    graph.nodes.append(helper.make_node("Identity", [y], ["y"], "y"))
    return ["batch", *dims]


def _amounts(
    graph: Graph, y: str, scaler: Scaler, quantiles: int, frame: SeriesFrame | None
) -> str:
    """[batch, steps or horizon, targets, quantiles], in the original units."""
    y = graph.reshape(y, 0, -1, len(scaler.center), quantiles)
    if quantiles > 1:  # sorted, so that they never cross
        y, _ = graph.outputs_of(2, "TopK", y, graph.whole([quantiles]), axis=3, largest=0)
    if frame and frame.level:
        base = graph.reshape(frame.level, 0, 0, 0, 1)
    else:
        base = graph.constant(np.array(scaler.center)[:, None])
    y = graph.op("Add", graph.op("Mul", y, graph.constant(np.array(scaler.spread)[:, None])), base)
    return frame.restored(y) if frame else y


def _metadata(model: Model) -> dict[str, str]:
    """JSON lists. The config stays out, since it holds the paths of the user's files."""
    config, columns = model.config, model.columns
    lists = {
        "labels": config.classes,
        "inputs": [str(item) for item in columns.inputs] if columns else (),
        "targets": columns.targets if columns else (),
        "quantiles": quantiles_of(config.loss) if config.loss.type == "quantile" else (),
        "series": list(columns.series) if columns else (),
    }
    return {key: json.dumps(items, ensure_ascii=False) for key, items in lists.items() if items}
