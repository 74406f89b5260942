"""The ONNX nodes of the activation layers, which follow from their formulas."""

from dataclasses import replace

from trainnet.backends.activations import X
from trainnet.models.onnx.expressions import Translator
from trainnet.models.onnx.graph import Graph, Value
from trainnet.netcfg.layers.activation import ActivationSpec, LeakyReluSpec
from trainnet.netcfg.layers.base import Layer
from trainnet.network.layers.activation import function_of


def activation(
    graph: Graph, layer: Layer, spec: ActivationSpec | LeakyReluSpec, value: Value
) -> Value:
    translator = Translator(graph, {X: value.name})
    return replace(value, name=translator.name_of(function_of(spec).formula))
