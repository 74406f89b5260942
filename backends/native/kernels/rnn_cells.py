"""The arithmetic of one step of a recurrent cell, whichever way its vectors run."""

from typing import NamedTuple

from trainnet.backends.native.maths import activate, activate_backward, tanh
from trainnet.backends.native.vectors import Cursor, Lanes
from trainnet.backends.ops import Activation
from trainnet.netcfg.geometry import Cell


class State(NamedTuple):
    h: Lanes
    c: Lanes
    memory: Lanes  # an LSTM's cell before the step, or a GRU's hidden new-gate term
    shown: Lanes  # an LSTM's tanh(c)


def next_state(
    cell: Cell, gates: Cursor, recalled: Cursor, stride: int, h: Lanes, c: Lanes
) -> State:
    """The gates lie `stride` apart. An LSTM's are activated already, and a GRU's first two; the
    one that is not holds the input's share, and is activated here. `recalled` is the state's."""
    if cell == "lstm":
        enter, forget, fresh, show = (gates[gate * stride] for gate in range(4))
        new = forget * c + enter * fresh
        shown = tanh(new)
        return State(show * shown, new, c, shown)
    if cell == "gru":
        term, keep = recalled[2 * stride], gates[stride]
        gates[2 * stride] = fresh = tanh(gates[2 * stride] + gates[0] * term)
        return State(fresh + keep * (h - fresh), c, term, c)
    gates[0] = value = activate(Activation(cell), gates[0] + recalled[0])
    return State(value, c, c, c)


def gate_gradients(
    cell: Cell,
    gates: list[Lanes],
    dh: Lanes,
    *,
    previous: Lanes,
    memory: Lanes,
    shown: Lanes,
    carried: Lanes,
) -> tuple[list[Lanes], list[Lanes], Lanes]:
    """For the input's share of the gates, for the state's share, and what is carried on.

    That skips the weights: it is the gradient of an LSTM's cell, or of a GRU's kept state.
    """
    if cell == "lstm":
        enter, forget, fresh, show = gates
        dc = carried + dh * show * (1 - shown * shown)
        results = [
            dc * enter * fresh * (1 - enter),
            dc * forget * memory * (1 - forget),
            dc * enter * (1 - fresh * fresh),
            dh * show * shown * (1 - show),
        ]
        return results, results, dc * forget
    if cell == "gru":
        (reset, keep, fresh), dh = gates, dh + carried
        dfresh = dh * (1 - keep) * (1 - fresh * fresh)
        dreset = dfresh * reset * memory * (1 - reset)
        dkeep = dh * keep * (previous - fresh) * (1 - keep)
        return [dreset, dkeep, dfresh], [dreset, dkeep, dfresh * reset], dh * keep
    results = [activate_backward(Activation(cell), gates[0], dh)]
    return results, results, carried
