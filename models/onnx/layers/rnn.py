"""The ONNX nodes of `rnn`: one LSTM, GRU or RNN node for each stacked layer."""

from typing import Any

import numpy as np

from trainnet.backends.interface import Array
from trainnet.models.onnx.graph import Graph, Value
from trainnet.netcfg.geometry import GATES, Cell
from trainnet.netcfg.layers.base import Layer
from trainnet.netcfg.layers.rnn import RnnSpec

# PyTorch's gates are i,f,g,o and r,z,n. ONNX wants i,o,f,g and z,r,n.
_GATE_ORDERS: dict[Cell, list[int]] = {"lstm": [0, 3, 1, 2], "gru": [1, 0, 2]}


def rnn(graph: Graph, layer: Layer, spec: RnnSpec, value: Value) -> Value:
    width = layer.output.channels
    directions = len(spec.suffixes)
    kind = spec.rnn_type.upper() if spec.rnn_type in _GATE_ORDERS else "RNN"
    attributes: dict[str, Any] = {
        "hidden_size": spec.hidden_size,
        "direction": "bidirectional" if directions == 2 else "forward",
    }
    if kind == "GRU":
        attributes["linear_before_reset"] = 1
    elif kind == "RNN":
        attributes["activations"] = [spec.rnn_type.capitalize()] * directions
    lengths = [graph.cast(value.lengths, np.int32)] if value.lengths else []
    x = graph.op("Transpose", graph.masked(value), perm=[1, 0, 2])  # onnxruntime wants time first
    for depth in range(spec.num_layers):
        weight_ih, weight_hh, *biases = (
            _stacked(graph, spec, f"{name}_l{depth}")
            for name in ("weight_ih", "weight_hh", "bias_ih", "bias_hh")
        )
        tensors = map(graph.constant, (weight_ih, weight_hh, np.concatenate(biases, 1)))
        # [steps, directions, batch, hidden] and [directions, batch, hidden]
        states, last = graph.outputs_of(2, kind, x, *tensors, *lengths, **attributes)
        if depth == spec.num_layers - 1 and spec.output == "last":
            return Value(graph.reshape(graph.op("Transpose", last, perm=[1, 0, 2]), 0, width))
        x = graph.reshape(graph.op("Transpose", states, perm=[0, 2, 1, 3]), 0, 0, width)
    return Value(graph.op("Transpose", x, perm=[1, 0, 2]), value.lengths)


def _stacked(graph: Graph, spec: RnnSpec, name: str) -> Array:
    """Stack a tensor's directions as [directions, gates * hidden, ...], in ONNX's gate order."""
    gates = GATES[spec.rnn_type]
    if name == "weight_ih_l0" and spec.input_mode == "skip_input":
        # Adding the input to every gate is a product with one identity above the other.
        return np.tile(np.eye(spec.hidden_size), (len(spec.suffixes), gates, 1))
    both = np.stack([graph.tensor(name + suffix) for suffix in spec.suffixes])
    order = _GATE_ORDERS.get(spec.rnn_type, [0])
    return both.reshape(len(both), gates, -1)[:, order].reshape(both.shape)
