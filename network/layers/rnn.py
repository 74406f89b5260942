"""The ops of `rnn`: a projection of the inputs, then the recurrence, for each direction."""

import numpy as np

from trainnet.backends import ops
from trainnet.backends.ops import Tensor
from trainnet.netcfg.geometry import GATES
from trainnet.netcfg.layers.base import Layer
from trainnet.netcfg.layers.rnn import RnnSpec
from trainnet.netcfg.shapes import Shape
from trainnet.network.builder import Builder, Value
from trainnet.network.layers.dropout import emit_dropout
from trainnet.network.layers.linear import project
from trainnet.network.parameters import Parameter


def rnn(builder: Builder, layer: Layer, spec: RnnSpec, value: Value) -> Value:
    """Emit a stack of recurrent layers, with dropout between them."""
    width = spec.hidden_size * len(spec.suffixes)
    for depth in range(spec.num_layers):
        if depth:
            name = f"{layer.name}.{depth}"
            value = emit_dropout(builder, value, spec.dropout_probability, spec.dropout_seed, name)
        is_top = depth == spec.num_layers - 1
        shape = layer.output if is_top else value.shape.with_dims(width)
        value = _recurrent_layer(builder, layer, spec, depth, value, shape)
    return value


def _recurrent_layer(
    builder: Builder, layer: Layer, spec: RnnSpec, depth: int, value: Value, shape: Shape
) -> Value:
    """Emit the layer at `depth` of the stack. Its directions write side by side into y."""
    hidden = spec.hidden_size
    gate_count = GATES[spec.rnn_type]
    bound = hidden**-0.5
    is_skip_input = depth == 0 and spec.input_mode == "skip_input"
    value = builder.arranged(value) if is_skip_input else value
    out = builder.output(value, shape, learns=not spec.frozen)
    y = out.tensor.view(builder.batch, -1, len(spec.suffixes), hidden)
    state_shape = (builder.batch, value.steps, hidden)
    directions: list[tuple[ops.Rnn, Value, Parameter, Parameter]] = []
    for direction, suffix in enumerate(spec.suffixes):
        ending = f"l{depth}{suffix}"
        weight_ih: Parameter | Tensor
        if is_skip_input:
            # Adding the input to every gate is a product with identities side by side.
            weight_ih = builder.constant(
                lambda _: np.tile(np.eye(hidden, dtype=np.float32), gate_count),
                hidden,
                gate_count * hidden,
            )
        else:
            weight_ih = builder.parameter(layer, f"weight_ih_{ending}", bound, value.order)
        weight_hh, bias_ih, bias_hh = (
            builder.parameter(layer, f"{name}_{ending}", bound)
            for name in ("weight_hh", "bias_ih", "bias_hh")
        )
        gates = project(builder, value, weight_ih, bias_ih)
        op = ops.Rnn(
            cell=spec.rnn_type,
            direction=direction,
            last=not shape.is_sequence,
            lengths=value.lengths,
            weight=builder.weight(weight_hh),
            bias=builder.weight(bias_hh),
            gates=gates.tensor.view(builder.batch, value.steps, -1),
            previous=builder.temporary(*state_shape),
            memory=builder.temporary(*state_shape) if gate_count > 1 else None,
            y=y,
        )
        builder.emit(op)
        directions.append((op, gates, weight_hh, bias_hh))

    def backward(dy: Tensor) -> None:
        for op, gates, weight, bias in directions:
            dgates = builder.needed_gradient(gates, *op.gates.shape)
            dhidden = builder.temporary(*dgates.shape) if op.cell == "gru" else None
            builder.emit(
                ops.RnnBackward(
                    cell=op.cell,
                    direction=op.direction,
                    last=op.last,
                    lengths=op.lengths,
                    weight=op.weight,
                    gates=op.gates,
                    previous=op.previous,
                    memory=op.memory,
                    dy=dy.view(*y.shape),
                    dgates=dgates,
                    dhidden=dhidden,
                )
            )
            if weight.is_trained:
                builder.emit(
                    ops.LinearBackward(
                        x=op.previous.view(value.rows, -1),
                        dy=(dhidden or dgates).view(value.rows, -1),
                        dx=None,
                        weight=op.weight,
                        dweight=builder.weight_gradient(weight),
                        dbias=builder.weight_gradient(bias),
                    )
                )

    builder.on_backward(out, backward)
    return out
