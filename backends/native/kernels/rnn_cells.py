"""The arithmetic of one step of a recurrent cell, whether the lanes are units or samples.

A gate's pre-activation is an input term, from x, plus a hidden term, from the state h. An LSTM's
gates are input, forget, cell and output. A GRU's are reset, update and new.
"""

from typing import NamedTuple

from trainnet.backends.native.expressions import activate, activate_backward
from trainnet.backends.native.maths import tanh
from trainnet.backends.native.vectors import Cursor, Lanes
from trainnet.backends.ops import Activation
from trainnet.netcfg.geometry import Cell


class State(NamedTuple):
    h: Lanes
    c: Lanes
    memory: Lanes  # an LSTM's cell before the step, or a GRU's hidden new-gate term
    tanh_c: Lanes  # an LSTM's tanh(c)


def next_state(
    cell: Cell, gates: Cursor, hidden_term: Cursor, stride: int, h: Lanes, c: Lanes
) -> State:
    """Return the state after one step, from gates that lie `stride` apart.

    An LSTM's gates are activated already, as are a GRU's reset and update gates. A GRU's new gate
    and a plain cell's only gate hold the input term, and are activated here, in place.
    """
    if cell == "lstm":
        input_gate, forget_gate, cell_gate, output_gate = (
            gates[gate * stride] for gate in range(4)
        )
        new_c = forget_gate * c + input_gate * cell_gate
        tanh_c = tanh(new_c)
        return State(output_gate * tanh_c, new_c, c, tanh_c)
    if cell == "gru":
        new_term = hidden_term[2 * stride]
        update_gate = gates[stride]
        new_gate = tanh(gates[2 * stride] + gates[0] * new_term)
        gates[2 * stride] = new_gate
        return State(new_gate + update_gate * (h - new_gate), c, new_term, c)
    value = activate(Activation(cell), gates[0] + hidden_term[0])
    gates[0] = value
    return State(value, c, c, c)


def gate_gradients(
    cell: Cell,
    gates: list[Lanes],
    dh: Lanes,
    *,
    previous: Lanes,
    memory: Lanes,
    tanh_c: Lanes,
    carried: Lanes,
) -> tuple[list[Lanes], list[Lanes], Lanes]:
    """Return the gradients of the input terms, of the hidden terms, and of the carried state.

    The carried state reaches the step before without passing the weights. It is an LSTM's cell
    state, or the part of a GRU's h that the update gate keeps.
    """
    if cell == "lstm":
        input_gate, forget_gate, cell_gate, output_gate = gates
        dc = carried + dh * output_gate * (1 - tanh_c * tanh_c)
        results = [
            dc * input_gate * cell_gate * (1 - input_gate),
            dc * forget_gate * memory * (1 - forget_gate),
            dc * input_gate * (1 - cell_gate * cell_gate),
            dh * output_gate * tanh_c * (1 - output_gate),
        ]
        return results, results, dc * forget_gate
    if cell == "gru":
        reset_gate, update_gate, new_gate = gates
        dh += carried
        dnew = dh * (1 - update_gate) * (1 - new_gate * new_gate)
        dreset = dnew * reset_gate * memory * (1 - reset_gate)
        dupdate = dh * update_gate * (previous - new_gate) * (1 - update_gate)
        return [dreset, dupdate, dnew], [dreset, dupdate, dnew * reset_gate], dh * update_gate
    results = [activate_backward(Activation(cell), gates[0], dh)]
    return results, results, carried
