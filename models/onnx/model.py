"""Builds a model's whole ONNX graph: the scaling, the layers, and the numbers of `predict`."""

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
from trainnet.models.onnx.forecasts import finished, framed_layers
from trainnet.models.onnx.graph import Dimension, Graph, Value, value_info
from trainnet.models.onnx.layers import TRANSLATIONS
from trainnet.models.onnx.series import ML_DOMAIN, SeriesScaling
from trainnet.models.series.windows import WindowLayout
from trainnet.netcfg.config import Config
from trainnet.netcfg.sections.data import ImagesSpec, WindowedSpec

OPSETS = {"": 17, ML_DOMAIN: 3}
IR_VERSION = 8
MAX_BYTES = 2**31 - 2**24  # protobuf's limit, less room for the nodes


def to_onnx(model: Model) -> onnx.ModelProto:
    config = model.config
    graph = Graph(model.state, TRANSLATIONS)
    networks = model.members or (model,)
    size = sum(tensor.nbytes for network in networks for tensor in network.state.values())
    if size > MAX_BYTES:
        raise InputError(
            f"the model's tensors take {byte_size(size)}, and an ONNX file holds 2 GiB at most",
            help="make the network smaller, or load the model file into PyTorch",
        )
    value = _inputs(graph, config)
    series = None
    if isinstance(config.data, WindowedSpec):
        series = SeriesScaling(graph, WindowLayout.of(model), value.name)
    predictions = []
    for place, network in enumerate(networks):
        graph.prefix = f"member.{place}." if model.members else ""
        y, shape = _network(graph, network, value, series)
        predictions.append(y)
    graph.prefix = ""
    y = graph.op("Mean", *predictions) if model.members else predictions[0]
    graph.nodes.append(helper.make_node("Identity", [finished(graph, model, y)], ["y"], "y"))
    outputs = [value_info("y", np.float32, shape)]
    domains = sorted({node.domain for node in graph.nodes})
    used = {name for node in graph.nodes for name in node.input}  # runtimes warn of any other
    constants = [constant for constant in graph.constants if constant.name in used]
    result = helper.make_model(
        helper.make_graph(graph.nodes, config.name, graph.inputs, outputs, constants),
        opset_imports=[helper.make_opsetid(domain, OPSETS[domain]) for domain in domains],
        ir_version=IR_VERSION,
        producer_name="trainnet",
        producer_version=version("trainnet"),
    )
    helper.set_model_props(result, _metadata(model))
    return result


def _network(
    graph: Graph, model: Model, value: Value, series: SeriesScaling | None
) -> tuple[str, list[Dimension]]:
    """Add the nodes of one network, and return the name and the shape of its predictions."""
    config = model.config
    graph.state = model.state
    graph.scope = "input"
    series = series and series.for_network(WindowLayout.of(model))
    value = Value(_scaled(graph, model, series.x if series else value.name, series), value.lengths)
    if config.framing:
        value = framed_layers(graph, model, value.name)
    else:
        value = graph.translate(config.layers_before_loss, value)
    graph.scope = "output"
    return _output(graph, model, value, series)


def _inputs(graph: Graph, config: Config) -> Value:
    """Declare the inputs. A sample of `x` has the shape that it had in the training data."""
    assert config.facts
    sample = config.facts.input_shape
    if config.input.shortest is None:
        return Value(graph.input("x", np.float32, ("batch", *sample)))
    x = graph.input("x", np.float32, ("batch", "steps", *sample[1:]))
    return Value(x, graph.input("lengths", np.int64, ["batch"]))


def _scaled(graph: Graph, model: Model, x: str, series: SeriesScaling | None) -> str:
    shape = model.config.input
    scaler = model.scalers.inputs
    steps = []
    if shape.steps is not None:
        steps.append(0 if shape.shortest else shape.steps)  # 0 keeps a length that varies
    x = graph.reshape(x, 0, *steps, *shape.dims)
    by_channel = (-1, *[1] * (len(shape.dims) - 1))
    center, spread = np.reshape(scaler.center, by_channel), np.reshape(scaler.spread, by_channel)
    if series and series.level:
        is_relative = np.tile(series.relative, series.layout.spec.window).reshape(shape.axes)
        center = np.where(is_relative, 0, center)
    return graph.op("Mul", graph.op("Sub", x, graph.constant(center)), graph.constant(1 / spread))


def _output(
    graph: Graph, model: Model, value: Value, series: SeriesScaling | None
) -> tuple[str, list[Dimension]]:
    shape = model.config.output
    scaler = model.scalers.targets
    y = graph.reshape(value.name, 0, -1, shape.step_size)
    if model.config.loss.link and not model.config.gives_rates:
        y = graph.op(model.config.loss.link.capitalize(), y)
    if scaler:
        y = _amounts(graph, y, scaler, model.config.loss.outputs_each, series)
    else:
        y = graph.op("Softmax", y, axis=2)
    dims: list[Dimension]
    if shape.steps and not series:
        y = graph.masked(Value(graph.reshape(y, 0, -1, shape.step_size), value.lengths))
        dims = ["output_steps" if value.lengths else shape.steps, shape.step_size]
    else:
        y = graph.reshape(y, 0, prod(shape.axes))
        dims = [shape.size]
    return y, ["batch", *dims]


def _amounts(
    graph: Graph, y: str, scaler: Scaler, quantiles: int, series: SeriesScaling | None
) -> str:
    """Unscale `y` to [batch, steps or horizon, targets, quantiles] in the original units."""
    y = graph.reshape(y, 0, -1, len(scaler.center), quantiles)
    if quantiles > 1:  # sorted, so that they never cross
        y, _ = graph.outputs_of(2, "TopK", y, graph.int64([quantiles]), axis=3, largest=0)
    if series and series.level:
        base = graph.reshape(series.level, 0, 0, 0, 1)
    else:
        base = graph.constant(np.array(scaler.center)[:, None])
    y = graph.op("Add", graph.op("Mul", y, graph.constant(np.array(scaler.spread)[:, None])), base)
    return series.restored(y) if series else y


def _metadata(model: Model) -> dict[str, str]:
    """Return the metadata as JSON. The config stays out, as it holds the user's paths."""
    config = model.config
    columns = model.columns
    lists = {
        "labels": config.classes,
        "inputs": [str(item) for item in columns.inputs] if columns else (),
        "targets": columns.targets if columns else (),
        "quantiles": quantiles_of(config.loss) if config.loss.type == "quantile" else (),
        "series": columns.series.names if columns and columns.series else (),
    }
    entries: dict[str, object] = {key: items for key, items in lists.items() if items}
    if isinstance(config.data, ImagesSpec):
        entries["pictures"] = config.data.as_trained().model_dump(
            include={"size", "resize", "color", "depth"}
        )
    return {key: json.dumps(entry, ensure_ascii=False) for key, entry in entries.items()}
