"""Adds the nodes of a forecast's framing, and of the last steps that follow an ensemble's mean."""

import numpy as np

from trainnet.backends import expressions as ex
from trainnet.data.samples import Band
from trainnet.models.forward import median_weights
from trainnet.models.model_file import Model
from trainnet.models.onnx.expressions import ANY_BATCH, Translator
from trainnet.models.onnx.graph import Graph, Value
from trainnet.models.series.finishing import minimum_of, normal_quantiles
from trainnet.netcfg.config import Config
from trainnet.network.framing import FramedWindows


def framed_layers(graph: Graph, model: Model, windows: str) -> Value:
    """Add the layers with their framing around them. `windows` have been through the scaler."""
    config = model.config
    assert config.framing
    x = ex.variable("windows", (ANY_BATCH, *config.input.axes))
    units = ex.variable("units", (config.input.channels,))
    names = {x: windows, units: graph.constant(1 / np.array(model.scalers.inputs.spread))}
    translator = Translator(graph, names)
    translator.free_sizes[ANY_BATCH] = graph.take(graph.op("Shape", windows), [0], axis=0)
    framed = FramedWindows(config, x, units)
    first = framed.layers_input().reshape(ANY_BATCH, *config.framing.layers_input.axes)
    last = graph.translate(config.layers_before_loss, Value(translator.name_of(first)))
    graph.scope = "output"
    outputs = ex.variable("outputs", (ANY_BATCH, *config.layers[-1].output.axes))
    names[outputs] = last.name
    return Value(translator.name_of(framed.restored(outputs)))


def finished(graph: Graph, model: Model, y: str) -> str:
    """Give forecasts [batch, outputs] their calibrated band and their minimum."""
    if band := model.scalers.band:
        y = _calibrated(graph, model.config, band, y)
    least = minimum_of(model.config)
    if least is None:
        return y
    of_a_step = least.repeat(model.config.loss.outputs_each)
    return graph.op("Max", y, graph.constant(np.resize(of_a_step, model.config.output.size)))


def _calibrated(graph: Graph, config: Config, band: Band, y: str) -> str:
    count = len(band.factors)
    y = graph.reshape(y, 0, -1, count)  # [batch, horizon * targets, quantiles]
    median = graph.op("MatMul", y, graph.constant(median_weights(config.loss)[:, None]))
    distances = graph.op("Mul", graph.op("Sub", y, median), graph.constant(band.factors))
    y = graph.op("Add", median, distances)
    if band.margins:
        offsets = np.outer(band.margins, normal_quantiles(config.loss))
        is_relative = np.resize(band.are_relative, (len(offsets), 1))
        fractions = graph.constant(np.where(is_relative, offsets, 0))
        y = graph.op("Add", y, graph.op("Mul", graph.op("Abs", median), fractions))
        y = graph.op("Add", y, graph.constant(np.where(is_relative, 0, offsets)))
    y, _ = graph.outputs_of(2, "TopK", y, graph.int64([count]), axis=2, largest=0)
    return graph.reshape(y, 0, config.output.size)
